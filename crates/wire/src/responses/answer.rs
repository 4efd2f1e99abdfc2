//! A reply as OpenAI's response object, whole or as events.

use pellucid_engine::{Choice, Delta, FinishReason, Logprob, Message, Reply};
use serde_json::{Map, Value, json};

use super::id::ResponseId;
use super::memory::{Exchange, Memory};
use crate::ErrorResponse;
use crate::extras::TurnExtras;
use crate::id::now;
use crate::logprobs::{entries, spelling};
use crate::parts::{Change, Kind, Part, Parts};
use crate::turn::{Answer, Stamp};

const IN_PROGRESS: &str = "in_progress";
const COMPLETED: &str = "completed";
const INCOMPLETE: &str = "incomplete";

/// Spells the answer to a request to `/v1/responses`.
pub struct ResponsesAnswer {
    id: ResponseId,
    created: u64,
    /// What the response repeats of its request.
    repeated: Map<String, Value>,
    /// Where to keep the response, with the conversation that it answers.
    keep: Option<(Memory, Vec<Message>)>,
    parts: Parts,
    /// The items of the parts that have closed.
    output: Vec<Value>,
    /// Of the tokens since the last text closed.
    logprobs: Vec<Logprob>,
    events_sent: usize,
}

impl ResponsesAnswer {
    pub(super) fn new(
        id: ResponseId,
        repeated: Map<String, Value>,
        keep: Option<(Memory, Vec<Message>)>,
    ) -> Self {
        let (parts, output, logprobs) = Default::default();
        Self { id, created: now(), repeated, keep, parts, output, logprobs, events_sent: 0 }
    }

    fn response(&self, status: &str) -> Value {
        let mut response = json!({
            "id": self.id.to_string(),
            "object": "response",
            "created_at": self.created,
            "status": status,
            "error": null,
            "incomplete_details": null,
            "output": self.output,
            "usage": null,
        });
        self.repeated.iter().for_each(|(key, value)| response[key] = value.clone());
        response
    }

    /// The response once every part has closed. It is kept first, so its id is good by the time that it is seen.
    fn ended(&mut self, reply: &Reply, stamp: Option<Stamp>) -> Value {
        if let Some((memory, input)) = self.keep.take() {
            memory.insert(&self.id, Exchange { input, output: self.parts.0.clone() });
        }
        let (choice, tokens) = (&reply.choices[0], &reply.usage);
        let mut response = self.response(status(choice));
        response["incomplete_details"] =
            json!(why_incomplete(choice).map(|reason| json!({"reason": reason})));
        for setting in ["temperature", "top_p"] {
            response[setting] = json!(reply.settings.get(setting));
        }
        response["usage"] = json!({
            "input_tokens": tokens.prompt_tokens,
            "input_tokens_details": {"cached_tokens": tokens.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": tokens.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": tokens.reasoning_tokens},
            "total_tokens": tokens.total_tokens(),
        });
        response["pellucid"] = json!(TurnExtras::new(reply, stamp));
        response
    }

    fn item_id(&self, index: usize) -> String {
        self.id.item(&self.parts.0[index].kind, index)
    }

    fn item(&self, index: usize, status: &str, content: &[Value], arguments: &str) -> Value {
        let id = self.item_id(index);
        match &self.parts.0[index].kind {
            Kind::Reasoning => {
                json!({"id": id, "type": "reasoning", "status": status, "summary": [], "content": content})
            }
            Kind::Text => {
                json!({"id": id, "type": "message", "status": status, "role": "assistant", "content": content})
            }
            Kind::Call { id: call_id, name } => json!({
                "id": id, "type": "function_call", "status": status,
                "call_id": call_id, "name": name, "arguments": arguments,
            }),
        }
    }

    fn event(&mut self, kind: &str, members: Value) -> Value {
        let mut event = json!({"type": kind, "sequence_number": self.events_sent});
        self.events_sent += 1;
        if let (Some(event), Value::Object(members)) = (event.as_object_mut(), members) {
            event.extend(members);
        }
        event
    }

    /// An event about what is inside the item at `index`.
    fn content_event(&mut self, kind: &str, index: usize, mut members: Value) -> Value {
        members["item_id"] = self.item_id(index).into();
        members["output_index"] = index.into();
        if !matches!(self.parts.0[index].kind, Kind::Call { .. }) {
            members["content_index"] = 0.into();
        }
        self.event(&format!("response.{kind}"), members)
    }

    /// `status` is for a part that closes, and `logprobs` for a text that grows.
    fn events(&mut self, changes: Vec<Change>, status: &str, logprobs: &[Logprob]) -> Vec<Value> {
        let events = |change| match change {
            Change::Opened(index) => self.opened(index),
            Change::Grew(index, text) => vec![self.grew(index, &text, logprobs)],
            Change::Closed(index) => self.closed(index, status),
        };
        changes.into_iter().flat_map(events).collect()
    }

