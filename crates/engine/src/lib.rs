//! An LLM inference engine that hides nothing.
//!
//! ```text
//! text ──tokenize──▶ ids ──embed, transform──▶ logits ──constrain, sample──▶ token ─┐
//!                     ▲                                                             │
//!                     └─────────────────────────────────────────────────────────────┘
//! ```
//!
//! An [`Engine`] holds one model, and answers each [`Request`] with a [`Reply`] or a stream of [`Event`]s.
//! Requests from any number of threads share its forward passes and its prefix cache.
//!
//! ```no_run
//! use pellucid::{Engine, Event, Request};
//!
//! let engine = Engine::builder("HuggingFaceTB/SmolLM2-135M-Instruct").load()?;
//! let reply = engine.generate(Request::chat("Why is the sky blue?").temperature(0.7).seed(7))?;
//! println!("{}", reply.text());
//!
//! for event in engine.stream(Request::raw("Once upon a").max_tokens(20))? {
//!     if let Event::Delta(delta) = event? {
//!         print!("{}", delta.text);
//!     }
//! }
//! # Ok::<(), pellucid::Error>(())
//! ```
//!
//! A [`Session`] and a [`Sampler`] put the loop in your own hands, and a [`Stage`] adds a rule to the engine's.
//!
//! # Two laws
//!
//! - **Same bits.** The same prompt ids, settings, seed and [fingerprint](Engine::fingerprint) give the same
//!   text and log-probabilities, whatever the batch, cache, threads or CPU. That is why the engine is free to
//!   cache, preempt and speculate.
//! - **What is shown is what ran.** Traces observe the one forward pass and the one sampler, and change
//!   no result.

mod bench;
mod builder;
mod engine;
mod error;
mod generate;
mod inspect;
mod machine;
mod models;
mod prepare;
mod prompt;
mod reply;
mod request;
mod runtime;
mod sampler;
mod score;
mod session;
mod stream;
mod tokenizer;

pub use bench::{Speed, Workload};
pub use builder::{EngineBuilder, Speculate};
pub use engine::Engine;
pub use error::{Error, ErrorKind, Result};
pub use inspect::*;
pub use machine::MachineLimits;
pub use models::{ModelOnDisk, Progress, decode_text, models, pull, read_text};
pub use pellucid_model::{Isa, KvType, Quantize, Summary};
pub use pellucid_sampler::{Candidates, History, Stage, StageError};
pub use prepare::Prepared;
pub use prompt::Prompt;
pub use reply::*;
pub use request::*;
pub use runtime::Stats;
pub use sampler::Sampler;
pub use score::{Score, ScoredToken};
pub use session::Session;
pub use stream::{Handle, Stream};
pub use tokenizer::Tokenizer;
