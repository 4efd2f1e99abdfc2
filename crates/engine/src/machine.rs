//! What the hardware could do at best, to judge a speed by.

use serde::Serialize;

use crate::{Engine, Error, ErrorKind, Result};

/// The limits of this machine, with an engine's threads and instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct MachineLimits {
    /// Bytes read from memory in a second, which bounds decoding.
    pub bytes_per_s: f64,
    /// `f32` operations in a second, a fused multiply-add counting as two, which bounds prefill.
    pub flops_per_s: f64,
}

impl MachineLimits {
    /// Measures the machine. This takes about half a second and half a gigabyte.
    ///
    /// # Errors
    /// If the engine has no neural model, or threads cannot be started.
    pub fn measure(engine: &Engine) -> Result<Self> {
        let no_kernels = || Error::new(ErrorKind::Invalid, "only a neural model has kernels to measure");
        let limits = pellucid_model::measure_peak_rates(engine.summary().ok_or_else(no_kernels)?)?;
        Ok(Self { bytes_per_s: limits.bytes_per_s, flops_per_s: limits.flops_per_s })
    }
}
