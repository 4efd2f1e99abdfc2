//! Turns the tokens that have become final into deltas, by the section that each was written in. The whole
//! choice is those deltas joined, so a reply is the same streamed or not.

use pellucid_text::Utf8Decoder;
use sha2::{Digest, Sha256};

use super::outline::{Outline, Script, Section};
use super::writer::{Ending, Writer};
use super::{Recipe, confidence};
use crate::hex::hex;
use crate::{Choice, Delta, FinishReason, Logprob, StopCause, Token, ToolCallDelta};

#[derive(Default)]
pub(super) struct Deltas {
    choice: Choice,
    /// Whether the choice keeps its log-probabilities and steps, or leaves them to the deltas.
    keeps_details: bool,
    reasoning: Channel,
    text: Channel,
    form: Utf8Decoder,
    /// The JSON of the call under way, and its arguments once the call has been announced.
    call: (Vec<u8>, Option<Channel>),
    calls: usize,
}

/// A growing text, and how much of it has been sent.
#[derive(Default)]
struct Channel {
    sent: usize,
    decoder: Utf8Decoder,
}

impl Channel {
    fn news(&mut self, all: &[u8], is_over: bool) -> String {
        let text = self.decoder.push(all.get(self.sent..).unwrap_or_default());
        self.sent = self.sent.max(all.len());
        if is_over { text + &self.decoder.finish() } else { text }
    }
}

impl Deltas {
    pub fn new(Recipe { settings, .. }: &Recipe, index: usize, keeps_details: bool) -> Self {
        let choice = Choice {
            index,
            logprobs: settings.logprobs.then(Vec::new),
            trace: (settings.trace > 0).then(Vec::new),
            ..Choice::default()
        };
        Self { choice, keeps_details, ..Self::default() }
    }

    /// What the writer has released since the last call, if that is anything to tell.
    pub fn next(&mut self, writer: &mut Writer, ended: bool) -> Option<Delta> {
        let nothing = Delta { choice: self.choice.index, ..Delta::default() };
        let mut delta = nothing.clone();
        self.add_words(&mut delta, writer, ended);
        let Writer { recipe, transcript, released, .. } = writer;
        for index in self.choice.token_ids.len()..*released {
            let bytes = transcript.bytes_of(index).to_vec();
            let entry = &mut transcript.entries[index];
            match entry.section {
                Section::Form => delta.text += &self.form.push(&bytes),
                Section::Call => self.add_to_call(&mut delta, &entry.json, entry.closes_call, recipe),
                _ => {}
            }
            let (sample, tokenizer) = (&mut entry.sample, &recipe.tokenizer);
            // The engine's own bans have not seen the rest of a stop token, or of a healed one.
            let is_hidden =
                recipe.settings.server_bans > 0 && tokenizer.text().reply_bytes(sample.token) != bytes;
            let token = || match is_hidden {
                true => Token::new(sample.token, &bytes),
                false => Token { bytes: bytes.clone(), ..tokenizer.token(sample.token) },
            };
            delta.logprobs.extend(sample.logprobs.take().map(|logprobs| Logprob {
                token: token(),
                logprob: Some(logprobs.logprob),
                top: tokenizer.top_logprobs(&logprobs.top),
            }));
            delta.steps.extend(sample.step.take().map(|step| tokenizer.step(token(), step)));
            self.choice.token_ids.push(sample.token);
        }
        if ended {
            delta.text += &self.form.finish();
        }
        if self.keeps_details {
            self.choice.append(&delta);
        } else {
            let details = (std::mem::take(&mut delta.logprobs), std::mem::take(&mut delta.steps));
            self.choice.append(&delta);
            (delta.logprobs, delta.steps) = details;
        }
        (delta != nothing).then_some(delta)
    }

    /// The thinking and the free text.
    fn add_words(&mut self, delta: &mut Delta, writer: &Writer, ended: bool) {
        let Writer { recipe, transcript, released, section, .. } = writer;
        let Some(last) = transcript.entries[..*released].last() else { return };
        // What is held back before a call is its markup, even if the call came to a dead end.
        let (reasoning, text) = if ended && !section.is_of_a_call() {
            transcript.thinking.finished()
        } else {
            let (reasoning, text) = transcript.thinking.settled(last.spoken);
            (reasoning, before_any_call(text, &recipe.outline))
        };
        delta.reasoning = self.reasoning.news(reasoning, ended || last.section != Section::Thought);
        delta.text = self.text.news(text, ended || last.section.is_of_a_call());
    }

    /// Announces a call once its arguments open, and sends them as they grow.
    fn add_to_call(&mut self, delta: &mut Delta, json: &[u8], closes: bool, recipe: &Recipe) {
        let ((all, channel), index) = (&mut self.call, self.calls);
        all.extend(json);
        let Some((name, arguments)) = name_and_arguments(all, closes) else { return };
        let channel = channel.get_or_insert_with(|| {
            let (id, name) = (Some(call_id(recipe, delta.choice, index)), Some(name));
            delta.tool_calls.push(ToolCallDelta { index, id, name, arguments: String::new() });
            Channel::default()
        });
        let arguments = channel.news(arguments, closes);
        match delta.tool_calls.last_mut() {
            Some(call) if call.index == index => call.arguments += &arguments,
            _ if arguments.is_empty() => {}
            _ => delta.tool_calls.push(ToolCallDelta { index, arguments, ..ToolCallDelta::default() }),
        }
        if closes {
            (self.call, self.calls) = (Default::default(), index + 1);
        }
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

/// `text` without the whitespace and the part of a tag at its end, which may turn out to lead to a call.
fn before_any_call<'a>(text: &'a [u8], outline: &Outline) -> &'a [u8] {
    if outline.calls.is_none() || (outline.has_bare_calls() && !text.trim_ascii().is_empty()) {
        return text;
    }
    let tag = outline.tag(Script::OpenCall).as_bytes();
    let untagged = (1..=tag.len()).rev().find_map(|len| text.strip_suffix(&tag[..len]));
    untagged.unwrap_or(text).trim_ascii_end()
}

/// The parts of `{"name": …, "arguments": {…}}`, whose form the constraint guarantees, as far as it is written.
pub(super) fn name_and_arguments(call: &[u8], is_whole: bool) -> Option<(String, &[u8])> {
    let after_key = &call[call.iter().position(|&byte| byte == b':')? + 1..];
    let mut values = serde_json::Deserializer::from_slice(after_key).into_iter();
    let name = values.next()?.ok()?;
    let rest = &after_key[values.byte_offset()..];
    let arguments = rest[rest.iter().position(|&byte| byte == b'{')?..].trim_ascii_end();
    Some((name, arguments[..arguments.len() - usize::from(is_whole)].trim_ascii_end()))
}

/// The same for the same reply, and different for each turn of a conversation.
fn call_id(recipe: &Recipe, choice: usize, call: usize) -> String {
    let seed = Some(recipe.settings.seed).filter(|_| !recipe.settings.is_greedy());
    let place = serde_json::json!([recipe.prompt.token_ids, seed, choice, call]);
    format!("call_{}", hex(&Sha256::digest(place.to_string())[..12]))
}
