//! Fixed-order CPU kernels and the thread pool. Internal to pellucid: use the `pellucid` crate.

mod softmax;

pub use softmax::{ExpSums, exp_shifted, max};
