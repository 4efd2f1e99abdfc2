//! What differs between two runs.

use pellucid_problem::excerpt;
use serde::Serialize;
use serde_json::{Value, json};

use crate::Run;

/// One thing that is not the same on two sides.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// What it is.
    pub what: String,
    /// Its value in the stored, or first, run.
    pub before: Value,
    /// Its value in the new, or second, run.
    pub after: Value,
}

impl Change {
    pub(crate) fn of(what: impl Into<String>, before: impl Serialize, after: impl Serialize) -> Option<Self> {
        let (before, after) = (json!(before), json!(after));
        (before != after).then(|| Self { what: what.into(), before, after })
    }
}

impl Run {
    /// What was different about how another run was made.
    pub fn changes_to(&self, other: &Self) -> Vec<Change> {
        let (ours, theirs) = (&self.reply.settings, &other.reply.settings);
        let names = ours.keys().chain(theirs.keys().filter(|name| !ours.contains_key(*name)));
        let settings = names.map(|name| Change::of(name, ours.get(name), theirs.get(name)));
        let texts = [self, other].map(|run| run.prompt().chars().collect::<Vec<_>>());
        let from_difference = |text: &[char]| {
            excerpt(&String::from_iter(&text[first_difference(&texts[0], &texts[1]).unwrap_or(0)..]), 200)
        };
        let prompt = first_difference(&self.prompt_ids, &other.prompt_ids).map(|at| Change {
            what: format!("prompt, from token {}", at + 1),
            before: from_difference(&texts[0]).into(),
            after: from_difference(&texts[1]).into(),
        });
        let model = [
            Change::of("model", &self.model.name, &other.model.name),
            Change::of("quantize", &self.model.quantize, &other.model.quantize),
            Change::of("kv", &self.model.kv, &other.model.kv),
            Change::of("fingerprint", &self.reply.fingerprint, &other.reply.fingerprint),
        ];
        model.into_iter().chain([prompt]).chain(settings).flatten().collect()
    }

    /// The values that differ, by JSON Pointer, if both runs' choices are JSON objects or lists.
    pub fn field_changes_to(&self, other: &Self, choice: usize) -> Option<Vec<Change>> {
        let document = |run: &Self| {
            let value: Value = serde_json::from_str(&run.reply.choices.get(choice)?.text).ok()?;
            (value.is_object() || value.is_array()).then_some(value)
        };
        let mut changes = Vec::new();
        compare(String::new(), Some(&document(self)?), Some(&document(other)?), &mut changes);
        Some(changes)
    }
}

/// The first index at which two lists differ, or at which one ends.
pub fn first_difference<T: PartialEq>(a: &[T], b: &[T]) -> Option<usize> {
    (0..a.len().max(b.len())).find(|&index| a.get(index) != b.get(index))
}

/// A value that one side lacks shows there as null.
fn compare(pointer: String, before: Option<&Value>, after: Option<&Value>, changes: &mut Vec<Change>) {
    match (before, after) {
        (Some(Value::Object(ours)), Some(Value::Object(theirs))) => {
            for name in ours.keys().chain(theirs.keys().filter(|name| !ours.contains_key(*name))) {
                let inner = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
                compare(inner, ours.get(name), theirs.get(name), changes);
            }
        }
        (Some(Value::Array(ours)), Some(Value::Array(theirs))) => {
            for index in 0..ours.len().max(theirs.len()) {
                compare(format!("{pointer}/{index}"), ours.get(index), theirs.get(index), changes);
            }
        }
        _ if before == after => {}
        _ => changes.push(Change { what: pointer, before: json!(before), after: json!(after) }),
    }
}
