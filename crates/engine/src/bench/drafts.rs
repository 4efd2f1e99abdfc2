//! What a draft model gains. That depends on the text, so these replies are to real prompts.

use serde::Serialize;

use super::submit;
use crate::generate::Terms;
use crate::{Engine, Error, Reply, Request, Result};

const PROSE: [&str; 3] = [
    "Explain why the sky is blue, and why sunsets are red.",
    "Write a story about a lighthouse keeper who finds a letter.",
    "Describe how bread is made, from the field to the table.",
];
const CODE: [&str; 3] = [
    "Write a Python function that merges two sorted lists. Give only the code.",
    "Write a Python class for a stack, with push, pop, peek and size. Give only the code.",
    "Write binary search and bubble sort in JavaScript. Give only the code.",
];

/// Decoding of one kind of text, over all of its replies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct DraftGain {
    /// The kind.
    pub text: &'static str,
    /// The temperature of the replies.
    pub temperature: f64,
    /// Tokens a second without the draft model, but with any lookup.
    pub without_tokens_per_s: f64,
    /// Tokens a second with it.
    pub with_tokens_per_s: f64,
}

impl DraftGain {
    /// Writes `replies` replies of each kind, of at most `tokens`, without the draft model and with it in turn.
    /// An engine that has none gives nothing.
    ///
    /// # Errors
    /// If the replies do not fit the context or the KV memory.
    pub fn measure(engine: &Engine, tokens: usize, replies: usize) -> Result<Vec<Self>> {
        if !engine.shared.runtime.has_drafter() || tokens < 2 {
            return Ok(Vec::new());
        }
        let kinds = [("prose", PROSE, 0.0), ("code", CODE, 0.0), ("prose", PROSE, 0.7)];
        let measure = |(text, prompts, temperature): (_, [&str; 3], _)| {
            let (mut decoded, mut seconds) = (0.0, [0.0; 2]);
            for (seed, prompt) in (0..replies as u64).zip(prompts.into_iter().cycle()) {
                let request = Request::chat(prompt)
                    .temperature(temperature)
                    .seed(seed)
                    .max_tokens(tokens)
                    .min_tokens(2);
                let both = [write(engine, &request, false)?, write(engine, &request, true)?];
                if both[0].choices != both[1].choices {
                    return Err(Error::failed("the draft model changed a reply"));
                }
                let count = (both[0].usage.completion_tokens - 1) as f64;
                decoded += count;
                for (seconds, reply) in seconds.iter_mut().zip(both) {
                    *seconds += count / reply.timings.decode_tokens_per_s;
                }
            }
            let [without_tokens_per_s, with_tokens_per_s] = seconds.map(|seconds| decoded / seconds);
            Ok(Self { text, temperature, without_tokens_per_s, with_tokens_per_s })
        };
        kinds.into_iter().map(measure).collect()
    }
}

fn write(engine: &Engine, request: &Request, uses_drafter: bool) -> Result<Reply> {
    let terms =
        Terms { speculate: engine.shared.speculate, uses_drafter, keeps_details: true, allowance: None };
    let (_, mut streams) = submit(engine, [request.clone()], &terms)?;
    streams.remove(0).reply()
}
