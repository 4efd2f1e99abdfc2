use super::{Builtin, Context, Role, Rule, rule_if};
use crate::{Candidates, Lead, Parameter, SampleError};

pub(super) const STAGE: Builtin = Builtin {
    name: "temperature",
    role: Role::Scales,
    parameters: &[Parameter::number("temperature", 1.0, 0.0..=100.0)
        .help("Divides the logits; 0 is greedy.")
        .slider(0.0, 2.5, 0.05)],
    build: |settings, _| {
        let divisor = *settings.number("temperature");
        rule_if(
            divisor != 1.0,
            if settings.is_greedy() { Temperature::Greedy } else { Temperature::Divide(divisor as f32) },
        )
    },
};

/// Divides the logits, which sharpens the distribution below 1 and flattens it above.
///
/// At 0 it keeps only the likeliest candidate, and of equals the lowest id.
enum Temperature {
    Greedy,
    Divide(f32),
}

impl Rule for Temperature {
    fn apply(&self, candidates: &mut Candidates, context: &mut Context) -> Result<(), SampleError> {
        match *self {
            Self::Greedy => {
                let ranked = candidates.ranked(2);
                if let [(_, first), (runner_up, second)] = ranked[..] {
                    context.lead = Some(Lead { runner_up, gap: first - second });
                }
                candidates.keep_only(ranked[0].0);
            }
            Self::Divide(temperature) => {
                candidates.divide(temperature);
                if !candidates.max().is_finite() {
                    return Err(SampleError::Overflow { stage: "temperature".to_owned() });
                }
            }
        }
        Ok(())
    }
}
