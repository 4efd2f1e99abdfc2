//! Tools that the model may call.

use serde_json::{Map, Value, json};

use super::Settings;
use super::value::{FieldValue, Parsed, expected, list, require, take};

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
    /// Only these of the tools may be called. The others stay in the prompt, so its cached start is kept.
    Allowed {
        /// The tools' names.
        names: Vec<String>,
        /// Whether one of them must be called.
        required: bool,
    },
}

impl ToolChoice {
    /// Whether the reply has to be a call.
    pub(crate) fn is_forced(&self) -> bool {
        matches!(self, Self::Required | Self::Named(_) | Self::Allowed { required: true, .. })
    }

    /// Whether the model decides.
    pub(crate) fn is_optional(&self) -> bool {
        *self != Self::None && !self.is_forced()
    }

    /// The tools that it names.
    pub(crate) fn names(&self) -> Option<&[String]> {
        match self {
            Self::None => Some(&[]),
            Self::Named(name) => Some(std::slice::from_ref(name)),
            Self::Allowed { names, .. } => Some(names),
            Self::Auto | Self::Required => None,
        }
    }

    fn parse_allowed(mut allowed: Map<String, Value>) -> Parsed<Self> {
        let required = take::<Self>(&mut allowed, "mode")?.is_some_and(|mode| mode.is_forced());
        let name = |tool| require(&mut function_of(tool)?, "name");
        let tools = allowed.shift_remove("tools").unwrap_or_default();
        Ok(Self::Allowed { names: list(tools, "a list of tools", name)?, required })
    }
}

impl Settings {
    /// The tools that the reply may call.
    pub(crate) fn offered_tools(&self) -> impl Iterator<Item = &Tool> {
        self.tools
            .iter()
            .filter(|tool| self.tool_choice.names().is_none_or(|names| names.contains(&tool.name)))
    }
}

impl FieldValue for ToolChoice {
    fn parse(value: Value) -> Parsed<Self> {
        match value.as_str() {
            Some("none") => Ok(Self::None),
            Some("auto") => Ok(Self::Auto),
            Some("required" | "any") => Ok(Self::Required),
            None if value["type"] == "allowed_tools" => {
                Self::parse_allowed(require(&mut Map::parse(value)?, "allowed_tools")?)
            }
            None if value.is_object() => require(&mut function_of(value)?, "name").map(Self::Named),
            _ => Err(expected(
                r#""none", "auto", "required" or {"type": "function", "function": {"name": ...}}"#,
                &value,
            )),
        }
    }

    fn to_json(&self) -> Value {
        let named = |name: &String| json!({"type": "function", "function": {"name": name}});
        match self {
            Self::None => "none".into(),
            Self::Auto => "auto".into(),
            Self::Required => "required".into(),
            Self::Named(name) => named(name),
            Self::Allowed { names, required } => {
                let mode = if *required { Self::Required } else { Self::Auto };
                let allowed =
                    json!({"mode": mode.to_json(), "tools": Value::from_iter(names.iter().map(named))});
                json!({"type": "allowed_tools", "allowed_tools": allowed})
            }
        }
    }
}
