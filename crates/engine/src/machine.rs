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
    /// The same for the engine's own mix of weights, with quantized ones multiplied as integers.
    pub weight_ops_per_s: f64,
}

impl MachineLimits {
    /// Measures the machine. This takes about half a second and half a gigabyte.
    ///
    /// # Errors
    /// If the engine has no neural model, or threads cannot be started.
    pub fn measure(engine: &Engine) -> Result<Self> {
        let no_kernels = || Error::new(ErrorKind::Invalid, "only a neural model has kernels to measure");
        let summary = engine.summary().ok_or_else(no_kernels)?;
        let limits = pellucid_model::measure_peak_rates(summary)?;
        let [all, narrow, wide] =
            [summary.active_parameters, summary.active_narrow_integers, summary.active_wide_integers]
                .map(|it| it as f64);
        let seconds = narrow / limits.int4_ops_per_s
            + wide / limits.int8_ops_per_s
            + (all - narrow - wide) / limits.flops_per_s;
        Ok(Self {
            bytes_per_s: limits.bytes_per_s,
            flops_per_s: limits.flops_per_s,
            weight_ops_per_s: all / seconds,
        })
    }
}
