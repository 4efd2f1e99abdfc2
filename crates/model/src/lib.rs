//! The decoder, its model families and KV pages, and encoders. Internal to pellucid: use the `pellucid` crate.
//!
//! A decoder has one forward pass, in `decoder.rs`. A model family is no more than a function that turns a
//! checkpoint's configuration into a description of it, and a weight format is a property of each matrix.
//! So every family runs in every format, and what a tap shows is what ran.

mod adapter;
mod boundary;
mod config;
mod control_vector;
mod decoder;
mod encoder;
mod error;
mod families;
mod feed_forward;
mod intervention;
mod load;
mod mixers;
mod outline;
mod per_layer;
mod rope;
mod taps;
mod weights;

pub use adapter::Adapter;
pub use boundary::{
    Cache, Forward, ForwardOutput, Inspect, MOST_UNCOMMITTED, PAGE_TOKENS, PageId, Shape, Span, StateId,
    StateSpan, Tapped, Taps,
};
pub use control_vector::{Directions, read_control_vector, write_control_vector};
pub use decoder::Decoder;
pub use encoder::{Encoder, EncoderOutline, ModelKind, Pooling, Sequence};
pub use error::ModelError;
pub use intervention::{Edit, Intervention, Site};
pub use load::{LoadOptions, Summary, available_memory, measure_peak_rates};
pub use outline::{Outline, check_supported};
pub use pellucid_kernels::{Isa, KvType, PeakRates, Quantize, SharedThreads, UnknownName, trim_heap};
