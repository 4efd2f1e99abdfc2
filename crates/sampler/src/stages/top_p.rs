use super::{Builtin, ROUNDING, Role, rule_if};
use crate::softmax::REMOVED;
use crate::{Candidates, Parameter};

pub(super) const STAGE: Builtin = Builtin {
    name: "top_p",
    role: Role::CutsTail,
    parameters: &[Parameter::number("top_p", 1.0, 0.0..=1.0)
        .help("Keeps the smallest set of likeliest tokens whose probability reaches p; 1 is off.")
        .slider(0.0, 1.0, 0.01)],
    build: |settings, _| {
        let p = *settings.number("top_p");
        rule_if(p < 1.0, move |candidates, _| top_p(candidates, p))
    },
};

/// Keeps the smallest set of likeliest tokens whose mass reaches `p`.
///
/// The token that crosses `p` stays, so one always does. If earlier filters left less than `p`, all of it stays.
fn top_p(candidates: &mut Candidates, p: f64) {
    let share = p * (1.0 - ROUNDING) / candidates.mass.max(f64::MIN_POSITIVE);
    if share >= 1.0 {
        return;
    }
    // The floors only save work. One of the guesses holds the set at most positions; the tokens under
    // `sure` have less than `1 - share` between them; the last is there for rounding.
    let softmax = candidates.softmax();
    let sure = softmax.logit_at((1.0 - share) / candidates.logits().len() as f64);
    let guesses = [1e-4, 1e-5, 1e-6].into_iter().map(|probability| softmax.logit_at(probability));
    for floor in guesses.filter(|&floor| floor > sure).chain([sure, REMOVED]) {
        if candidates.keep_to_reach(share, floor, |logit| logit) {
            break;
        }
    }
}
