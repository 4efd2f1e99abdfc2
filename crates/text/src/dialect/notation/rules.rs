//! What a notation is described with, and the rules that several share.

use self::Mode::*;
use self::Then::*;

/// The JSON before a call's name, and between that and its arguments.
pub const NAME: &str = r#"{"name":""#;
pub const TO_ARGUMENTS: &str = r#"","arguments":"#;

/// JSON's words, and then Python's, which templates print.
pub const LITERALS: [(&str, &str); 6] = [
    ("true", "true"),
    ("false", "false"),
    ("null", "null"),
    ("True", "true"),
    ("False", "false"),
    ("None", "null"),
];

/// Where in a call the text stands. A mode means only what a notation's rules make of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Start,
    /// The start of a call that is not the first of its list.
    Later,
    Name,
    /// The call's id, which is passed over.
    Id,
    Arguments,
    Members,
    Key,
    Value,
    AfterValue,
    AfterMember,
    Items,
    AfterItem,
    /// A string in which nothing is escaped.
    Text,
    Number,
    /// Inside a list or an object that is written as JSON.
    Json,
    Quoted,
    SingleQuoted,
    AfterArguments,
    /// The call is over, and the next of its list follows.
    More,
    /// The call is over. This is the last mode.
    End,
}

impl Mode {
    /// The JSON for a byte that no rule takes, if it may stand here.
    pub(super) fn plain(self, byte: &u8) -> Option<&[u8]> {
        match self {
            Name | Key | Text | Json | Quoted | SingleQuoted => Some(std::slice::from_ref(byte)),
            Number if b"0123456789+-.eE".contains(byte) => Some(std::slice::from_ref(byte)),
            Id if byte.is_ascii_alphanumeric() => Some(&[]),
            _ => None,
        }
    }
}

/// The mode after a rule.
#[derive(Clone, Copy, Debug)]
pub enum Then {
    Go(Mode),
    /// The first, and the second once that is left.
    Enter(Mode, Mode),
    Leave,
}

/// In one mode, this text stands for this JSON.
#[derive(Debug)]
pub struct Rule {
    pub(super) mode: Mode,
    pub(super) text: Vec<String>,
    pub(super) json: String,
    pub(super) then: Then,
}

/// A rule with no text applies where nothing else does. Of two with the same JSON, the first is what we write.
pub fn rule(mode: Mode, text: &[&str], json: &str, then: Then) -> Rule {
    Rule { mode, text: text.iter().map(|&piece| piece.into()).collect(), json: json.into(), then }
}

/// In these modes, a character that JSON escapes stands for its escape.
pub fn escapes(modes: &[Mode]) -> impl Iterator<Item = Rule> {
    modes.iter().flat_map(|&mode| {
        ('\0'..' ').chain(['"', '\\']).map(move |character| {
            let text = character.to_string();
            let json = serde_json::Value::from(&*text).to_string();
            rule(mode, &[&text], &json[1..json.len() - 1], Go(mode))
        })
    })
}

/// `Json` and `Quoted`, which stand for themselves.
fn json_values() -> impl Iterator<Item = Rule> {
    let same = |mode, text, then| rule(mode, &[text], text, then);
    let rules = [
        same(Json, "{", Enter(Json, Json)),
        same(Json, "[", Enter(Json, Json)),
        same(Json, "}", Leave),
        same(Json, "]", Leave),
        same(Json, "\"", Enter(Quoted, Json)),
        same(Quoted, "\"", Leave),
    ];
    rules.into_iter().chain(json_escapes(Quoted))
}

fn json_escapes(mode: Mode) -> [Rule; 9] {
    [r#"\""#, r"\\", r"\/", r"\b", r"\f", r"\n", r"\r", r"\t", r"\u"]
        .map(|text| rule(mode, &[text], text, Go(mode)))
}

/// The same with Python's words and single quotes, and with line breaks left as they are in a string.
pub fn python_values() -> impl Iterator<Item = Rule> {
    let mut rules = vec![
        rule(Json, &["'"], "\"", Enter(SingleQuoted, Json)),
        rule(SingleQuoted, &["'"], "\"", Leave),
        rule(SingleQuoted, &["\""], "\\\"", Go(SingleQuoted)),
    ];
    rules.extend(LITERALS.map(|(text, json)| rule(Json, &[text], json, Go(Json))));
    rules.extend(json_escapes(SingleQuoted));
    rules.push(rule(SingleQuoted, &[r"\'"], "'", Go(SingleQuoted)));
    rules.extend([Quoted, SingleQuoted].map(|mode| rule(mode, &["\n"], r"\n", Go(mode))));
    json_values().chain(rules)
}

/// For a name that is followed by an object in JSON, and that by the mode `after`.
pub fn json_arguments(after: Mode) -> impl Iterator<Item = Rule> {
    let open = rule(Arguments, &["{"], "{", Enter(Json, after));
    [open].into_iter().chain(json_values()).chain(escapes(&[Name]))
}
