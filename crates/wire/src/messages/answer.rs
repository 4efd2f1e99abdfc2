//! A reply as Anthropic's message, whole or as events.

use pellucid_engine::{Delta, FinishReason, Reply, StopCause, Tokenizer, Usage};
use serde_json::{Map, Value, json};

use crate::ErrorResponse;
use crate::extras::TurnExtras;
use crate::id::new_id;
use crate::parts::{Change, Kind, Parts};
use crate::turn::{Answer, Stamp};

/// Spells the answer to a request to `/v1/messages`.
#[derive(Debug)]
pub struct MessagesAnswer {
    id: String,
    model: String,
    tokenizer: Tokenizer,
    parts: Parts,
}

impl MessagesAnswer {
    pub(super) fn new(model: &str, tokenizer: &Tokenizer) -> Self {
        Self {
            id: format!("msg_{}", new_id()),
            model: model.to_owned(),
            tokenizer: tokenizer.clone(),
            parts: Parts::default(),
        }
    }

    fn message(&self, content: Vec<Value>, ending: &Value, tokens: &Usage) -> Value {
        json!({
            "id": self.id,
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": content,
            "stop_reason": ending["stop_reason"],
            "stop_sequence": ending["stop_sequence"],
            "usage": usage(tokens),
        })
    }

    fn ending(&self, reply: &Reply) -> Value {
        let (choice, sequence) = (&reply.choices[0], self.stop_sequence(reply));
        let reason = match (choice.finish_reason, choice.stop_cause) {
            (FinishReason::ToolCalls, _) => "tool_use",
            (FinishReason::ContentFilter, _) => "refusal",
            (FinishReason::Length, StopCause::ContextFull) => "model_context_window_exceeded",
            (FinishReason::Length, _) => "max_tokens",
            _ if sequence.is_some() => "stop_sequence",
            _ => "end_turn",
        };
        json!({"stop_reason": reason, "stop_sequence": sequence.filter(|_| reason == "stop_sequence")})
    }

    /// The stop string that ended a reply: of those that end in its last token, the one that starts first.
    fn stop_sequence<'a>(&self, reply: &'a Reply) -> Option<&'a str> {
        let choice = &reply.choices[0];
        if !matches!(choice.stop_cause, StopCause::StopString | StopCause::StopToken) {
            return None;
        }
        let (mut bytes, mut last_token) = (Vec::new(), 0);
        for &id in &choice.token_ids {
            last_token = bytes.len();
            bytes.extend(self.tokenizer.token(id).bytes);
        }
        let start_of = |stop: &str| {
            let end = (last_token + 1..=bytes.len()).find(|&end| bytes[..end].ends_with(stop.as_bytes()))?;
            Some(end - stop.len())
        };
        let stops = reply.settings.get("stop")?.as_array()?.iter().filter_map(Value::as_str);
        stops.filter_map(|stop| Some((start_of(stop)?, stop))).min().map(|(_, stop)| stop)
    }

    fn event(&self, change: Change) -> Value {
        match change {
            Change::Opened(index) => {
                let block = block(&self.parts.0[index].kind, "");
                json!({"type": "content_block_start", "index": index, "content_block": block})
            }
            Change::Grew(index, text) => {
                let delta = match self.parts.0[index].kind {
                    Kind::Reasoning => json!({"type": "thinking_delta", "thinking": text}),
                    Kind::Text => json!({"type": "text_delta", "text": text}),
                    Kind::Call { .. } => json!({"type": "input_json_delta", "partial_json": text}),
                };
                json!({"type": "content_block_delta", "index": index, "delta": delta})
            }
            Change::Closed(index) => json!({"type": "content_block_stop", "index": index}),
        }
    }
}

impl Answer for MessagesAnswer {
    const NAMES: &[(&str, &str)] = &[
        ("stop", "stop_sequences"),
        ("response_format", "output_config.format"),
        ("reasoning_effort", "output_config.effort"),
        ("reasoning_budget", "thinking.budget_tokens"),
    ];

    fn id(&self) -> Option<String> {
        Some(self.id.clone())
    }

    fn whole(self, reply: &Reply, stamp: Option<Stamp>) -> Value {
        let choice = &reply.choices[0];
        let content = Parts::of(choice).0.iter().map(|part| block(&part.kind, &part.text)).collect();
        let mut message = self.message(content, &self.ending(reply), &reply.usage);
        message["pellucid"] = json!(TurnExtras::new(reply, stamp));
        message
    }

    fn start(&mut self, prompt_tokens: usize) -> Vec<Value> {
        // How much of the prompt is cached is known only later, and `message_delta` corrects the counts.
        let mut tokens = Usage::default();
        tokens.prompt_tokens = prompt_tokens;
        vec![json!({"type": "message_start", "message": self.message(Vec::new(), &Value::Null, &tokens)})]
    }

    fn delta(&mut self, delta: &Delta) -> Vec<Value> {
        self.parts.push(delta).into_iter().map(|change| self.event(change)).collect()
    }

    fn finish(&mut self, reply: &Reply, stamp: Option<Stamp>) -> Vec<Value> {
        let mut events: Vec<_> = self.parts.close().into_iter().map(|change| self.event(change)).collect();
        events.push(json!({
            "type": "message_delta",
            "delta": self.ending(reply),
            "usage": usage(&reply.usage),
            "pellucid": TurnExtras::new(reply, stamp),
        }));
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn fail(&mut self, error: &ErrorResponse) -> Vec<Value> {
        vec![error.to_anthropic()]
    }
}

fn block(kind: &Kind, text: &str) -> Value {
    match kind {
        // A signature lets a hosted service trust thinking that is sent back. Here any is taken.
        Kind::Reasoning => json!({"type": "thinking", "thinking": text, "signature": ""}),
        Kind::Text => json!({"type": "text", "text": text}),
        Kind::Call { id, name } => {
            // Arguments are closed in time, so they fail to parse only before they have begun.
            let input: Map<String, Value> = serde_json::from_str(text).unwrap_or_default();
            json!({"type": "tool_use", "id": id, "name": name, "input": input})
        }
    }
}

/// Anthropic's `input_tokens` leaves out what was read from the cache.
fn usage(tokens: &Usage) -> Value {
    json!({
        "input_tokens": tokens.prompt_tokens - tokens.cached_tokens,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": tokens.cached_tokens,
        "output_tokens": tokens.completion_tokens,
    })
}
