//! The stages, one to a file. A file describes its stage in a constant, which [`STAGES`] lists.

mod custom;
mod dry;
mod logit_bias;
mod min_p;
mod penalties;
mod tally;
mod temperature;
mod top_k;
mod top_n_sigma;
mod top_p;
mod typical_p;
mod xtc;

use std::sync::Arc;

pub use custom::{CustomStage, Stage, StageError};
pub(crate) use logit_bias::biases_by_id;
pub(crate) use tally::Tally;

use crate::{Candidates, DrawKey, History, Lead, Parameter, SampleError, Settings, Vocabulary};

/// The built-in stages, in their default order.
pub(crate) const STAGES: &[Builtin] = &[
    logit_bias::STAGE,
    penalties::STAGE,
    dry::STAGE,
    temperature::STAGE,
    top_n_sigma::STAGE,
    top_k::STAGE,
    top_p::STAGE,
    min_p::STAGE,
    typical_p::STAGE,
    xtc::STAGE,
];

/// All that the sampler and the front ends know of a built-in stage.
pub(crate) struct Builtin {
    /// What the trace and `sampler_order` call it.
    pub name: &'static str,
    pub role: Role,
    pub parameters: &'static [Parameter],
    /// `None` if the settings leave the stage off.
    pub build: fn(&Settings, &Vocabulary) -> Option<Rule>,
}

/// What a stage does to the candidates.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Changes some logits. Custom stages follow these.
    Adjusts,
    /// Changes all logits.
    Scales,
    /// Removes unlikely tokens.
    CutsTail,
    /// Removes likely tokens.
    CutsHead,
}

/// A rule that cannot fail, if it is active.
fn rule_if(
    active: bool,
    apply: impl Fn(&mut Candidates, &mut Context) + Send + Sync + 'static,
) -> Option<Rule> {
    active.then_some(Arc::new(move |candidates, context| {
        apply(candidates, context);
        Ok(())
    }))
}

/// How far rounding in the logits may move a probability, relatively. Comparisons allow for it, so that
/// 0.5 and 0.3 reach 0.8, as they do on paper.
const ROUNDING: f64 = 5e-7;

/// A [`Stage`] as the sampler runs it, with access to what only the built-in stages need.
pub(crate) type Rule = Arc<dyn Fn(&mut Candidates, &mut Context) -> Result<(), SampleError> + Send + Sync>;

pub(crate) struct Context<'a> {
    pub history: History<'a>,
    pub key: DrawKey,
    pub tally: &'a mut Tally,
    /// Set by a greedy choice.
    pub lead: Option<Lead>,
}
