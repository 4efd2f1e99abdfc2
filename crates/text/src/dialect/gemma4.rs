//! Gemma 4, whose keys are bare and sorted, and whose strings stand between two control tokens.
//!
//! ```text
//! <|channel>thought
//! …<channel|><|tool_call>call:weather{city:<|"|>Oslo<|"|>,days:2}<tool_call|>
//! ```

use super::notation::Mode::*;
use super::notation::Then::*;
use super::notation::{LITERALS, NAME, Rule, TO_ARGUMENTS, escapes, rule};
use super::{Body, CallSyntax, Dialect, ThinkingSyntax};

const QUOTE: &str = "<|\"|>";

pub(super) const DIALECT: Dialect = Dialect {
    name: "gemma4",
    thinking: ThinkingSyntax { open: &["<|channel>", "thought\n"], close: &["<channel|>"], open_answer: &[] },
    calls: CallSyntax {
        open: &["<|tool_call>"],
        body: Body::Notation { rules, sorts_keys: true },
        close: &["<tool_call|>"],
        next: Some(&["<|tool_call>"]),
        ends: &["<|tool_response>"],
        ..CallSyntax::BARE
    },
    in_probe: &["<|tool_call>call:probe{"],
};

fn rules() -> Vec<Rule> {
    let mut rules = vec![
        rule(Start, &["call:"], NAME, Go(Name)),
        rule(Name, &["{"], &format!("{TO_ARGUMENTS}{{"), Enter(Members, End)),
        rule(Members, &["}"], "}", Leave),
        rule(Members, &[], "\"", Go(Key)),
        rule(Key, &[":"], "\":", Enter(Value, AfterMember)),
        rule(AfterMember, &[","], ",\"", Go(Key)),
        rule(AfterMember, &["}"], "}", Leave),
        rule(Items, &["]"], "]", Leave),
        rule(Items, &[], "", Enter(Value, AfterItem)),
        rule(AfterItem, &[","], ",", Enter(Value, AfterItem)),
        rule(AfterItem, &["]"], "]", Leave),
        rule(Value, &[QUOTE], "\"", Go(Text)),
        rule(Value, &["{"], "{", Go(Members)),
        rule(Value, &["["], "[", Go(Items)),
        rule(Value, &[], "", Go(Number)),
        rule(Number, &[], "", Leave),
        rule(Text, &[QUOTE], "\"", Leave),
    ];
    rules.extend(LITERALS.map(|(text, json)| rule(Value, &[text], json, Leave)));
    rules.extend(escapes(&[Name, Key, Text]));
    rules
}
