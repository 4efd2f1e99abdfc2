//! Mistral's models since 2025: `[THINK]…[/THINK][TOOL_CALLS]weather[ARGS]{"city": "Oslo"}`.

use super::notation::Mode::*;
use super::notation::Then::*;
use super::notation::{NAME, Rule, TO_ARGUMENTS, json_arguments, rule};
use super::{Body, CallSyntax, Dialect, ThinkingSyntax};

pub(super) const DIALECT: Dialect = Dialect {
    name: "mistral",
    thinking: ThinkingSyntax { open: &["[THINK]"], close: &["[/THINK]"], open_answer: &[] },
    calls: CallSyntax {
        open: &["[TOOL_CALLS]"],
        body: Body::Notation { rules, sorts_keys: false },
        next: Some(&["[TOOL_CALLS]"]),
        ..CallSyntax::BARE
    },
    in_probe: &["[TOOL_CALLS]probe["],
};

fn rules() -> Vec<Rule> {
    let mut rules = vec![
        rule(Start, &[], NAME, Go(Name)),
        rule(Name, &["[ARGS]"], TO_ARGUMENTS, Go(Arguments)),
        rule(Name, &["[CALL_ID]"], TO_ARGUMENTS, Go(Id)),
        rule(Id, &["[ARGS]"], "", Go(Arguments)),
    ];
    rules.extend(json_arguments(End));
    rules
}
