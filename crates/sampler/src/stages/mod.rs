//! The stages, one to a file.

mod custom;
mod dry;
mod logit_bias;
mod min_p;
mod penalties;
mod renormalize;
mod tally;
mod temperature;
mod top_k;
mod top_n_sigma;
mod top_p;
mod typical_p;
mod xtc;

use std::sync::Arc;

pub use custom::{CustomStage, Stage, StageError};
pub(crate) use renormalize::Renormalize;
pub(crate) use tally::Tally;

use crate::{Candidates, DrawKey, History, Lead, SampleError, Settings, Vocabulary};

/// How far rounding in the logits may move a probability, relatively. Comparisons allow for it, so that
/// 0.5 and 0.3 reach 0.8, as they do on paper.
const ROUNDING: f64 = 5e-7;

/// A [`Stage`] as the sampler runs it, with access to what only the built-in stages need.
pub(crate) trait Rule: Send + Sync {
    fn apply(&self, candidates: &mut Candidates, context: &mut Context) -> Result<(), SampleError>;
}

pub(crate) struct Context<'a> {
    pub history: History<'a>,
    pub key: DrawKey,
    pub tally: &'a mut Tally,
    /// Set by a greedy choice.
    pub lead: Option<Lead>,
}

/// The built-in stages that these settings switch on, by name.
pub(crate) fn active<'a>(settings: &Settings, vocabulary: &Vocabulary) -> Vec<(&'a str, Arc<dyn Rule>)> {
    fn named(name: &str, rule: Option<impl Rule + 'static>) -> Option<(&str, Arc<dyn Rule>)> {
        Some((name, Arc::new(rule?)))
    }
    let stages = [
        named("logit_bias", logit_bias::LogitBias::new(settings)),
        named("penalties", penalties::Penalties::new(settings)),
        named("dry", dry::Dry::new(settings, vocabulary)),
        named("temperature", temperature::Temperature::new(settings)),
        named("top_n_sigma", top_n_sigma::TopNSigma::new(settings)),
        named("top_k", top_k::TopK::new(settings)),
        named("top_p", top_p::TopP::new(settings)),
        named("min_p", min_p::MinP::new(settings)),
        named("typical_p", typical_p::TypicalP::new(settings)),
        named("xtc", xtc::Xtc::new(settings)),
    ];
    stages.into_iter().flatten().collect()
}
