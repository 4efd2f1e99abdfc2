use super::{Context, Rule};
use crate::{Candidates, SampleError, Settings};

/// Lowers the logits of tokens that have been used: by transformers' repetition penalty, and then by OpenAI's
/// frequency and presence penalties.
///
/// The first counts the prompt too; the other two count only the output.
pub struct Penalties {
    repetition: f32,
    presence: f32,
    frequency: f32,
}

impl Penalties {
    pub fn new(settings: &Settings) -> Option<Self> {
        let repetition = settings.repetition_penalty as f32;
        let (presence, frequency) = (settings.presence_penalty as f32, settings.frequency_penalty as f32);
        (repetition != 1.0 || presence != 0.0 || frequency != 0.0).then_some(Self {
            repetition,
            presence,
            frequency,
        })
    }
}

impl Rule for Penalties {
    fn apply(&self, candidates: &mut Candidates, context: &mut Context) -> Result<(), SampleError> {
        let Self { repetition, presence, frequency } = *self;
        let Context { history, tally, .. } = context;
        tally.cover(candidates.vocabulary_size());
        if repetition != 1.0 {
            history.tokens().iter().for_each(|&id| tally.update(id, |_| 1));
            tally.drain(|id, _| {
                candidates.nudge(id, |x| if x < 0.0 { x * repetition } else { x / repetition })
            });
        }
        if presence != 0.0 || frequency != 0.0 {
            history.output().iter().for_each(|&id| tally.update(id, |count| count + 1));
            tally.drain(|id, count| candidates.nudge(id, |x| x - count as f32 * frequency - presence));
        }
        Ok(())
    }
}
