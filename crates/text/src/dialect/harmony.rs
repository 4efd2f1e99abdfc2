//! gpt-oss's Harmony, in which thinking, an answer and a call are each a message with a header.
//!
//! ```text
//! <|channel|>analysis<|message|>…<|end|><|start|>assistant
//! <|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city":"Oslo"}
//! ```
//!
//! The tool may be named before the channel instead, as the template does it.

use super::notation::Mode::*;
use super::notation::Then::*;
use super::notation::{NAME, Rule, TO_ARGUMENTS, json_arguments, rule};
use super::{Body, CallSyntax, Dialect, Markup, ThinkingSyntax};

pub(super) const DIALECT: Dialect = Dialect {
    name: "harmony",
    thinking: ThinkingSyntax {
        open: &["<|channel|>", "analysis", "<|message|>"],
        close: &["<|end|>", "<|start|>", "assistant"],
        open_answer: &["<|channel|>", "final", "<|message|>"],
    },
    calls: CallSyntax {
        open: &["<|channel|>", "commentary", " to"],
        open_also: &[" to"],
        body: Body::Notation { rules, sorts_keys: false },
        ..CallSyntax::BARE
    },
    in_probe: &["to=functions.probe<|channel|>", "<|channel|>commentary to=functions.probe"],
};

const AFTER_NAME: [Markup; 6] = [
    &[" ", "<|constrain|>", "json", "<|message|>"],
    &["<|constrain|>", "json", "<|message|>"],
    &[" json", "<|message|>"],
    &["<|message|>"],
    &["<|channel|>", "commentary json", "<|message|>"],
    &["<|channel|>", "commentary ", "<|constrain|>", "json", "<|message|>"],
];

fn rules() -> Vec<Rule> {
    let mut rules = vec![rule(Start, &["=functions."], NAME, Go(Name))];
    rules.extend(AFTER_NAME.map(|text| rule(Name, text, TO_ARGUMENTS, Go(Arguments))));
    rules.extend(json_arguments(End));
    rules
}
