//! LFM2, whose calls are a list in Python: `<|tool_call_start|>[weather(city="Oslo", days=2)]<|tool_call_end|>`.

use super::notation::Mode::*;
use super::notation::Then::*;
use super::notation::{LITERALS, NAME, Rule, TO_ARGUMENTS, escapes, python_values, rule};
use super::{Body, CallSyntax, Dialect, ThinkingSyntax};

pub(super) const DIALECT: Dialect = Dialect {
    name: "lfm2",
    thinking: ThinkingSyntax::THINK,
    calls: CallSyntax {
        open: &["<|tool_call_start|>"],
        body: Body::Notation { rules, sorts_keys: false },
        next: Some(&[]),
        ends: &["<|tool_call_end|>"],
        ..CallSyntax::BARE
    },
    // The earlier templates leave calls out, and only list the tools.
    in_probe: &["<|tool_call_start|>[probe(", "List of tools: [{", "<|tool_list_start|>[{"],
};

fn rules() -> Vec<Rule> {
    let mut rules = vec![
        rule(Start, &["["], NAME, Go(Name)),
        rule(Later, &[" "], NAME, Go(Name)),
        rule(Name, &["("], &format!("{TO_ARGUMENTS}{{"), Go(Members)),
        rule(Members, &[")"], "}", Go(AfterArguments)),
        rule(Members, &[], "\"", Go(Key)),
        rule(Key, &["="], "\":", Enter(Value, AfterMember)),
        rule(AfterMember, &[", "], ",\"", Go(Key)),
        rule(AfterMember, &[","], ",\"", Go(Key)),
        rule(AfterMember, &[")"], "}", Go(AfterArguments)),
        rule(AfterArguments, &["]"], "", Go(End)),
        rule(AfterArguments, &[","], "", Go(More)),
        rule(Value, &["\""], "\"", Go(Quoted)),
        rule(Value, &["'"], "\"", Go(SingleQuoted)),
        rule(Value, &["{"], "{", Go(Json)),
        rule(Value, &["["], "[", Go(Json)),
        rule(Value, &[], "", Go(Number)),
        rule(Number, &[], "", Leave),
    ];
    rules.extend(LITERALS.into_iter().rev().map(|(text, json)| rule(Value, &[text], json, Leave)));
    rules.extend(escapes(&[Name, Key]).chain(python_values()));
    rules
}
