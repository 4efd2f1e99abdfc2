//! An answer from an index.

use pellucid_retrieval::Answer;
use serde::Serialize;

use crate::Response;

/// What `ask --json` prints, and `/v1/ask` gives.
#[derive(Clone, Debug, Serialize)]
pub struct Answered {
    /// The text, its citations and its support.
    #[serde(flatten)]
    pub answer: Answer,
    /// The model's reply as a completion. A declined question has none.
    pub response: Option<Response>,
}
