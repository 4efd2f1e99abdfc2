//! Fixed-order CPU kernels and the thread pool. Internal to pellucid: use the `pellucid` crate.
//!
//! Floating-point sums depend on their order, and most engines change that order with the batch size, the
//! thread count and the CPU. Here the order is part of each kernel's definition:
//!
//! - **One lane owns one output.** A product is one chain of fused multiply-adds in ascending `k`. Tiles
//!   and threads only decide which outputs are worked on together.
//! - **Vectors have 16 lanes everywhere.** Each kernel is written once over the `Simd` trait, whose
//!   implementations are one AVX-512 register, two of AVX2, four of NEON, or a plain array.
//! - **Integer sums are exact,** so every instruction set may find a quantized block's sum in its own way.
//!
//! This is the only crate with `unsafe` code, and all that it exports is safe.

#![allow(unsafe_code)]
// Indexing small arrays in counted loops is what lets the compiler keep a tile in registers.
#![allow(clippy::needless_range_loop)]

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!("pellucid needs a 64-bit, little-endian target");

mod attention;
mod cpu;
mod dot;
mod elementwise;
mod exp;
mod isa;
mod low_rank;
mod matrix;
mod memory;
mod names;
mod norm;
mod peak;
mod pool;
mod recurrent;
mod rows;
mod simd;
mod softmax;
mod tile;

pub use attention::{Attention, KvCache, KvShape, KvType, Observer, PAGE_TOKENS, Run};
pub use cpu::Cpu;
pub use dot::dot;
pub use elementwise::Activation;
pub use isa::Isa;
pub use low_rank::{Correction, LowRank, Precision};
pub use matrix::{Matrix, Quantize, Routed};
pub use memory::{Arena, trim_heap};
pub use names::UnknownName;
pub use norm::Norm;
pub use peak::PeakRates;
pub use pellucid_formats::Format;
pub use pool::SharedThreads;
pub use recurrent::{DeltaRule, DeltaRun};
pub use rows::Rows;
pub use simd::LANES;
pub use softmax::{ExpSums, exp_shifted, max};
