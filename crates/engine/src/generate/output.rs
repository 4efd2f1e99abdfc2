//! Turns the tokens that have become final into deltas. The whole choice is those deltas joined, so a reply
//! is the same streamed or not.

use pellucid_text::{Part, ReplyReader, Thinking, ToolCalls, Utf8Decoder};
use sha2::{Digest, Sha256};

use super::outline::Section;
use super::writer::{Ending, Writer};
use super::{Recipe, confidence};
use crate::hex::hex;
use crate::{Choice, Delta, FinishReason, Logprob, StopCause, Token, ToolCallDelta};

pub(super) struct Output {
    choice: Choice,
    /// Splits off thinking and calls.
    reader: ReplyReader,
    /// A constrained answer is content whatever it spells, so it goes around the reader.
    form: Utf8Decoder,
}

impl Output {
    pub fn new(recipe: &Recipe, index: usize) -> Self {
        let Recipe { settings, outline, .. } = recipe;
        let thinking = outline.thought.as_ref().map(|thought| Thinking::new(thought.opened_by_prompt));
        let names = settings.tools.iter().map(|tool| &tool.name);
        let calls =
            outline.calls.as_ref().map(|calls| ToolCalls::new(calls.format, names).stream_arguments());
        let choice = Choice {
            index,
            logprobs: settings.logprobs.then(Vec::new),
            trace: (settings.trace > 0).then(Vec::new),
            ..Choice::default()
        };
        Self { choice, reader: ReplyReader::new(thinking, calls), form: Utf8Decoder::default() }
    }

    /// What the writer has released since the last call, if that is anything to tell.
    pub fn delta(&mut self, writer: &mut Writer, ended: bool) -> Option<Delta> {
        let nothing = Delta { choice: self.choice.index, ..Delta::default() };
        let mut delta = nothing.clone();
        let Writer { recipe, transcript, released, section, .. } = writer;
        for index in self.choice.token_ids.len()..*released {
            let bytes = transcript.bytes_of(index).to_vec();
            let entry = &mut transcript.entries[index];
            match entry.section {
                Section::Form => delta.text += &self.form.push(&bytes),
                _ => add_parts(&mut delta, self.reader.push(&bytes), recipe),
            }
            let (sample, tokenizer) = (&mut entry.sample, &recipe.tokenizer);
            let token = || Token { bytes: bytes.clone(), ..tokenizer.token(sample.token) };
            delta.logprobs.extend(sample.logprobs.take().map(|logprobs| Logprob {
                token: token(),
                logprob: Some(logprobs.logprob),
                top: tokenizer.top_logprobs(&logprobs.top),
            }));
            delta.steps.extend(sample.step.take().map(|step| tokenizer.step(token(), step)));
            self.choice.token_ids.push(sample.token);
        }
        // What the reader holds of a call that came to a dead end is markup, not content.
        if ended && !section.is_of_a_call() {
            add_parts(&mut delta, self.reader.finish(), recipe);
            delta.text += &self.form.finish();
        }
        self.choice.append(&delta);
        (delta != nothing).then_some(delta)
    }

    /// The whole choice, once its last delta has been taken.
    pub fn finish(&mut self, writer: &Writer, Ending { cause, closed_early }: Ending) -> Choice {
        let choice = std::mem::take(&mut self.choice);
        let finish_reason = match cause {
            StopCause::DeadEnd => FinishReason::ContentFilter,
            StopCause::MaxTokens | StopCause::ContextFull => FinishReason::Length,
            _ if closed_early => FinishReason::Length,
            _ if !choice.tool_calls.is_empty() => FinishReason::ToolCalls,
            _ => FinishReason::Stop,
        };
        let confidence = confidence::of(writer);
        Choice { finish_reason, stop_cause: cause, closed_early, confidence, ..choice }
    }
}

fn add_parts(delta: &mut Delta, parts: Vec<Part>, recipe: &Recipe) {
    for part in parts {
        match part {
            Part::Reasoning(text) => delta.reasoning += &text,
            Part::Content(text) => delta.text += &text,
            Part::Call { index, name } => {
                let id = Some(call_id(recipe, delta.choice, index));
                delta.tool_calls.push(ToolCallDelta {
                    index,
                    id,
                    name: Some(name),
                    arguments: String::new(),
                });
            }
            Part::Arguments { index, delta: arguments } => match delta.tool_calls.last_mut() {
                Some(call) if call.index == index => call.arguments += &arguments,
                _ => delta.tool_calls.push(ToolCallDelta { index, arguments, ..ToolCallDelta::default() }),
            },
        }
    }
}

/// The same for the same reply, and different for each turn of a conversation.
fn call_id(recipe: &Recipe, choice: usize, call: usize) -> String {
    let seed = Some(recipe.settings.seed).filter(|_| !recipe.settings.is_greedy());
    let place = serde_json::json!([recipe.prompt.token_ids, seed, choice, call]);
    format!("call_{}", hex(&Sha256::digest(place.to_string())[..12]))
}
