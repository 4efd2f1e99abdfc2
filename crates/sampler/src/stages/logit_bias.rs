use super::{Context, Rule};
use crate::{Candidates, SampleError, Settings};

/// Adds a number to the logits of some tokens.
///
/// Even -100 only makes a token unlikely: it is still chosen when a constraint allows no other.
pub struct LogitBias {
    biases: Vec<(u32, f32)>,
}

impl LogitBias {
    pub fn new(settings: &Settings) -> Option<Self> {
        let biases: Vec<_> = settings.logit_bias.iter().map(|(&id, &bias)| (id, bias as f32)).collect();
        (!biases.is_empty()).then_some(Self { biases })
    }
}

impl Rule for LogitBias {
    fn apply(&self, candidates: &mut Candidates, _: &mut Context) -> Result<(), SampleError> {
        for &(id, bias) in &self.biases {
            candidates.nudge(id, |logit| logit + bias);
        }
        Ok(())
    }
}
