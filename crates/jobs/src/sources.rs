//! A job whose prompts are questions for an index.

use pellucid_engine::{Engine, Request, Result};
use pellucid_retrieval::{AskOptions, Index, Question};

use crate::Job;
use crate::error::invalid;

pub(crate) const DECLINED: &str = "the documents do not say";

/// An index, and how to answer from it.
#[derive(Clone, Debug)]
pub struct Sources {
    index: Index,
    options: AskOptions,
}

impl Sources {
    /// Loads the index's models, so that a fault is reported once and not in every row.
    ///
    /// # Errors
    /// If an option is out of range, or a model cannot be loaded.
    pub fn new(index: Index, options: AskOptions) -> Result<Self> {
        options.check()?;
        index.embedder()?;
        index.reranker()?;
        Ok(Self { index, options })
    }
}

/// A row's request with its sources in the prompt, and its question, if the job has an index. A question that is
/// declined has no request.
pub(crate) fn ground(
    job: &Job,
    engine: &Engine,
    request: Result<Request>,
) -> (Result<Request>, Option<Question>) {
    let Some(Sources { index, options }) = &job.sources else { return (request, None) };
    match request.and_then(|request| index.question(engine, request, options)) {
        Ok(question) => (question.request().cloned().ok_or_else(|| invalid(DECLINED)), Some(question)),
        Err(error) => (Err(error), None),
    }
}

pub(crate) fn is_declined(question: Option<&Question>) -> bool {
    question.is_some_and(|question| question.request().is_none())
}
