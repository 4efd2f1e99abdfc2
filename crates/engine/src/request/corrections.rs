//! Behaviours that a release has corrected, and the fields that bring the old ones back.
//!
//! Settings that were stored before a correction lack its field, and that means the old behaviour. So old runs
//! replay, and a request is answered from an old run only if the correction makes no difference to it.

use serde_json::{Map, Value};

use super::{EditFields, Request, ResponseFormat, Settings};
use crate::error::Result;

struct Correction {
    /// A switch that is off by default, and gives the old behaviour when it is on.
    field: &'static str,
    /// Whether the switch could change the reply.
    matters: fn(&Settings) -> bool,
}

const CORRECTIONS: [Correction; 4] = [
    Correction {
        field: "extra_keys",
        matters: |settings| {
            any_schema(settings, |it| it.get("properties").is_some() && it["additionalProperties"].is_null())
        },
    },
    Correction {
        field: "no_small_negatives",
        matters: |settings| {
            any_schema(settings, |it| {
                [&it["minimum"], &it["exclusiveMinimum"]]
                    .iter()
                    .any(|bound| bound.as_f64().is_some_and(|at| at < 0.0))
            })
        },
    },
    Correction { field: "no_run_on_tokens", matters: |settings| !settings.tools.is_empty() },
    Correction {
        field: "ban_ascii_words",
        matters: |settings| {
            let has_boundary =
                |regex: &String| [r"\b", r"\B", r"\<", r"\>"].iter().any(|look| regex.contains(look));
            settings.ban_regex.iter().any(has_boundary)
        },
    },
];

impl Request {
    /// Reads the settings of a reply that was kept, so that it comes out the same though a later release has
    /// corrected something.
    ///
    /// # Errors
    /// As for [`from_json`](Self::from_json).
    pub fn with_stored_settings(self, mut settings: Map<String, Value>) -> Result<Self> {
        for Correction { field, .. } in CORRECTIONS {
            settings.entry(field).or_insert(true.into());
        }
        // The engine may have an adapter or vectors of its own for requests that name none.
        for (field, off) in EditFields::all_off() {
            settings.entry(field).or_insert(off);
        }
        self.with_json(settings.into())
    }
}

impl Settings {
    /// The fields that set this request apart from others. One that a later release adds must not change that
    /// for the requests to which it makes no difference.
    pub(crate) fn distinctive_fields(&self) -> Map<String, Value> {
        let (mut fields, mut usual) = (self.to_json(), Self::defaults().to_json());
        for Correction { field, matters } in CORRECTIONS {
            usual.insert(field.into(), true.into());
            if !matters(self) {
                fields.shift_remove(field);
            }
        }
        usual.extend(EditFields::all_off().map(|(field, off)| (field.to_owned(), off)));
        fields.retain(|name, value| usual.get(name) != Some(value));
        fields
    }
}

/// Whether `test` holds for some part of the reply's schema, or of a tool's.
fn any_schema(settings: &Settings, test: fn(&Value) -> bool) -> bool {
    matches!(&settings.response_format, ResponseFormat::JsonSchema(schema) if any_part(schema, test))
        || settings.tools.iter().any(|tool| any_part(&tool.parameters, test))
}

fn any_part(schema: &Value, test: fn(&Value) -> bool) -> bool {
    match schema {
        Value::Array(parts) => parts.iter().any(|part| any_part(part, test)),
        Value::Object(keywords) => test(schema) || keywords.values().any(|part| any_part(part, test)),
        _ => false,
    }
}
