use super::{Builtin, Context, ROUNDING, Role, rule_if};
use crate::{Candidates, Parameter, Purpose, select};

pub(super) const STAGE: Builtin = Builtin {
    name: "xtc",
    role: Role::CutsHead,
    parameters: &[
        Parameter::number("xtc_probability", 0.0, 0.0..=1.0)
            .help("The chance that a step removes all but the least likely of the top choices; 0 is off."),
        Parameter::number("xtc_threshold", 0.1, 0.0..=1.0)
            .help("The probability from which XTC counts a token as a top choice."),
    ],
    build: |settings, _| {
        let (probability, threshold) =
            (*settings.number("xtc_probability"), *settings.number("xtc_threshold"));
        // No two tokens can both be above one half.
        rule_if(probability > 0.0 && threshold <= 0.5, move |candidates, context| {
            xtc(candidates, context, probability, threshold)
        })
    },
};

/// Excludes top choices: by chance, removes the tokens whose renormalized probability reaches a threshold.
///
/// The least likely of them stays, so a position with one good token is left alone.
fn xtc(candidates: &mut Candidates, context: &Context, probability: f64, threshold: f64) {
    if context.key.uniform(Purpose::Xtc) >= probability {
        return;
    }
    let floor = candidates.softmax().logit_at(threshold * (1.0 - ROUNDING)).max(f32::MIN);
    let top_choices = select::count(candidates.logits(), |logit| logit >= floor);
    if top_choices > 1 {
        candidates.remove_likeliest(top_choices - 1);
    }
}
