use super::{Context, ROUNDING, Rule};
use crate::{Candidates, SampleError, Settings};

/// Keeps the tokens that are at least `p` times as likely as the likeliest.
///
/// A ratio of probabilities is a difference of logits, so the rule is a floor under the highest logit.
pub struct MinP {
    log_p: f64,
}

impl MinP {
    pub fn new(settings: &Settings) -> Option<Self> {
        (settings.min_p > 0.0).then(|| Self { log_p: libm::log(settings.min_p) * (1.0 + ROUNDING) })
    }
}

impl Rule for MinP {
    fn apply(&self, candidates: &mut Candidates, _: &mut Context) -> Result<(), SampleError> {
        let floor = f64::from(candidates.max()) + self.log_p;
        candidates.keep_at_least(floor as f32);
        Ok(())
    }
}
