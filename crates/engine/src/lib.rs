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
//!
//! # Stability
//!
//! What these pages show keeps working in later releases. Items that are hidden from them serve pellucid's own
//! front ends, and may change.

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

pub use builder::{EngineBuilder, Speculate};
pub use engine::Engine;
pub use error::{Error, ErrorKind, Result};
pub use inspect::{
    Attention, AttentionQuery, EmbeddingQuery, Embeddings, Lens, LensLayer, Merge, Neighbor, Neighbors,
    Prediction, Term,
};
pub use models::{ModelOnDisk, Progress, models, pull};
pub use pellucid_model::{Isa, KvType, Quantize, Summary};
pub use pellucid_sampler::{Candidates, History, Stage, StageError};
pub use prepare::Prepared;
pub use prompt::Prompt;
pub use reply::{
    Candidate, Choice, Confidence, Delta, Echo, Event, FieldConfidence, FinalSpread, FinishReason, Logprob,
    ModelSpread, Reply, StageEffect, Step, StopCause, Timings, Token, ToolCall, ToolCallDelta, TopLogprob,
    Usage, Vote, Warning, WarningCode,
};
pub use request::{
    ContextOverflow, Input, Message, OnLoop, Preset, Request, ResponseFormat, Role, SamplerOrder, Settings,
    Tool, ToolChoice,
};
pub use runtime::Stats;
pub use sampler::Sampler;
pub use score::{Score, ScoredToken};
pub use session::Session;
pub use stream::{Handle, Stream};
pub use tokenizer::Tokenizer;

/// What pellucid's own front ends share. Like every hidden item, it may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::bench::{Speed, Workload};
    pub use crate::error::{counted, grouped};
    pub use crate::inspect::{Corpus, Logits, Projection};
    pub use crate::machine::MachineLimits;
    pub use crate::models::{decode_text, read_text};
    pub use crate::request::{Field, FieldGroup, FieldKind};
}
