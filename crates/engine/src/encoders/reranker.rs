//! A query and a text to a score.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Serialize;

use super::Loaded;
use crate::{Handle, Result, Warning};

/// A cross-encoder: it reads a query and a text together, and says how well the text answers. Clones share it.
///
/// Made by [`load_reranker`](crate::EngineBuilder::load_reranker). A pair's score has the same bits in any batch.
#[derive(Clone)]
pub struct Reranker {
    loaded: Arc<Loaded>,
    cancelled: Arc<AtomicBool>,
}

/// How well each of some texts answers a query.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Relevance {
    /// The model's output for each text, in order.
    pub logits: Vec<f32>,
    /// The sigmoid of each logit, from 0 to 1.
    pub scores: Vec<f64>,
    /// The tokens that were read, with the query's for each text.
    pub tokens: usize,
    /// Says so if pairs were cut.
    pub warnings: Vec<Warning>,
}

impl Reranker {
    /// The model that is used where none is named.
    pub const DEFAULT: &str = "cross-encoder/ms-marco-MiniLM-L6-v2";

    pub(crate) fn new(loaded: Loaded) -> Self {
        Self { loaded: Arc::new(loaded), cancelled: Arc::default() }
    }

    /// Scores each document. A pair that is longer than [`max_tokens`](Self::max_tokens) loses the end of its
    /// longer text, with a warning.
    ///
    /// # Errors
    /// If the model's files are damaged.
    pub fn score(&self, query: &str, documents: &[impl AsRef<str>]) -> Result<Relevance> {
        self.score_texts(query, &Vec::from_iter(documents.iter().map(AsRef::as_ref)))
    }

    fn score_texts(&self, query: &str, documents: &[&str]) -> Result<Relevance> {
        let tokenizer = &self.loaded.tokenizer;
        let tokenize =
            |index: usize| Ok(tokenizer.encode(query, Some(documents[index]), self.max_tokens())?);
        let outputs = self.loaded.run(documents.len(), &tokenize, 0, &self.cancelled)?;
        let logits = outputs.vectors.concat();
        Ok(Relevance {
            scores: logits.iter().map(|&logit| 1.0 / (1.0 + libm::exp(-f64::from(logit)))).collect(),
            logits,
            tokens: outputs.tokens,
            warnings: self.loaded.warnings(&outputs.cut, "the query with document"),
        })
    }

    /// A clone whose calls fail within one pass once the handle is dropped.
    pub fn cancellable(&self) -> (Self, Handle) {
        let cancelled = Arc::<AtomicBool>::default();
        (Self { loaded: Arc::clone(&self.loaded), cancelled: Arc::clone(&cancelled) }, Handle(cancelled))
    }

    /// The name that the model was loaded by.
    pub fn name(&self) -> &str {
        &self.loaded.name
    }

    /// Names all that decides a pair's score.
    pub fn fingerprint(&self) -> &str {
        &self.loaded.fingerprint
    }

    /// The most tokens that it reads of a pair, with the special ones.
    pub fn max_tokens(&self) -> usize {
        self.loaded.recipe.max_tokens
    }
}

impl fmt::Debug for Reranker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut reranker = formatter.debug_struct("Reranker");
        reranker.field("name", &self.name()).field("fingerprint", &self.fingerprint()).finish_non_exhaustive()
    }
}
