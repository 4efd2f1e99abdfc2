//! Things worth knowing that are not errors.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A remark on a request or its reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Warning {
    /// What a program matches on.
    pub code: WarningCode,
    /// What a person reads.
    pub message: String,
}

impl Warning {
    /// A warning with this code and message.
    pub fn new(code: WarningCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// The kinds of warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningCode {
    /// The request has a field that means nothing here.
    UnknownField,
    /// The prompt has a character that the model's vocabulary cannot spell.
    UnknownCharacter,
    /// `top_k` and `top_p` are both set, and only the tighter one acts at each step.
    TopKWithTopP,
    /// The temperature is high and no filter cuts the tail.
    HighTemperature,
    /// A greedy choice was nearly a tie.
    NearTie,
    /// The output fell into a cycle.
    Loop,
    /// The budget cut the reply short.
    Truncated,
    /// The JSON was steered shut to fit the budget.
    ClosedEarly,
    /// The bans left no token to choose.
    DeadEnd,
    /// Old tokens were dropped to fit the context.
    ContextDropped,
    /// The constraint removed nearly all of the model's probability.
    ConstraintMass,
    /// The schema has a part that is not enforced, such as an unknown `format` or a fault in a tool that is not strict.
    SchemaAnnotation,
    /// The conversation was rearranged, because the chat template would refuse it or leave some of it out.
    HistoryFitted,
    /// The chat template has no known way to call tools, so the model was told of a generic one.
    GenericDialect,
    /// The last message is the assistant's, and was answered rather than continued.
    NewTurn,
    /// A text was longer than an embedder or a reranker reads, and lost its end.
    InputCut,
    /// Token ids were sent to be embedded. They were taken for OpenAI's, and turned back into text.
    InputDecoded,
}
