//! The real binary, run as a user would run it, on a tiny random model.

mod bad_input;
mod causes;
mod chat;
mod hub;
mod inspect;
mod jobs;
#[expect(dead_code, reason = "the checkpoint crate's tests use the rest")]
#[path = "../../../checkpoint/tests/checkpoint/mock_hub.rs"]
mod mock_hub;
mod models;
mod run;
mod sources;
mod support;
#[cfg(unix)]
mod terminal;
