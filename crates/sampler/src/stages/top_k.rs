use super::{Builtin, Context, Role, Rule, rule_if};
use crate::{Candidates, Domain, Parameter, SampleError};

pub(super) const STAGE: Builtin = Builtin {
    name: "top_k",
    role: Role::CutsTail,
    parameters: &[Parameter::new("top_k", Domain::Integer { default: 0, least: -1 })
        .help("Keeps the k likeliest tokens; 0 and -1 are off.")
        .slider(0.0, 100.0, 1.0)],
    build: |settings, _| {
        let k = *settings.integer("top_k");
        rule_if(k > 0, TopK { k: k.try_into().unwrap_or(usize::MAX) })
    },
};

/// Keeps the `k` likeliest tokens.
///
/// It is exactly `k`: a tie at the edge goes to the lowest ids.
struct TopK {
    k: usize,
}

impl Rule for TopK {
    fn apply(&self, candidates: &mut Candidates, _: &mut Context) -> Result<(), SampleError> {
        candidates.keep_likeliest(self.k);
        Ok(())
    }
}
