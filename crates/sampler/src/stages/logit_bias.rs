use super::{Builtin, Context, Role, Rule, rule_if};
use crate::{Candidates, Domain, Parameter, SampleError};

pub(super) const STAGE: Builtin = Builtin {
    name: "logit_bias",
    role: Role::Adjusts,
    parameters: &[Parameter::new("logit_bias", Domain::Biases { most: 100.0 })
        .help("Numbers from -100 to 100 to add to logits, by token id.")],
    build: |settings, _| {
        let biases: Vec<_> =
            settings.biases("logit_bias").iter().map(|(&id, &bias)| (id, bias as f32)).collect();
        rule_if(!biases.is_empty(), LogitBias { biases })
    },
};

/// Adds a number to the logits of some tokens.
///
/// Even -100 only makes a token unlikely: it is still chosen when a constraint allows no other.
struct LogitBias {
    biases: Vec<(u32, f32)>,
}

impl Rule for LogitBias {
    fn apply(&self, candidates: &mut Candidates, _: &mut Context) -> Result<(), SampleError> {
        for &(id, bias) in &self.biases {
            candidates.nudge(id, |logit| logit + bias);
        }
        Ok(())
    }
}
