use super::{Builtin, ROUNDING, Role, rule_if};
use crate::{Candidates, Parameter};

pub(super) const STAGE: Builtin = Builtin {
    name: "min_p",
    role: Role::CutsTail,
    parameters: &[Parameter::number("min_p", 0.0, 0.0..=1.0)
        .help("Keeps tokens that are at least this share as likely as the leader; 0 is off.")
        .slider(0.0, 1.0, 0.01)],
    build: |settings, _| {
        let p = *settings.number("min_p");
        rule_if(p > 0.0, move |candidates, _| min_p(candidates, p))
    },
};

/// Keeps the tokens that are at least `p` times as likely as the likeliest.
///
/// A ratio of probabilities is a difference of logits, so the rule is a floor under the highest logit.
fn min_p(candidates: &mut Candidates, p: f64) {
    let floor = f64::from(candidates.max()) + libm::log(p) * (1.0 + ROUNDING);
    candidates.keep_at_least(floor as f32);
}
