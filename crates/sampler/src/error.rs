//! What can go wrong before sampling, and while sampling.

use crate::StageError;

/// A setting that was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SettingsError {
    /// The request field at fault.
    pub field: &'static str,
    /// A whole sentence, which names the field, the value and the limit.
    pub message: String,
}

impl SettingsError {
    /// `problem` continues a sentence that starts with the field's name.
    pub(crate) fn new(field: &'static str, problem: impl std::fmt::Display) -> Self {
        Self { field, message: format!("`{field}` {problem}") }
    }
}

/// Why a position could not be sampled or scored.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum SampleError {
    /// A logit is NaN or plus infinity. Minus infinity is allowed, and marks an impossible token.
    #[error("the logit of token {token} is {logit}; if a model gave it, its weights may be damaged")]
    InvalidLogit { token: u32, logit: f32 },
    /// There are no logits, or all are minus infinity.
    #[error("no token has a finite logit; if a model gave them, its weights may be damaged")]
    NoFiniteLogit,
    /// A stage took a logit past the range of `f32`.
    #[error("the logits overflowed in the stage `{stage}`; they are too large for these settings")]
    Overflow { stage: String },
    /// The token to score has no logit.
    #[error("token {token} is outside the vocabulary of {size} tokens")]
    UnknownToken { token: u32, size: usize },
    /// A custom stage returned an error, panicked, or wrote a logit that is not a number.
    #[error("the stage `{stage}` failed: {cause}")]
    Stage { stage: String, cause: StageError },
}
