//! The HTTP APIs' formats, to and from the engine's types. This crate is internal to `pellucid`.
//!
//! It does no I/O, so the server, `run --json` and batch rows share one spelling of every response.
//! Each API is a translation onto the engine's one request. The shapes are the API's exactly, and what pellucid
//! adds sits under the one key `pellucid`, where SDKs and routers pass it through.
//!
//! - OpenAI's chat and text completions: [`Call`] reads a body into one [`Request`](pellucid_engine::Request) for
//!   each of its prompts, [`Gatherer`] turns events into the whole [`Response`], and [`Chunker`] into chunks.
//! - OpenAI's Responses and Anthropic's Messages: [`Turn`] reads a body, and its [`Answer`] spells the reply.
//! - OpenAI's embeddings, and Jina's and Cohere's reranking: [`EmbeddingCall`] and [`RerankCall`].
//! - [`Answered`] is an answer from an index.
//! - [`ErrorResponse`] is the error object, with its HTTP status.

mod answered;
mod call;
mod chunk;
mod embeddings;
mod error;
mod extras;
mod functions;
mod gather;
mod hosted;
mod id;
mod infill;
mod logprobs;
mod message;
mod messages;
mod object;
mod packed;
mod parts;
mod rerank;
mod response;
mod responses;
mod turn;

pub use answered::Answered;
pub use call::{Call, Endpoint, read_model_as_adapter};
pub use chunk::{Chunk, Chunker};
pub use embeddings::{EmbeddingCall, EmbeddingList};
pub use error::ErrorResponse;
pub use gather::Gatherer;
pub use messages::MessagesAnswer;
pub use object::unknown_fields;
pub use rerank::{RerankCall, Reranked};
pub use response::Response;
pub use responses::{Memory, ResponsesAnswer};
pub use turn::{Answer, Stamp, Turn};
