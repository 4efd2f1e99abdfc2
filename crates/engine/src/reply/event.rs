//! A reply as it is written.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Choice, Echo, Logprob, Reply, Step, ToolCall};

/// One item of a stream.
///
/// The order is: `Echo` if asked for; then each choice's `Delta`s and its `Finish`, with choices
/// interleaved; then `Done`. A choice's deltas join to exactly what its `Finish` holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The prompt, with `echo`.
    Echo(Echo),
    /// More of one choice. It is final: whatever a ban or a stop string could take back is held.
    Delta(Delta),
    /// One choice has ended.
    Finish(Box<Choice>),
    /// All choices have ended.
    Done(Box<Reply>),
}

/// What one choice has gained, with the tokens that brought it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Delta {
    /// The index of the choice.
    pub choice: usize,
    /// More of the answer, in whole characters.
    pub text: String,
    /// More thinking.
    pub reasoning: String,
    /// More of the tool calls.
    pub tool_calls: Vec<ToolCallDelta>,
    /// The tokens' log-probabilities, with `logprobs`.
    pub logprobs: Vec<Logprob>,
    /// The tokens' steps, with `trace`.
    pub steps: Vec<Step>,
}

/// A piece of a tool call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ToolCallDelta {
    /// The call's place among the choice's calls.
    pub index: usize,
    /// The call's id, in its first piece only.
    pub id: Option<String>,
    /// The tool's name, in the call's first piece only.
    pub name: Option<String>,
    /// More of the arguments.
    pub arguments: String,
}

impl Choice {
    /// Appends a delta, so that a choice built from its deltas cannot differ from its stream.
    pub fn append(&mut self, delta: &Delta) {
        self.text.push_str(&delta.text);
        if !delta.reasoning.is_empty() {
            self.reasoning.get_or_insert_default().push_str(&delta.reasoning);
        }
        for piece in &delta.tool_calls {
            if self.tool_calls.len() <= piece.index {
                self.tool_calls.resize_with(piece.index + 1, ToolCall::default);
            }
            let call = &mut self.tool_calls[piece.index];
            call.id.push_str(piece.id.as_deref().unwrap_or_default());
            call.name.push_str(piece.name.as_deref().unwrap_or_default());
            call.arguments.push_str(&piece.arguments);
        }
        if !delta.logprobs.is_empty() {
            self.logprobs.get_or_insert_default().extend_from_slice(&delta.logprobs);
        }
        if !delta.steps.is_empty() {
            self.trace.get_or_insert_default().extend_from_slice(&delta.steps);
        }
    }
}
