//! The decoder against transformers, against itself, and against bad checkpoints.

mod families;
mod refusals;
mod same_bits;
mod support;
mod taps;
