use super::{Builtin, ROUNDING, Role, rule_if};
use crate::softmax::REMOVED;
use crate::{Candidates, Parameter};

pub(super) const STAGE: Builtin = Builtin {
    name: "typical_p",
    role: Role::CutsTail,
    parameters: &[Parameter::number("typical_p", 1.0, 0.0..=1.0)
        .help("Keeps the tokens whose surprise is nearest the entropy, up to this probability; 1 is off.")
        .slider(0.05, 1.0, 0.01)],
    build: |settings, _| {
        let p = *settings.number("typical_p");
        rule_if(p < 1.0, move |candidates, _| typical_p(candidates, p))
    },
};

/// Keeps the tokens whose surprise is nearest the entropy, until their renormalized mass passes `p`.
///
/// The likeliest token can be too unsurprising to stay.
fn typical_p(candidates: &mut Candidates, p: f64) {
    // Surprise minus entropy is the expected logit minus the token's own.
    let mean = candidates.softmax().mean_logit();
    let nearness = |logit: f32| -(f64::from(logit) - mean).abs() as f32;
    // Leaving out the tail saves work, and is exact while it is further from the mean than the leader
    // is: the tokens above the floor then come first in line.
    let leader = f64::from(candidates.max()) - mean;
    let floors = [1.0, 6.0].map(|beyond| (mean - leader - beyond) as f32);
    for floor in floors.into_iter().chain([REMOVED]) {
        if candidates.keep_to_reach(p * (1.0 + ROUNDING), floor, nearness) {
            break;
        }
    }
}
