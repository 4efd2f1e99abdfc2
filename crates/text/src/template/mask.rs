//! Masks a user's text, so that it can be recognised in what a template makes of it.
//!
//! Each character but whitespace becomes a stand-in: a hieroglyph, because those are printable, have
//! no case and spell no control token. The text keeps its length, and trims as it did.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

const FIRST_STAND_IN: u32 = 0x13000;
const ASCII: u32 = 128;
/// The other characters of one UTF-16 unit share this many stand-ins, and so do those of two.
const SHARED: u32 = 467;

/// Templates build turn markers from these, as in `'<|' + role + '|>'`.
const ROLES: [&str; 6] = ["system", "developer", "user", "assistant", "tool", "ipython"];

const LITERAL: &str = r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*""#;

/// A comment, a statement or an expression.
pub(super) static TAG: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r#"(?s)\{{#.*?#\}}|\{{[{{%](?:{LITERAL}|[^'"])*?[%}}]\}}"#)));

/// A string literal, with the method or the `in` that searches for it, if there is one.
static SEARCH: LazyLock<Regex> = LazyLock::new(|| {
    let methods = "r?split|startswith|endswith|replace|[lr]?strip|trim|r?find|count";
    pattern(&format!(r"(?s)((?:{methods})\(\s*)?({LITERAL})(\s*(?:not\s+)?in\b)?"))
});

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns above are valid")
}

pub(super) fn stand_in(character: char) -> char {
    let offset = match u32::from(character) {
        _ if character.is_whitespace() => return character,
        code @ ..ASCII => code,
        code @ ..=0xffff => ASCII + code % SHARED,
        code => ASCII + SHARED + code % SHARED,
    };
    char::from_u32(FIRST_STAND_IN + offset).unwrap_or(character)
}

/// If `character` is a stand-in, a character that JSON escapes like the one that it stands for.
pub(super) fn likeness(character: char) -> Option<char> {
    match u32::from(character).checked_sub(FIRST_STAND_IN)? {
        code @ ..ASCII => char::from_u32(code),
        offset if offset < ASCII + SHARED => Some('é'),
        offset => (offset < ASCII + 2 * SHARED).then_some('🦀'),
    }
}

/// `source` with the strings that it searches for masked too, so that it finds them in masked text.
pub(super) fn source(source: &str) -> String {
    let mask_search = |found: &Captures| {
        let part = |index| found.get(index).map_or("", |part| part.as_str());
        let (method, (quote, inner), test) = (part(1), unquote(part(2)), part(3));
        // In `'tool_calls' in message` the string is a key, and those are not masked.
        if method.is_empty() && (test.is_empty() || is_word(inner)) {
            return found[0].to_owned();
        }
        let mut escaped = false;
        let masked = inner.chars().map(|character| {
            let in_escape = std::mem::replace(&mut escaped, false);
            escaped = !in_escape && character == '\\';
            if in_escape || escaped { character } else { stand_in(character) }
        });
        format!("{method}{quote}{}{quote}{test}", masked.collect::<String>())
    };
    TAG.replace_all(source, |tag: &Captures| SEARCH.replace_all(&tag[0], mask_search).into_owned())
        .into_owned()
}

fn unquote(literal: &str) -> (&str, &str) {
    (&literal[..1], &literal[1..literal.len() - 1])
}

fn is_word(text: &str) -> bool {
    text.chars().all(is_word_character)
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The words that steer a template. They stay unmasked, as the template has to recognise them.
#[derive(Debug)]
pub(super) struct Keywords {
    /// Every word in its code, which may be a key that it looks up.
    keys: HashSet<String>,
    /// The words that it quotes, which may be values that it compares.
    values: HashSet<String>,
}

impl Keywords {
    pub fn of(source: &str) -> Self {
        let tags = || TAG.find_iter(source).map(|tag| tag.as_str());
        let keys = tags().flat_map(|tag| tag.split(|character| !is_word_character(character)));
        let literals = tags().flat_map(|tag| SEARCH.captures_iter(tag)).filter_map(|found| found.get(2));
        let values = literals.map(|literal| unquote(literal.as_str()).1).filter(|inner| is_word(inner));
        Self { keys: keys.map(Into::into).collect(), values: values.chain(ROLES).map(Into::into).collect() }
    }

    /// Whether the template may compare `text` with a word of its own, or calculate with it.
    fn steers(&self, text: &str) -> bool {
        self.values.contains(text) || text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-'))
    }

    /// A copy of `value`, the field called `key`, with `rewrite` applied to all its other strings.
    pub fn rewrite(&self, key: &str, value: &Value, rewrite: &mut impl FnMut(&str) -> String) -> Value {
        match value {
            Value::String(text) if key == "content" || !self.steers(text) => rewrite(text).into(),
            Value::Array(items) => items.iter().map(|item| self.rewrite(key, item, rewrite)).collect(),
            Value::Object(fields) => {
                let field = |(key, value): (&String, _)| {
                    let value = self.rewrite(key, value, rewrite);
                    (if self.keys.contains(key) { key.clone() } else { rewrite(key) }, value)
                };
                fields.iter().map(field).collect()
            }
            _ => value.clone(),
        }
    }
}
