use super::{Context, Rule};
use crate::{Candidates, Lead, SampleError, Settings};

/// Divides the logits, which sharpens the distribution below 1 and flattens it above.
///
/// At 0 it keeps only the likeliest candidate, and of equals the lowest id.
pub enum Temperature {
    Greedy,
    Divide(f32),
}

impl Temperature {
    pub fn new(settings: &Settings) -> Option<Self> {
        if settings.is_greedy() {
            return Some(Self::Greedy);
        }
        (settings.temperature != 1.0).then_some(Self::Divide(settings.temperature as f32))
    }
}

impl Rule for Temperature {
    fn apply(&self, candidates: &mut Candidates, context: &mut Context) -> Result<(), SampleError> {
        match *self {
            Self::Greedy => {
                let ranked = candidates.ranked(2);
                if let [(_, first), (runner_up, second)] = ranked[..] {
                    context.lead = Some(Lead { runner_up, gap: first - second });
                }
                candidates.keep_only(ranked[0].0);
            }
            Self::Divide(temperature) => {
                candidates.divide(temperature);
                if !candidates.max().is_finite() {
                    return Err(SampleError::Overflow { stage: "temperature".to_owned() });
                }
            }
        }
        Ok(())
    }
}
