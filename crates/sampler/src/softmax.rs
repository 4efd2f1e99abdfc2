//! A softmax, summarised.

use std::f64::consts::LOG2_E;

use crate::SampleError;

/// The logit of a token that is not a candidate.
pub(crate) const REMOVED: f32 = f32::NEG_INFINITY;

/// All that is needed to turn a row's logits into probabilities.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Softmax {
    max: f32,
    /// The sum of the weights `exp(logit - max)`.
    pub total: f64,
    /// The expected value of `logit - max`.
    mean_offset: f64,
}

impl Softmax {
    /// Also leaves each logit's weight in `weights`.
    pub fn new(logits: &[f32], max: f32, weights: &mut Vec<f32>) -> Self {
        // Never shortened, so that a dense row after a sparse one does not have to clear it again.
        if weights.len() < logits.len() {
            weights.resize(logits.len(), 0.0);
        }
        let weights = &mut weights[..logits.len()];
        if max == REMOVED {
            weights.fill(0.0);
            return Self { max, total: 0.0, mean_offset: 0.0 };
        }
        let sums = pellucid_kernels::exp_shifted(logits, max, weights);
        Self { max, total: sums.total, mean_offset: sums.weighted / sums.total }
    }

    pub fn logprob(&self, logit: f32) -> f64 {
        f64::from(logit) - f64::from(self.max) - libm::log(self.total)
    }

    pub fn probability(&self, logit: f32) -> f64 {
        libm::exp(f64::from(logit) - f64::from(self.max)) / self.total
    }

    /// The logit that a token of this probability has.
    pub fn logit_at(&self, probability: f64) -> f32 {
        (f64::from(self.max) + libm::log(probability * self.total)) as f32
    }

    /// The expected logit, which is that of a token whose surprise equals the entropy.
    pub fn mean_logit(&self) -> f64 {
        f64::from(self.max) + self.mean_offset
    }

    pub fn entropy_bits(&self) -> f64 {
        let nats = libm::log(self.total) - self.mean_offset;
        if nats > 0.0 { nats * LOG2_E } else { 0.0 }
    }

    /// The probability that `whole` gives to these tokens, which are some of its own.
    pub fn share_of(&self, whole: &Self) -> f64 {
        (whole.probability(self.max) * self.total).min(1.0)
    }
}

/// The largest logit of a row that can be sampled.
pub(crate) fn checked_max(logits: &[f32]) -> Result<f32, SampleError> {
    let max = pellucid_kernels::max(logits);
    if max.is_finite() {
        return Ok(max);
    }
    Err(match logits.iter().position(|&logit| !is_valid(logit)) {
        Some(token) => SampleError::InvalidLogit { token: token as u32, logit: logits[token] },
        None => SampleError::NoFiniteLogit,
    })
}

/// Finite, or the mark of a removed token.
pub(crate) fn is_valid(logit: f32) -> bool {
    logit < f32::INFINITY
}

/// Sums `term` of each value in eight lanes: the order is the same on every CPU, and it vectorises.
pub(crate) fn lane_sum(values: &[f32], term: impl Fn(f32) -> f64) -> f64 {
    let mut lanes = [0.0; 8];
    let (chunks, rest) = values.as_chunks::<8>();
    let mut add = |chunk: &[f32]| lanes.iter_mut().zip(chunk).for_each(|(lane, &x)| *lane += term(x));
    chunks.iter().for_each(|chunk| add(chunk));
    add(rest);
    lanes.iter().sum()
}
