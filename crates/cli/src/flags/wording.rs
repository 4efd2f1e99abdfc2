//! The engine's messages name JSON fields; here they come to name the flags that the user typed.

use std::sync::LazyLock;

use pellucid_engine::Field;
use regex::{Captures, Regex};

/// Options of the engine and of single commands, which errors name as they do fields.
const OPTIONS: [&str; 19] = [
    "template",
    "expected",
    "ban_file",
    "model",
    "threads",
    "prefill_chunk",
    "kv_memory",
    "max_queue",
    "speculate",
    "quantize",
    "isa",
    "batch",
    "repeat",
    "logits",
    "corpus",
    "token",
    "layer",
    "head",
    "top",
];

/// `top_p` becomes `top-p`.
pub fn flag_name(field: &str) -> &'static str {
    // Clap keeps names for the program's life, and these are few.
    field.replace('_', "-").leak()
}

/// Rewrites the names of fields as flags. `param` is the one that the message is about.
///
/// A name that is also a word, such as `stop`, counts only in backticks or as the message's subject.
pub fn as_flags(message: &str, param: Option<&str>) -> String {
    // The first branch passes over quoted values, which are the user's own text.
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\\n]|\\.)*"|`(?<ticked>[^`\n]*)`|(?<bare>[\w/.\\-]*\w)"#).expect("it is valid")
    });
    let rewritten = NAME.replace_all(message, |found: &Captures<'_>| {
        let subject = |name: &regex::Match<'_>| name.start() == 0 && param == Some(name.as_str());
        let bare = found.name("bare").filter(|name| name.as_str().contains('_') || subject(name));
        match found.name("ticked").or(bare).map(|name| name.as_str()) {
            Some(name) if Field::named(name).is_some() || OPTIONS.contains(&name) => {
                format!("--{}", name.replace('_', "-"))
            }
            _ => found[0].to_owned(),
        }
    });
    rewritten.into_owned()
}

#[cfg(test)]
mod tests {
    use super::as_flags;

    #[test]
    fn fields_become_flags() {
        let message = "`min_tokens` is 9, but `n` and top_k are low.";
        assert_eq!(as_flags(message, None), "--min-tokens is 9, but --n and --top-k are low.");
        assert_eq!(as_flags("threads is 0", Some("threads")), "--threads is 0");
    }

    #[test]
    fn words_paths_and_quoted_values_stay() {
        let message = r#"the context of runs/top_p and top_k.json is "top_p \" min_p", so stop"#;
        assert_eq!(as_flags(message, Some("context")), message);
    }
}
