//! What a request gives back: plain data, the same in every front end.

mod event;
mod step;
mod warning;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

pub use event::{Delta, Event, ToolCallDelta};
pub use step::{Candidate, FinalSpread, Logprob, ModelSpread, StageEffect, Step, Token, TopLogprob};
pub use warning::{Warning, WarningCode};

use crate::named::named;

/// The whole answer to a request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Reply {
    /// The name of the model that answered.
    pub model: String,
    /// Names the weights, tokenizer, quantization, KV type, numerics and decoding version.
    pub fingerprint: String,
    /// Whether the reply is an assistant's turn, rather than the continuation of plain text.
    pub chat: bool,
    /// The `n` choices, in order.
    pub choices: Vec<Choice>,
    /// Tokens read and written.
    pub usage: Usage,
    /// The seed that was given or drawn.
    pub seed: u64,
    /// Every value in force, as request fields. With the same prompt they make this reply again.
    #[schema(value_type = Object)]
    pub settings: Map<String, Value>,
    /// Exactly what the model was given, with `trace`.
    pub prompt: Option<String>,
    /// The ids of `prompt`, with `trace`.
    pub prompt_token_ids: Option<Vec<u32>>,
    /// The prompt read back, with `echo`.
    pub echo: Option<Echo>,
    /// How long it took.
    pub timings: Timings,
    /// What the caller may want to know about the request or the reply.
    pub warnings: Vec<Warning>,
    /// The commonest answer, with `vote`.
    pub vote: Option<Vote>,
}

impl Reply {
    /// The text of the first choice.
    pub fn text(&self) -> &str {
        self.choices.first().map_or("", |choice| &choice.text)
    }
}

/// One of a reply's independent continuations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Choice {
    /// Its place among the `n` choices.
    pub index: usize,
    /// The answer, without thinking, tool calls or the stop string.
    pub text: String,
    /// What the model thought before it answered.
    pub reasoning: Option<String>,
    /// The tools that the model called.
    pub tool_calls: Vec<ToolCall>,
    /// The tokens that were generated.
    pub token_ids: Vec<u32>,
    /// Why it ended, in OpenAI's terms.
    pub finish_reason: FinishReason,
    /// Why it ended, exactly.
    pub stop_cause: StopCause,
    /// Whether the JSON was steered shut to fit the budget.
    pub closed_early: bool,
    /// One entry a token, with `logprobs`.
    pub logprobs: Option<Vec<Logprob>>,
    /// How sure the model was, with `logprobs`, `trace` or any constraint.
    pub confidence: Option<Confidence>,
    /// One step a token, with `trace`.
    pub trace: Option<Vec<Step>>,
    /// With `labels`: each one's share of the probability of "this label, then the end of the turn".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, f64>>,
}

named! {
    /// Why a choice ended, in OpenAI's terms.
    #[derive(Default, Hash, Serialize, Deserialize, ToSchema)]
    #[serde(rename_all = "snake_case")]
    FinishReason {
        /// The model, a stop rule or a constraint ended it.
        #[default]
        Stop = "stop",
        /// The budget shaped it: it was cut, or closed early.
        Length = "length",
        /// It ended in calls to tools.
        ToolCalls = "tool_calls",
        /// The bans left nothing to choose.
        ContentFilter = "content_filter",
    }
}

named! {
    /// Exactly why a choice ended.
    #[derive(Default, Hash, Serialize, Deserialize, ToSchema)]
    #[serde(rename_all = "snake_case")]
    StopCause {
        /// The model chose one of its end-of-sequence tokens.
        #[default]
        Eos = "eos",
        /// The text reached one of `stop`.
        StopString = "stop_string",
        /// The model chose one of `stop_token_ids`.
        StopToken = "stop_token",
        /// The constraint is met and allows nothing more.
        Constraint = "constraint",
        /// `max_tokens` ran out.
        MaxTokens = "max_tokens",
        /// The context ran out.
        ContextFull = "context_full",
        /// The output fell into a cycle, under `on_loop: "stop"`.
        Loop = "loop",
        /// The bans left no token to choose.
        DeadEnd = "dead_end",
    }
}

/// A call to a tool, made by the model or replayed in a conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ToolCall {
    /// What the tool's answer refers to.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// A JSON object, as the model wrote it.
    pub arguments: String,
}

impl ToolCall {
    /// A call to replay in a conversation.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }
}

/// How sure the model was: before temperature and filters, among the tokens that the constraint allows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Confidence {
    /// The lowest probability of a token that carried content. In JSON only values count.
    pub value: f64,
    /// The mean log-probability of the choice's tokens.
    pub mean_logprob: f64,
    /// The same for each value of a JSON reply, by JSON Pointer.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, FieldConfidence>,
}

/// How sure the model was of one JSON value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FieldConfidence {
    /// The lowest probability among the value's tokens.
    pub value: f64,
    /// The likeliest other token at that step.
    pub runner_up: Option<String>,
}

/// The commonest answer among the choices.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Vote {
    /// The winner, or none if no choice cast a vote.
    pub answer: Option<String>,
    /// The winner's votes over all `n` choices.
    pub share: f64,
    /// Whether another answer has as many votes.
    pub tied: bool,
    /// The votes of each answer.
    pub counts: BTreeMap<String, usize>,
}

/// The prompt, read back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Echo {
    /// The prompt's text.
    pub text: String,
    /// One entry a prompt token, with `logprobs`. The first has no log-probability.
    pub logprobs: Option<Vec<Logprob>>,
}

/// Tokens read and written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Usage {
    /// The whole prompt, counted once however many choices share it.
    pub prompt_tokens: usize,
    /// The part of `prompt_tokens` that came from the prefix cache.
    pub cached_tokens: usize,
    /// Generated tokens, over all choices.
    pub completion_tokens: usize,
    /// The part of `completion_tokens` that was thinking.
    pub reasoning_tokens: usize,
}

impl Usage {
    /// Prompt and completion together.
    pub fn total_tokens(&self) -> usize {
        self.prompt_tokens + self.completion_tokens
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.prompt_tokens += other.prompt_tokens;
        self.cached_tokens += other.cached_tokens;
        self.completion_tokens += other.completion_tokens;
        self.reasoning_tokens += other.reasoning_tokens;
    }
}

/// How long a request took. Unlike the rest of a reply, this differs from run to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Timings {
    /// From arrival to the first forward pass.
    pub queue_ms: f64,
    /// From arrival to the first token.
    pub first_token_ms: f64,
    /// Prompt tokens computed in a second; cached ones do not count.
    pub prefill_tokens_per_s: f64,
    /// Tokens generated in a second after the first, over all choices.
    pub decode_tokens_per_s: f64,
}
