//! OpenAI's wire format, to and from the engine's types. This crate is internal to `pellucid`.
//!
//! It does no I/O, so the server, `run --json` and batch rows share one spelling of every response.
//! The shapes are OpenAI's exactly, and what pellucid adds sits under the one key `pellucid`, where
//! SDKs and routers pass it through.
//!
//! - [`Call`] reads a body into one [`Request`](pellucid_engine::Request) for each of its prompts.
//! - [`Response`] is the whole answer, and [`Chunker`] turns a stream's events into its chunks.
//! - [`ErrorResponse`] is the error object, with its HTTP status.

mod call;
mod chunk;
mod error;
mod extras;
mod logprobs;
mod message;
mod response;

pub use call::{Call, Endpoint};
pub use chunk::{Chunk, Chunker};
pub use error::ErrorResponse;
pub use response::Response;
