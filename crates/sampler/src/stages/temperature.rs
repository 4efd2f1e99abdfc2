use std::sync::Arc;

use super::{Builtin, Context, Role, Rule, rule_if};
use crate::{Candidates, Lead, Parameter, SampleError};

pub(super) const STAGE: Builtin = Builtin {
    name: "temperature",
    role: Role::Scales,
    parameters: &[Parameter::number("temperature", 1.0, 0.0..=100.0)
        .help("Divides the logits; 0 is greedy.")
        .slider(0.0, 2.5, 0.05)],
    build: |settings, _| {
        if settings.is_greedy() {
            return rule_if(true, greedy);
        }
        let temperature = *settings.number("temperature");
        let rule: Rule = Arc::new(move |candidates, _| divide(candidates, temperature as f32));
        (temperature != 1.0).then_some(rule)
    },
};

/// Divides the logits, which sharpens the distribution below 1 and flattens it above.
fn divide(candidates: &mut Candidates, temperature: f32) -> Result<(), SampleError> {
    candidates.divide(temperature);
    if !candidates.max().is_finite() {
        return Err(SampleError::Overflow { stage: "temperature".to_owned() });
    }
    Ok(())
}

/// A temperature of 0 keeps only the likeliest candidate, and of equals the lowest id.
fn greedy(candidates: &mut Candidates, context: &mut Context) {
    let ranked = candidates.ranked(2);
    if let [(_, first), (runner_up, second)] = ranked[..] {
        context.lead = Some(Lead { runner_up, gap: first - second });
    }
    candidates.keep_only(ranked[0].0);
}
