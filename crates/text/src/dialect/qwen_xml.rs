//! The XML of Qwen3-Coder, Qwen3.5 and Nemotron.
//!
//! ```text
//! <tool_call>
//! <function=weather>
//! <parameter=city>
//! Oslo
//! </parameter>
//! </function>
//! </tool_call>
//! ```
//!
//! A string has no quotes, so the schema decides what a value is. Where it allows a string and something else,
//! a list, an object, `true`, `false` or `null` is read as that, and all else, a number too, as a string.

use super::notation::Mode::*;
use super::notation::Then::*;
use super::notation::{LITERALS, NAME, Rule, TO_ARGUMENTS, escapes, python_values, rule};
use super::{Body, CallSyntax, Dialect, ThinkingSyntax};

const END_OF_VALUE: &str = "\n</parameter>";

pub(super) const DIALECT: Dialect = Dialect {
    name: "qwen_xml",
    thinking: ThinkingSyntax::THINK,
    calls: CallSyntax {
        open: &["<tool_call>"],
        body: Body::Notation { rules, sorts_keys: false },
        close: &["</tool_call>"],
        next: Some(&["\n", "<tool_call>"]),
        ..CallSyntax::BARE
    },
    in_probe: &["<tool_call>\n<function=probe>\n<parameter="],
};

fn rules() -> Vec<Rule> {
    let mut rules = vec![
        rule(Start, &["\n<function="], NAME, Go(Name)),
        rule(Name, &[">"], &format!("{TO_ARGUMENTS}{{"), Go(Members)),
        rule(Members, &["\n<parameter="], "\"", Go(Key)),
        rule(Members, &["\n</function>\n"], "}", Go(End)),
        rule(AfterMember, &["\n<parameter="], ",\"", Go(Key)),
        rule(AfterMember, &["\n</function>\n"], "}", Go(End)),
        rule(Key, &[">\n"], "\":", Go(Value)),
        rule(Value, &["{"], "{", Enter(Json, AfterValue)),
        rule(Value, &["["], "[", Enter(Json, AfterValue)),
        rule(Value, &[], "\"", Go(Text)),
        rule(Number, &[], "", Leave),
        rule(Text, &[END_OF_VALUE], "\"", Go(AfterMember)),
        rule(AfterValue, &[END_OF_VALUE], "", Go(AfterMember)),
    ];
    for digit in "0123456789-".chars().map(String::from) {
        rules.push(rule(Value, &[&digit], &format!("\"{digit}"), Go(Text)));
        rules.push(rule(Value, &[&digit], &digit, Enter(Number, AfterValue)));
    }
    rules.extend(LITERALS.map(|(text, json)| rule(Value, &[text, END_OF_VALUE], json, Go(AfterMember))));
    rules.extend(escapes(&[Name, Key, Text]).chain(python_values()));
    rules
}
