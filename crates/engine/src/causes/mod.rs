//! Causes: change one thing, and see what follows.
//!
//! The same tokens give the same bits, so a difference after a change is caused by that change alone. Each
//! experiment here is many sequences that share prefixes, run together.

mod parts;
mod patch;
mod search;
mod target;
mod vector;
mod why;

use std::sync::Arc;

use pellucid_model::Intervention;
use pellucid_sampler::Scratch;

pub use self::patch::{Patch, PatchQuery};
pub use self::vector::ControlVector;
pub use self::why::{Part, Why, WhyQuery, Without};
use crate::account::Account;
use crate::runtime::Observation;
use crate::{Engine, Result};

/// Is told how much of a long piece of work is done, and about how much there is.
pub(crate) type Report<'a> = &'a mut dyn FnMut(usize, usize);

/// A text whose last tokens are to be scored.
struct Trial {
    tokens: Vec<u32>,
    /// How many of the last tokens. At least one comes before them.
    scored: usize,
    intervention: Option<Arc<Intervention>>,
}

/// What a trial came to.
#[derive(Clone, Copy)]
struct Outcome {
    /// The sum of what [`Engine::score`] gives those tokens.
    logprob: f64,
    /// The positions that did not come from the cache.
    computed: usize,
}

impl Engine {
    /// Runs trials side by side, and gives their outcomes in order. `each` hears of every one.
    fn score_trials(
        &self,
        account: &Account,
        trials: impl IntoIterator<Item = Result<Trial>>,
        mut each: impl FnMut(Outcome),
    ) -> Result<Vec<f64>> {
        let vocab = self.shared.defaults.vocab;
        let observe = |trial: Result<Trial>| {
            let Trial { mut tokens, scored, intervention } = trial?;
            self.check_tokens(&tokens)?;
            let logits_from = tokens.len() - scored - 1;
            let following = tokens[logits_from + 1..].to_vec();
            tokens.pop();
            let read = move |position: usize, logits: &[f32], scratch: &mut Scratch| {
                Ok(pellucid_sampler::score(&logits[..vocab], following[position - logits_from], 0, scratch)?
                    .logprob)
            };
            Ok((Observation { tokens, logits_from, taps: None, intervention }, read))
        };
        let mut logprobs = Vec::new();
        self.shared.runtime.observe_each(
            account,
            trials.into_iter().map(observe),
            &self.cancelled,
            |seen| {
                let outcome = Outcome { logprob: seen.rows.iter().sum(), computed: seen.computed };
                logprobs.push(outcome.logprob);
                each(outcome);
            },
        )?;
        Ok(logprobs)
    }
}
