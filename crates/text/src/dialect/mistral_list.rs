//! Mistral 7B v0.3 and Nemo, whose calls are one list. The id that the model makes up is left out.
//!
//! ```text
//! [TOOL_CALLS][{"name": "weather", "arguments": {"city": "Oslo"}, "id": "a1b2c3d4e"}]
//! ```

use super::notation::Mode::*;
use super::notation::Then::*;
use super::notation::{NAME, Rule, TO_ARGUMENTS, json_arguments, rule};
use super::{Body, CallSyntax, Dialect, ThinkingSyntax};

pub(super) const DIALECT: Dialect = Dialect {
    name: "mistral_list",
    thinking: ThinkingSyntax::THINK,
    calls: CallSyntax {
        open: &["[TOOL_CALLS]"],
        body: Body::Notation { rules, sorts_keys: false },
        next: Some(&[]),
        ..CallSyntax::BARE
    },
    in_probe: &["[TOOL_CALLS][{\"name\": \"probe\"", "[TOOL_CALLS] [{\"name\": \"probe\""],
};

fn rules() -> Vec<Rule> {
    let mut rules = vec![
        rule(Start, &[r#"[{"name": ""#], NAME, Go(Name)),
        rule(Start, &[r#" [{"name": ""#], NAME, Go(Name)),
        rule(Later, &[r#" {"name": ""#], NAME, Go(Name)),
        rule(Name, &[r#"", "arguments": "#], TO_ARGUMENTS, Go(Arguments)),
        rule(AfterArguments, &["}]"], "", Go(End)),
        rule(AfterArguments, &["},"], "", Go(More)),
        rule(AfterArguments, &[r#", "id": ""#], "", Go(Id)),
        rule(Id, &["\"}]"], "", Go(End)),
        rule(Id, &["\"},"], "", Go(More)),
    ];
    rules.extend(json_arguments(AfterArguments));
    rules
}
