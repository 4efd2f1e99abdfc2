//! Jobs that can be trusted: `batch` and `tune`. This crate is internal to `pellucid`.
//!
//! All of it rests on the engine's promise that a request gives one reply. A job therefore keeps no
//! checkpoint and no state of its own: it asks for every row every time, and the run store answers for those
//! that it has seen. Resuming, retrying, and applying a new threshold are all just running it again.
//!
//! ```text
//! file ──table──▶ Record ──Job──▶ Request ──Runner──▶ Reply ──review──▶ Row ──write──▶ file
//!                                          store ◀─┴─▶ engine
//! ```
//!
//! The middle of that line knows nothing of files, so [`batch::rows`] gives the same rows for records from
//! anywhere. [`tune`] runs the same job under several settings, and scores the replies in place of writing them.

pub mod batch;
mod error;
pub mod file;
mod job;
mod runner;
mod sources;
pub mod tune;

pub use job::{Job, Template};
pub use runner::Runner;
pub use sources::Sources;
