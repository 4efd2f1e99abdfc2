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
//! An [`Index`] answers from your own documents, with the help of an [`Embedder`] and a [`Reranker`].
//!
//! # Three laws
//!
//! - **Same bits.** The same prompt ids, settings, seed and [fingerprint](Engine::fingerprint) give the same
//!   text and log-probabilities, whatever the batch, cache, threads or CPU. That is why the engine is free to
//!   cache, preempt and speculate.
//! - **What is shown is what ran.** Traces observe the one forward pass and the one sampler, and change
//!   no result.
//! - **A released reply can be made again.** A fingerprint keeps its bits in later releases.
//!
//! # Stability
//!
//! What these pages show keeps working in later releases. The `pellucid-*` crates underneath are internal, and
//! may change in any release.

#[doc(inline)]
pub use pellucid_engine::{
    ActivationQuery, Activations, ControlVector, Edit, Part, Patch, PatchQuery, Site, Why, WhyQuery, Without,
};
#[doc(inline)]
pub use pellucid_engine::{
    Attention, AttentionQuery, Candidate, Candidates, Choice, Confidence, ContextOverflow, Delta, Echo,
    EmbeddingQuery, Embeddings, Engine, EngineBuilder, Error, ErrorKind, Event, FieldConfidence, FinalSpread,
    FinishReason, Handle, History, Input, Isa, KvType, LabelCalibration, Lens, LensLayer, Logprob, Merge,
    Message, ModelInfo, ModelOnDisk, ModelSpread, Neighbor, Neighbors, OnLoop, Prediction, Prepared, Preset,
    Progress, Prompt, Quantize, RemovedModels, Reply, Request, ResponseFormat, Result, Role, Sampler,
    SamplerOrder, Score, ScoredToken, Session, Settings, Speculate, Stage, StageEffect, StageError, Stats,
    Step, StopCause, Stream, Summary, Term, Timings, Token, Tokenizer, Tool, ToolCall, ToolCallDelta,
    ToolChoice, TopLogprob, Usage, Vote, Warning, WarningCode, models, pull, remove_model,
};
#[doc(inline)]
pub use pellucid_engine::{EmbedOptions, Embedder, Relevance, Reranker, Vectors};
#[doc(inline)]
pub use pellucid_retrieval::{
    Answer, AskOptions, Citation, Index, IndexProgress, IndexUpdate, Passage, Question, SearchBy,
    SearchOptions,
};
