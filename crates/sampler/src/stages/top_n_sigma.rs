use super::{Context, Rule};
use crate::softmax::{REMOVED, lane_sum};
use crate::{Candidates, SampleError, Settings};

/// Keeps the logits within `n` standard deviations of the highest.
///
/// Temperature scales the deviation with the logits, so it does not change which tokens stay.
pub struct TopNSigma {
    n: f64,
}

impl TopNSigma {
    pub fn new(settings: &Settings) -> Option<Self> {
        (settings.top_n_sigma > 0.0).then_some(Self { n: settings.top_n_sigma })
    }
}

impl Rule for TopNSigma {
    fn apply(&self, candidates: &mut Candidates, _: &mut Context) -> Result<(), SampleError> {
        let (max, count) = (candidates.max(), candidates.len() as f64);
        // Measured from the highest logit, so that a large common offset costs no precision.
        let depth = |logit: f32| f64::from(if logit == REMOVED { max } else { logit }) - f64::from(max);
        let mean = lane_sum(candidates.logits(), depth) / count;
        let mean_square = lane_sum(candidates.logits(), |logit| depth(logit) * depth(logit)) / count;
        let deviation = libm::sqrt((mean_square - mean * mean).max(0.0));
        candidates.keep_at_least((f64::from(max) - self.n * deviation) as f32);
        Ok(())
    }
}
