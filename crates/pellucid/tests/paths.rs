//! Every path that release 0.1 made public. This file compiles only while all of them are there.

#[expect(unused_imports, reason = "naming them is the test")]
use pellucid::{
    Attention, AttentionQuery, Candidate, Candidates, Choice, Confidence, ContextOverflow, Delta, Echo,
    EmbeddingQuery, Embeddings, Engine, EngineBuilder, Error, ErrorKind, Event, FieldConfidence, FinalSpread,
    FinishReason, Handle, History, Input, Isa, KvType, Lens, LensLayer, Logprob, Merge, Message, ModelOnDisk,
    ModelSpread, Neighbor, Neighbors, OnLoop, Prediction, Prepared, Preset, Progress, Prompt, Quantize,
    Reply, Request, ResponseFormat, Result, Role, Sampler, SamplerOrder, Score, ScoredToken, Session,
    Settings, Speculate, Stage, StageEffect, StageError, Stats, Step, StopCause, Stream, Summary, Term,
    Timings, Token, Tokenizer, Tool, ToolCall, ToolCallDelta, ToolChoice, TopLogprob, Usage, Vote, Warning,
    WarningCode, models, pull,
};
