//! Gathers a call's events into its whole response.

use std::collections::HashMap;

use pellucid_engine::{Choice, Event, Logprob, Reply, Tokenizer};

use crate::packed::{Item, List, PackedStep};
use crate::response::Details;
use crate::{Call, Response};

/// The answer to a [`Call`] so far. It takes log-probabilities and steps from the deltas, so the replies need not have them.
#[derive(Debug)]
pub struct Gatherer {
    call: Call,
    replies: Vec<Reply>,
    /// By prompt and choice.
    details: HashMap<(usize, usize), Packed>,
}

#[derive(Debug, Default)]
struct Packed {
    logprobs: Vec<<Logprob as Item>::Packed>,
    steps: Vec<PackedStep>,
}

impl Gatherer {
    /// For a call of so many prompts.
    pub fn new(call: Call, prompts: usize) -> Self {
        Self { call, replies: vec![Reply::default(); prompts], details: HashMap::new() }
    }

    /// Takes an event of the request at index `prompt`.
    pub fn push(&mut self, prompt: usize, event: Event) {
        match event {
            Event::Delta(delta) => {
                let packed = self.details.entry((prompt, delta.choice)).or_default();
                packed.logprobs.extend(delta.logprobs.into_iter().map(Item::pack));
                packed.steps.extend(delta.steps.into_iter().map(Item::pack));
            }
            Event::Done(reply) => self.replies[prompt] = *reply,
            _ => {}
        }
    }

    /// The response, once every request is done.
    pub fn finish(self, tokenizer: &Tokenizer) -> Response {
        let Self { call, replies, mut details } = self;
        let details = |prompt, choice: &Choice| {
            let Packed { logprobs, steps } = details.remove(&(prompt, choice.index)).unwrap_or_default();
            Details {
                logprobs: choice.logprobs.is_some().then(|| List::Packed(logprobs.into(), tokenizer.clone())),
                trace: choice.trace.is_some().then(|| List::Packed(steps.into(), tokenizer.clone())),
            }
        };
        Response::of_call(&call, &replies, details)
    }
}
