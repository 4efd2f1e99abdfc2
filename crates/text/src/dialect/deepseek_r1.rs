//! DeepSeek-R1 and its distillations.
//!
//! ````text
//! <｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>weather
//! ```json
//! {"city": "Oslo"}
//! ```<｜tool▁call▁end｜><｜tool▁calls▁end｜>
//! ````

use super::notation::Mode::*;
use super::notation::Then::*;
use super::notation::{NAME, Rule, TO_ARGUMENTS, json_arguments, rule};
use super::{Body, CallSyntax, Dialect, ThinkingSyntax};

pub(super) const DIALECT: Dialect = Dialect {
    name: "deepseek_r1",
    thinking: ThinkingSyntax::THINK,
    calls: CallSyntax {
        open: &["<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>"],
        body: Body::Notation { rules, sorts_keys: false },
        close: &["<｜tool▁call▁end｜>"],
        next: Some(&["\n", "<｜tool▁call▁begin｜>"]),
        ends: &["<｜tool▁calls▁end｜>"],
        ..CallSyntax::BARE
    },
    in_probe: &["<｜tool▁call▁begin｜>function<｜tool▁sep｜>probe\n```json"],
};

fn rules() -> Vec<Rule> {
    let mut rules = vec![
        rule(Start, &["function", "<｜tool▁sep｜>"], NAME, Go(Name)),
        rule(Name, &["\n```json\n"], TO_ARGUMENTS, Go(Arguments)),
        rule(AfterArguments, &["\n```"], "", Go(End)),
    ];
    rules.extend(json_arguments(AfterArguments));
    rules
}
