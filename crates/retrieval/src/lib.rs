//! Answers from a user's own documents. This crate is internal to `pellucid`.
//!
//! ```text
//! files ──input──▶ documents ──cut──▶ passages ──embed──▶ one SQLite file
//! question ──words, meaning──▶ candidates ──rerank──▶ sources ──generate──▶ answer ──cite──▶ sentences
//! ```
//!
//! It uses the engine as any caller would. Two decisions are never the language model's. The reranker says whether
//! the documents answer at all, and a citation is a sentence taken from a document, so it cannot be invented.

mod ask;
mod cut;
mod index;
mod search;
mod sentences;
mod words;

pub use ask::{Answer, AskOptions, Citation, Question};
pub use index::{Index, IndexProgress, IndexUpdate, cancellable, search_allowed};
pub use search::{Passage, SearchBy, SearchOptions};
