//! JSON as Python writes it and as editors save it.

use std::path::Path;

use serde_json::Value;

use crate::text::read_checkpoint_text;
use crate::{Error, Result};

pub(crate) fn read(path: &Path) -> Result<Value> {
    let text = read_checkpoint_text(path)?;
    serde_json::from_str(&text).or_else(|_| serde_json::from_str(&quote_non_finite(&text))).map_err(|cause| {
        Error::unusable(path, format!("is not valid JSON: {cause}"), "fix it, or download it again")
    })
}

/// Python writes `Infinity` and `NaN`, which JSON lacks. As strings they harm no other key, and a
/// reader that wants a number there can say what it found.
fn quote_non_finite(mut rest: &str) -> String {
    let mut quoted = String::with_capacity(rest.len());
    let (mut in_string, mut escaped) = (false, false);
    while let Some(next) = rest.chars().next() {
        let word = ["-Infinity", "Infinity", "NaN"].into_iter().find(|w| !in_string && rest.starts_with(w));
        if let Some(word) = word {
            quoted.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
            continue;
        }
        in_string ^= next == '"' && !escaped;
        escaped = next == '\\' && !escaped;
        quoted.push(next);
        rest = &rest[next.len_utf8()..];
    }
    quoted
}
