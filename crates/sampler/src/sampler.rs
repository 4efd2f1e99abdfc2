//! Masks, stages, draw.

use std::fmt;

use crate::observer::Observer;
use crate::order::{self, Entry};
use crate::softmax::REMOVED;
use crate::stages::{Context, Tally, biases_by_id};
use crate::{
    Candidates, CustomStage, DrawKey, History, Mask, Purpose, Sample, SampleError, Settings, SettingsError,
    Vocabulary, Wanted,
};

/// All that decides one token, given the settings.
#[derive(Clone, Copy, Debug)]
pub struct Position<'a> {
    /// One for each token of the vocabulary, without the padding rows that a model may have after them.
    pub logits: &'a [f32],
    /// The tokens so far.
    pub history: History<'a>,
    /// Applied first, in this order.
    pub masks: &'a [Mask<'a>],
    /// Decides the random numbers.
    pub key: DrawKey,
}

/// Buffers to reuse between calls. One serves every sampler on a thread, and no result depends on its past.
#[derive(Debug)]
pub struct Scratch {
    pub(crate) candidates: Candidates,
    tally: Tally,
}

impl Default for Scratch {
    fn default() -> Self {
        Self { candidates: Candidates::new(), tally: Tally::default() }
    }
}

/// The active stages of one request, in order. It has no state, and is cheap to clone.
#[derive(Clone)]
pub struct Sampler {
    entries: Vec<Entry>,
    greedy: bool,
}

impl Sampler {
    /// Checks the settings and lines up their stages, with the `custom` ones among them.
    ///
    /// # Errors
    /// If a value is out of range, `logit_bias` names an unknown token, a custom stage's name is taken, or
    /// `sampler_order` is not a valid order of these stages.
    pub fn new(
        settings: &Settings,
        vocabulary: &Vocabulary,
        custom: &[CustomStage],
    ) -> Result<Self, SettingsError> {
        settings.check()?;
        biases_by_id(settings, vocabulary)?;
        Ok(Self { entries: order::line_up(settings, vocabulary, custom)?, greedy: settings.is_greedy() })
    }

    /// The names of the active stages, in order.
    pub fn stage_names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter_map(|entry| entry.name.as_deref())
    }

    /// Chooses a token, or returns `None` if the masks or a custom stage left nothing to choose.
    ///
    /// # Errors
    /// If a logit is NaN or plus infinity, none is finite, or a custom stage fails.
    pub fn sample(
        &self,
        position: &Position,
        wanted: Wanted,
        scratch: &mut Scratch,
    ) -> Result<Option<Sample>, SampleError> {
        let Scratch { candidates, tally } = scratch;
        candidates.load(position.logits)?;
        let mut observer = Observer::start(wanted, candidates);

        for (applied, mask) in (1..).zip(position.masks) {
            mask.apply(candidates.logits_mut());
            if let Some(observer) = &mut observer {
                observer.after_mask(mask.name, applied, candidates);
            }
        }
        if candidates.max() == REMOVED {
            return Ok(None);
        }

        let mut context = Context { history: position.history, key: position.key, tally, lead: None };
        for Entry { name, rule } in &self.entries {
            let mass = candidates.mass;
            rule(candidates, &mut context)?;
            if candidates.max() == REMOVED {
                return Ok(None);
            }
            if let (Some(observer), Some(name)) = (&mut observer, name) {
                observer.after_stage(name, mass - candidates.mass, candidates);
            }
        }

        let draw = (!self.greedy).then(|| position.key.uniform(Purpose::Token));
        let token = candidates.pick(draw.unwrap_or(0.0));
        let mut sample = Sample { token, lead: context.lead, logprobs: None, confidence: None, step: None };
        if let Some(observer) = observer {
            observer.finish(&mut sample, position.logits, draw, candidates);
        }
        Ok(Some(sample))
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sampler").field(&self.stage_names().collect::<Vec<_>>()).finish()
    }
}