    fn opened(&mut self, index: usize) -> Vec<Value> {
        let item = self.item(index, IN_PROGRESS, &[], "");
        let mut events =
            vec![self.event("response.output_item.added", json!({"output_index": index, "item": item}))];
        if let Some(part) = content(&self.parts.0[index].kind, "", &[]) {
            events.push(self.content_event("content_part.added", index, json!({"part": part})));
        }
        events
    }

    fn grew(&mut self, index: usize, text: &str, logprobs: &[Logprob]) -> Value {
        let (kind, members) = match self.parts.0[index].kind {
            Kind::Reasoning => ("reasoning_text.delta", json!({"delta": text})),
            Kind::Text => ("output_text.delta", json!({"delta": text, "logprobs": entries(logprobs)})),
            Kind::Call { .. } => ("function_call_arguments.delta", json!({"delta": text})),
        };
        self.content_event(kind, index, members)
    }

    fn closed(&mut self, index: usize, status: &str) -> Vec<Value> {
        let Part { kind, text } = self.parts.0[index].clone();
        let logprobs = self.take_logprobs(index);
        let (done, members) = match &kind {
            Kind::Reasoning => ("reasoning_text.done", json!({"text": text})),
            Kind::Text => ("output_text.done", json!({"text": text, "logprobs": entries(&logprobs)})),
            Kind::Call { name, .. } => {
                ("function_call_arguments.done", json!({"name": name, "arguments": text}))
            }
        };
        let mut events = vec![self.content_event(done, index, members)];
        let part = content(&kind, &text, &logprobs);
        if let Some(part) = &part {
            events.push(self.content_event("content_part.done", index, json!({"part": part})));
        }
        let item = self.item(index, status, part.as_slice(), &text);
        events.push(self.event("response.output_item.done", json!({"output_index": index, "item": item})));
        self.output.push(item);
        events
    }

    /// The tokens of a part that closes. A reply that is one text has all of them, as it does in a chat.
    fn take_logprobs(&mut self, index: usize) -> Vec<Logprob> {
        let own = match self.parts.0.as_slice() {
            [_] => 0..self.logprobs.len(),
            parts => spelling(&self.logprobs, &parts[index].text),
        };
        self.logprobs.drain(..own.end).skip(own.start).collect()
    }
}

impl Answer for ResponsesAnswer {
    const NAMES: &[(&str, &str)] = &[
        ("messages", "input"),
        ("prompt", "input"),
        ("max_tokens", "max_output_tokens"),
        ("response_format", "text.format"),
        ("reasoning_effort", "reasoning.effort"),
    ];

    fn id(&self) -> Option<String> {
        self.keep.as_ref().map(|_| self.id.to_string())
    }

    fn whole(mut self, reply: &Reply, stamp: Option<Stamp>) -> Value {
        let choice = &reply.choices[0];
        (self.parts, self.logprobs) = (Parts::of(choice), choice.logprobs.clone().unwrap_or_default());
        let count = self.parts.0.len();
        for index in 0..count {
            self.closed(index, if index + 1 < count { COMPLETED } else { status(choice) });
        }
        self.ended(reply, stamp)
    }

    fn start(&mut self, _: usize) -> Vec<Value> {
        let members = json!({"response": self.response(IN_PROGRESS)});
        vec![self.event("response.created", members.clone()), self.event("response.in_progress", members)]
    }

    fn delta(&mut self, delta: &Delta) -> Vec<Value> {
        self.logprobs.extend_from_slice(&delta.logprobs);
        let changes = self.parts.push(delta);
        self.events(changes, COMPLETED, &delta.logprobs)
    }

    fn finish(&mut self, reply: &Reply, stamp: Option<Stamp>) -> Vec<Value> {
        let (changes, status) = (self.parts.close(), status(&reply.choices[0]));
        let mut events = self.events(changes, status, &[]);
        let response = self.ended(reply, stamp);
        events.push(self.event(&format!("response.{status}"), json!({"response": response})));
        events
    }

    fn fail(&mut self, error: &ErrorResponse) -> Vec<Value> {
        let mut response = self.response("failed");
        response["error"] = json!({"code": "server_error", "message": error.message()});
        vec![self.event("response.failed", json!({"response": response}))]
    }
}

/// The one content part of an item. A call has none.
fn content(kind: &Kind, text: &str, logprobs: &[Logprob]) -> Option<Value> {
    match kind {
        Kind::Reasoning => Some(json!({"type": "reasoning_text", "text": text})),
        Kind::Text => Some(
            json!({"type": "output_text", "text": text, "annotations": [], "logprobs": entries(logprobs)}),
        ),
        Kind::Call { .. } => None,
    }
}

fn why_incomplete(choice: &Choice) -> Option<&'static str> {
    match choice.finish_reason {
        FinishReason::Length => Some("max_output_tokens"),
        FinishReason::ContentFilter => Some("content_filter"),
        _ => None,
    }
}

fn status(choice: &Choice) -> &'static str {
    if why_incomplete(choice).is_some() { INCOMPLETE } else { COMPLETED }
}
