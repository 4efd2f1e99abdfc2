use super::{Builtin, Role, rule_if};
use crate::{Candidates, Domain, Parameter};

pub(super) const STAGE: Builtin = Builtin {
    name: "top_k",
    role: Role::CutsTail,
    parameters: &[Parameter::new("top_k", Domain::Integer { default: 0, least: -1 })
        .help("Keeps the k likeliest tokens; 0 and -1 are off.")
        .slider(0.0, 100.0, 1.0)],
    build: |settings, _| {
        let k = *settings.integer("top_k");
        rule_if(k > 0, move |candidates, _| top_k(candidates, k))
    },
};

/// Keeps the `k` likeliest tokens.
///
/// It is exactly `k`: a tie at the edge goes to the lowest ids.
fn top_k(candidates: &mut Candidates, k: i64) {
    candidates.keep_likeliest(k.try_into().unwrap_or(usize::MAX));
}
