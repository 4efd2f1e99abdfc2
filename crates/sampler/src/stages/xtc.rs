use super::{Context, ROUNDING, Rule};
use crate::{Candidates, Purpose, SampleError, Settings, select};

/// Excludes top choices: by chance, removes the tokens whose renormalized probability reaches a threshold.
///
/// The least likely of them stays, so a position with one good token is left alone.
pub struct Xtc {
    probability: f64,
    threshold: f64,
}

impl Xtc {
    pub fn new(settings: &Settings) -> Option<Self> {
        let (probability, threshold) = (settings.xtc_probability, settings.xtc_threshold);
        // No two tokens can both be above one half.
        (probability > 0.0 && threshold <= 0.5).then_some(Self { probability, threshold })
    }
}

impl Rule for Xtc {
    fn apply(&self, candidates: &mut Candidates, context: &mut Context) -> Result<(), SampleError> {
        if context.key.uniform(Purpose::Xtc) >= self.probability {
            return Ok(());
        }
        let floor = candidates.softmax().logit_at(self.threshold * (1.0 - ROUNDING)).max(f32::MIN);
        let top_choices = select::count(candidates.logits(), |logit| logit >= floor);
        if top_choices > 1 {
            candidates.remove_likeliest(top_choices - 1);
        }
        Ok(())
    }
}
