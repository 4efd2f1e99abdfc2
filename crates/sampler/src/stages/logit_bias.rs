use super::{Builtin, Role, rule_if};
use crate::{Candidates, Domain, Parameter};

pub(super) const STAGE: Builtin = Builtin {
    name: "logit_bias",
    role: Role::Adjusts,
    parameters: &[Parameter::new("logit_bias", Domain::Biases { most: 100.0 })
        .help("Numbers from -100 to 100 to add to logits, by token id.")],
    build: |settings, _| {
        let biases: Vec<_> =
            settings.biases("logit_bias").iter().map(|(&id, &bias)| (id, bias as f32)).collect();
        rule_if(!biases.is_empty(), move |candidates, _| logit_bias(candidates, &biases))
    },
};

/// Adds a number to the logits of some tokens.
///
/// Even -100 only makes a token unlikely: it is still chosen when a constraint allows no other.
fn logit_bias(candidates: &mut Candidates, biases: &[(u32, f32)]) {
    for &(id, bias) in biases {
        candidates.nudge(id, |logit| logit + bias);
    }
}
