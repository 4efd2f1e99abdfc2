//! A response as a stream of chunks.

use std::collections::BTreeMap;
use std::sync::Arc;

use pellucid_engine::{Choice, Delta, Echo, Event, Reply};
use serde::Serialize;
use utoipa::ToSchema;

use crate::extras::{ChoiceExtras, Extras};
use crate::logprobs::{Cursor, Logprobs, Tokens};
use crate::message::{MessageDelta, older_finish_reason};
use crate::packed::List;
use crate::response::{Head, Text, Usage};
use crate::{Call, Endpoint};

/// The data of one server-sent event.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Chunk {
    #[serde(flatten)]
    head: Head,
    /// One choice, or none in the chunk that holds `usage`.
    choices: Vec<ChunkChoice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    /// In the last chunk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pellucid: Option<Extras>,
}

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
struct ChunkChoice {
    index: usize,
    /// In a chat completion.
    #[serde(skip_serializing_if = "Option::is_none")]
    delta: Option<MessageDelta>,
    /// In a text completion.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    text: Option<Text>,
    logprobs: Option<Logprobs>,
    finish_reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pellucid: Option<ChoiceExtras>,
}

impl Chunk {
    /// As [`Response::stored`](crate::Response::stored). Only the last chunk has a place for it.
    #[must_use]
    pub fn stored(mut self, run_id: &str, cached: bool) -> Self {
        if let Some(extras) = &mut self.pellucid {
            (extras.run_id, extras.cached) = (Some(run_id.to_owned()), Some(cached));
        }
        self
    }
}

/// Turns the events of a call's requests into chunks.
#[derive(Debug)]
pub struct Chunker {
    endpoint: Endpoint,
    head: Head,
    include_usage: bool,
    functions: bool,
    prompts: usize,
    choices_per_prompt: usize,
    opened: bool,
    cursors: BTreeMap<usize, Cursor>,
    finished: usize,
    /// The last choice's finish waits for the totals, since many clients expect a choice in every chunk.
    last_finish: Option<ChunkChoice>,
    replies: BTreeMap<usize, Reply>,
}

impl Chunker {
    /// For the answer to `call`.
    pub fn new(call: &Call, model: &str, fingerprint: &str) -> Self {
        Self {
            endpoint: call.endpoint,
            head: Head::new(call.endpoint, call.id.clone(), true, model, fingerprint),
            include_usage: call.include_usage,
            functions: call.functions,
            prompts: call.requests.len(),
            choices_per_prompt: call.choices_per_prompt(),
            opened: false,
            cursors: BTreeMap::new(),
            finished: 0,
            last_finish: None,
            replies: BTreeMap::new(),
        }
    }

    /// The chunks for an event of the request at index `prompt`.
    pub fn push(&mut self, prompt: usize, event: Event) -> Vec<Chunk> {
        let first = prompt * self.choices_per_prompt;
        let mut choices = self.open();
        let mut closing = Vec::new();
        match event {
            Event::Echo(echo) if self.endpoint == Endpoint::Completions => {
                choices.extend(self.echo(first, &echo))
            }
            Event::Delta(delta) => choices.push(self.delta(first + delta.choice, delta)),
            Event::Finish(choice) => choices.extend(self.finish(first + choice.index, &choice)),
            Event::Done(reply) => closing = self.done(prompt, *reply),
            _ => {}
        }
        choices.into_iter().map(|choice| self.chunk(vec![choice])).chain(closing).collect()
    }

    fn chunk(&self, mut choices: Vec<ChunkChoice>) -> Chunk {
        if self.functions {
            for choice in &mut choices {
                choice.delta = choice.delta.take().map(MessageDelta::with_function_call);
                choice.finish_reason = choice.finish_reason.map(older_finish_reason);
            }
        }
        Chunk { head: self.head.clone(), choices, usage: None, pellucid: None }
    }

    /// Announces every choice in order, as OpenAI's SDK needs in order to reassemble them.
    fn open(&mut self) -> Vec<ChunkChoice> {
        if std::mem::replace(&mut self.opened, true) || self.endpoint != Endpoint::Chat {
            return Vec::new();
        }
        let opening =
            |index| ChunkChoice { index, delta: Some(MessageDelta::opening()), ..ChunkChoice::default() };
        (0..self.choices_per_prompt).map(opening).collect()
    }

    fn echo(&mut self, first: usize, echo: &Echo) -> Vec<ChunkChoice> {
        let ((tokens, cursor), text) = (Tokens::echo(echo), Arc::<str>::from(echo.text.as_str()));
        let logprobs = Logprobs::text(tokens);
        let choice = |index| {
            self.cursors.insert(index, cursor);
            ChunkChoice {
                index,
                text: Some(Text(Arc::clone(&text), String::new())),
                logprobs: logprobs.clone(),
                ..ChunkChoice::default()
            }
        };
        (first..first + self.choices_per_prompt).map(choice).collect()
    }

    fn delta(&mut self, index: usize, delta: Delta) -> ChunkChoice {
        let mut choice = ChunkChoice { index, ..ChunkChoice::default() };
        let scored = !delta.logprobs.is_empty();
        match self.endpoint {
            Endpoint::Chat => {
                choice.delta = Some(MessageDelta::new(&delta));
                choice.logprobs = scored.then(|| Logprobs::chat(List::whole(delta.logprobs)));
            }
            Endpoint::Completions => {
                choice.text = Some(Text(Arc::default(), delta.text));
                if scored {
                    let cursor = self.cursors.entry(index).or_default();
                    let start = *cursor;
                    for entry in &delta.logprobs {
                        cursor.advance(&entry.token.bytes);
                    }
                    choice.logprobs =
                        Logprobs::text(Tokens::default().then(Some(List::whole(delta.logprobs)), start));
                }
            }
        }
        choice.pellucid = ChoiceExtras::steps(delta.steps);
        choice
    }

    fn finish(&mut self, index: usize, choice: &Choice) -> Option<ChunkChoice> {
        let finish = ChunkChoice {
            finish_reason: Some(choice.finish_reason.as_str()),
            pellucid: Some(ChoiceExtras::ending(choice)),
            ..self.delta(index, Delta::default())
        };
        self.finished += 1;
        if self.finished < self.prompts * self.choices_per_prompt {
            return Some(finish);
        }
        self.last_finish = Some(finish);
        None
    }

    fn done(&mut self, prompt: usize, mut reply: Reply) -> Vec<Chunk> {
        reply.choices.clear();
        self.replies.insert(prompt, reply);
        if self.replies.len() < self.prompts {
            return Vec::new();
        }
        let replies: Vec<Reply> = std::mem::take(&mut self.replies).into_values().collect();
        let mut chunks: Vec<Chunk> =
            self.last_finish.take().map(|last| self.chunk(vec![last])).into_iter().collect();
        if self.include_usage {
            chunks.push(Chunk { usage: Some(Usage::of(&replies)), ..self.chunk(Vec::new()) });
        }
        if let Some(last) = chunks.last_mut() {
            last.pellucid = Extras::new(&replies, self.endpoint == Endpoint::Chat);
        }
        chunks
    }
}
