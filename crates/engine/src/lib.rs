//! Requests, the loop, its caches and inspection. This crate is internal: `pellucid` is the public API.
//!
//! `pellucid` re-exports a part of what is here, and a re-exported type brings all of its public methods along.
//! So what only our own front ends need is a free function, or belongs to a type that is not re-exported.

mod account;
mod admission;
mod answer;
mod bench;
mod builder;
mod causes;
mod defaults;
mod draft_model;
mod editing;
mod encoders;
mod engine;
mod error;
mod generate;
mod hex;
mod inspect;
mod machine;
mod models;
mod named;
mod options;
mod prepare;
mod prompt;
mod reply;
mod request;
mod runtime;
mod sampler;
mod score;
mod session;
mod speculate;
mod stream;
mod text_bans;
mod tokenizer;

pub use account::{Account, RequestMemory};
pub use admission::{Admission, cover_list, on_account, request_memory};
pub use answer::{allowed_after, settings_in_force, step_after};
pub use bench::{DraftGain, Speed, Workload};
pub use builder::{AnyModel, EngineBuilder, Sharing, drafting_with, engine_around, kind_of, load_any};
pub use causes::{ControlVector, Part, Patch, PatchQuery, Why, WhyQuery, Without};
pub use editing::NamedFile;
pub use encoders::{EmbedOptions, Embedder, Relevance, Reranker, Vectors};
pub use engine::Engine;
pub use error::{Error, ErrorKind, Result};
pub use generate::{Delivery, event_bytes};
pub use inspect::{
    ActivationQuery, Activations, Attention, AttentionQuery, Corpus, EmbeddingQuery, Embeddings, Lens,
    LensLayer, LensQuery, Logits, Merge, Neighbor, NeighborQuery, Neighbors, Prediction, Projection, Query,
    Term, word_vectors,
};
pub use machine::MachineLimits;
pub use models::{ModelInfo, ModelOnDisk, Progress, RemovedModels, models, pull, remove_model};
pub use options::{EngineOptions, LoadGroup, LoadOption};
pub use pellucid_model::{Isa, KvType, ModelKind, Quantize, Summary};
pub use pellucid_sampler::{Candidates, Domain, History, Stage, StageError, parameters};
pub use prepare::Prepared;
pub use prompt::Prompt;
pub use reply::{
    Candidate, Choice, Confidence, Delta, Echo, Event, FieldConfidence, FinalSpread, FinishReason, Logprob,
    ModelSpread, Reply, StageEffect, Step, StopCause, Timings, Token, ToolCall, ToolCallDelta, TopLogprob,
    Usage, Vote, Warning, WarningCode,
};
pub use request::{
    ContextOverflow, Edit, Field, FieldGroup, FieldKind, Input, LabelCalibration, Message, OnLoop, Preset,
    Request, ResponseFormat, Role, SamplerOrder, Settings, Site, Tool, ToolChoice, with_warnings,
};
pub use runtime::{Stats, total_stats};
pub use sampler::Sampler;
pub use score::{Score, ScoredToken};
pub use session::Session;
pub use speculate::Speculate;
pub use stream::{Handle, Stream};
pub use text_bans::TextBans;
pub use tokenizer::{Tokenizer, text_tokenizer, tokenizer_from_parts};
