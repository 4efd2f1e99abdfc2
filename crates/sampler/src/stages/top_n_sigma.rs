use super::{Builtin, Role, rule_if};
use crate::softmax::{REMOVED, lane_sum};
use crate::{Candidates, Domain, Parameter};

pub(super) const STAGE: Builtin = Builtin {
    name: "top_n_sigma",
    role: Role::CutsTail,
    parameters: &[Parameter::new(
        "top_n_sigma",
        Domain::Number { default: 0.0, range: 0.0..=100.0, off: Some(-1.0) },
    )
    .help("Keeps tokens whose logit is within this many standard deviations of the leader's; 0 is off.")
    .slider(0.0, 5.0, 0.1)],
    build: |settings, _| {
        let n = *settings.number("top_n_sigma");
        rule_if(n > 0.0, move |candidates, _| top_n_sigma(candidates, n))
    },
};

/// Keeps the logits within `n` standard deviations of the highest.
///
/// Temperature scales the deviation with the logits, so it does not change which tokens stay.
fn top_n_sigma(candidates: &mut Candidates, n: f64) {
    let (max, count) = (candidates.max(), candidates.len() as f64);
    // Measured from the highest logit, so that a large common offset costs no precision.
    let depth = |logit: f32| f64::from(if logit == REMOVED { max } else { logit }) - f64::from(max);
    let mean = lane_sum(candidates.logits(), depth) / count;
    let mean_square = lane_sum(candidates.logits(), |logit| depth(logit) * depth(logit)) / count;
    let deviation = libm::sqrt((mean_square - mean * mean).max(0.0));
    candidates.keep_at_least((f64::from(max) - n * deviation) as f32);
}
