//! The fields' own small types.

pub use pellucid_sampler::{Order as SamplerOrder, Preset};
use serde_json::{Map, Value, json};

use super::value::{FieldKind, FieldValue, Parsed, expected, keywords, require, shown, take};

const PRESETS: [&str; 4] = ["extract", "code", "chat", "creative"];

keywords! {
    /// What to do when the output has fallen into a cycle.
    OnLoop {
        /// Go on, with a warning.
        Warn = "warn",
        /// End the choice.
        Stop = "stop",
    }
}

keywords! {
    /// What to do when the context is too small.
    ContextOverflow {
        /// Refuse a prompt that is too long, and end a reply that fills the context.
        Error = "error",
        /// Keep the system prompt, and drop the oldest of the rest.
        DropOldest = "drop_oldest",
    }
}

/// Whether the reply must be JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ResponseFormat {
    /// Any text.
    Text,
    /// Any JSON object.
    JsonObject,
    /// JSON that is valid under this JSON Schema.
    JsonSchema(Value),
}

impl ResponseFormat {
    /// A schema, or the JSON text of one.
    pub(super) fn from_schema(schema: Value) -> Parsed<Self> {
        let schema = match schema {
            Value::String(text) => serde_json::from_str(&text)
                .map_err(|error| format!("holds a schema that is not valid JSON: {error}"))?,
            other => other,
        };
        match schema {
            Value::Object(_) | Value::Bool(_) => Ok(Self::JsonSchema(schema)),
            other => Err(format!("must hold a JSON Schema, which is an object, but holds {}", shown(&other))),
        }
    }
}

impl FieldValue for ResponseFormat {
    fn parse(value: Value) -> Parsed<Self> {
        const SHAPE: &str = r#"{"type": "json_schema", "json_schema": {"schema": {...}}}"#;
        let mut format = Map::parse(if value.is_string() { json!({"type": value}) } else { value })?;
        let kind: String = require(&mut format, "type")?;
        // llama.cpp puts the schema beside the type.
        let beside = format.shift_remove("schema").filter(|schema| !schema.is_null());
        let wrapper: Option<Map<_, _>> = take(&mut format, "json_schema")?;
        let wrapped = wrapper.is_some();
        let within = wrapper.and_then(|mut wrapper| wrapper.shift_remove("schema"));
        if let Some((key, _)) = format.iter().find(|(_, value)| !value.is_null()) {
            // A schema under a misspelt key must not be dropped in silence.
            if !matches!(key.as_str(), "name" | "description" | "strict") {
                return Err(format!("has the unknown key {}\n  write {SHAPE}", shown(&key.as_str().into())));
            }
        }
        match (kind.as_str(), within.or(beside)) {
            ("json_schema" | "json_object", Some(schema)) => Self::from_schema(schema),
            ("json_object", None) if !wrapped => Ok(Self::JsonObject),
            ("text", None) if !wrapped => Ok(Self::Text),
            ("json_schema" | "json_object", None) => Err(format!("has no schema\n  write {SHAPE}")),
            ("text", _) => Err(format!("has a schema but the type \"text\"\n  write {SHAPE}")),
            _ => Err(format!(
                "has a `type` that {}",
                expected("text, json_object or json_schema", &kind.into())
            )),
        }
    }

    fn to_json(&self) -> Value {
        match self {
            Self::Text => json!({"type": "text"}),
            Self::JsonObject => json!({"type": "json_object"}),
            Self::JsonSchema(schema) => {
                json!({"type": "json_schema", "json_schema": {"name": "response", "schema": schema}})
            }
        }
    }
}

impl FieldValue for Preset {
    const KIND: FieldKind = FieldKind::Keyword(&PRESETS);

    fn parse(value: Value) -> Parsed<Self> {
        let preset = value.as_str().and_then(|name| name.parse().ok());
        preset.ok_or_else(|| expected(&format!("one of {}", PRESETS.join(", ")), &value))
    }

    fn to_json(&self) -> Value {
        self.name().into()
    }
}
