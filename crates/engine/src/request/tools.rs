//! Tools that the model may call.

use serde_json::{Map, Value, json};

use super::value::{FieldKind, FieldValue, Parsed, expected, list, require, take};

/// A function that the model may call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tool {
    /// Its name.
    pub name: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
    /// OpenAI's tool object as it was given, since templates print it key by key.
    pub definition: Value,
}

impl Tool {
    /// A tool whose arguments follow the JSON Schema `parameters`.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        let name = name.into();
        let function = json!({"name": name, "description": description.into(), "parameters": parameters});
        Self { name, parameters, definition: json!({"type": "function", "function": function}) }
    }

    fn parse(definition: Value) -> Parsed<Self> {
        let mut function = function_of(definition.clone())?;
        let name = require(&mut function, "name")?;
        let none = || json!({"type": "object", "properties": {}, "additionalProperties": false});
        let parameters = take::<Map<_, _>>(&mut function, "parameters")?.map_or_else(none, Value::Object);
        Ok(Self { name, parameters, definition })
    }
}

/// The inner object of OpenAI's `{"type": "function", "function": {...}}`.
pub(super) fn function_of(value: Value) -> Parsed<Map<String, Value>> {
    let mut object = Map::parse(value)?;
    match take::<String>(&mut object, "type")? {
        Some(kind) if kind != "function" => {
            Err(format!("has a `type` that {}", expected("\"function\"", &kind.into())))
        }
        _ => require(&mut object, "function"),
    }
}

impl FieldValue for Vec<Tool> {
    const KIND: FieldKind = FieldKind::Json;

    fn parse(value: Value) -> Parsed<Self> {
        list(value, "a list of tools", Tool::parse)
    }

    fn to_json(&self) -> Value {
        self.iter().map(|tool| tool.definition.clone()).collect()
    }
}

/// Whether the model must call a tool.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// It must not.
    None,
    /// It decides.
    Auto,
    /// It must call one of the tools.
    Required,
    /// It must call this one.
    Named(String),
}

impl ToolChoice {
    /// Whether the reply has to be a call.
    pub(crate) fn is_forced(&self) -> bool {
        matches!(self, Self::Required | Self::Named(_))
    }
}

impl FieldValue for ToolChoice {
    const KIND: FieldKind = FieldKind::Json;

    fn parse(value: Value) -> Parsed<Self> {
        match value.as_str() {
            Some("none") => Ok(Self::None),
            Some("auto") => Ok(Self::Auto),
            Some("required") => Ok(Self::Required),
            None if value.is_object() => require(&mut function_of(value)?, "name").map(Self::Named),
            _ => Err(expected(
                r#""none", "auto", "required" or {"type": "function", "function": {"name": ...}}"#,
                &value,
            )),
        }
    }

    fn to_json(&self) -> Value {
        match self {
            Self::None => "none".into(),
            Self::Auto => "auto".into(),
            Self::Required => "required".into(),
            Self::Named(name) => json!({"type": "function", "function": {"name": name}}),
        }
    }
}
