//! The two passes of a softmax over a row of logits.

/// The sums over a row of `w = exp(x - shift)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExpSums {
    /// `Σ w`, the softmax's denominator.
    pub total: f64,
    /// `Σ w · (x - shift)`. The entropy in nats is `ln(total) - weighted / total`.
    pub weighted: f64,
}

/// The largest value: minus infinity if there is none, NaN if any is NaN.
pub fn max(values: &[f32]) -> f32 {
    values.iter().fold(f32::NEG_INFINITY, |best, &x| if x > best || x.is_nan() { x } else { best })
}

/// Writes `exp(x - shift)` for each `x`, where no `x` exceeds `shift`. Minus infinity gives zero.
pub fn exp_shifted(values: &[f32], shift: f32, weights: &mut [f32]) -> ExpSums {
    let mut sums = ExpSums { total: 0.0, weighted: 0.0 };
    for (&x, weight) in values.iter().zip(weights) {
        *weight = libm::expf(x - shift);
        if *weight > 0.0 {
            sums.total += f64::from(*weight);
            sums.weighted += f64::from(*weight) * f64::from(x - shift);
        }
    }
    sums
}
