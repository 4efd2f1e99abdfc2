//! The turns of a conversation, in OpenAI's form.

use serde_json::{Map, Value, json};

use super::tools::function_of;
use super::value::{
    FieldKind, FieldValue, Parsed, expected, keywords, list, require, shown, take, take_with,
};
use crate::reply::{Choice, ToolCall};

keywords! {
    /// Who speaks. OpenAI's `developer` is read as `system`.
    Role {
        /// Instructions for the model.
        System = "system",
        /// The user.
        User = "user",
        /// The model.
        Assistant = "assistant",
        /// The result of a tool call.
        Tool = "tool",
    }
}

/// One turn of a conversation. Its text is always text, never a control token.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks.
    pub role: Role,
    /// What is said. Empty in a turn that only calls tools.
    pub content: String,
    /// The speaker's or the tool's name.
    pub name: Option<String>,
    /// What the assistant thought first.
    pub reasoning: Option<String>,
    /// The calls that the assistant made.
    pub tool_calls: Vec<ToolCall>,
    /// The call that a tool's turn answers.
    pub tool_call_id: Option<String>,
    /// In the assistant's last message: whether the reply goes on from it, as under `continue_final_message`.
    pub prefix: bool,
}

impl Message {
    fn new(role: Role, content: String) -> Self {
        Self {
            role,
            content,
            name: None,
            reasoning: None,
            tool_calls: Vec::new(),
            tool_call_id: None,
            prefix: false,
        }
    }

    /// Instructions for the model.
    pub fn system(content: impl Into<String>) -> Self {
        Self::new(Role::System, content.into())
    }

    /// A turn of the user.
    pub fn user(content: impl Into<String>) -> Self {
        Self::new(Role::User, content.into())
    }

    /// An earlier turn of the model.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self::new(Role::Assistant, content.into())
    }

    /// The result of the call with this id.
    pub fn tool(call_id: impl Into<String>, content: impl Into<String>) -> Self {
        Self { tool_call_id: Some(call_id.into()), ..Self::new(Role::Tool, content.into()) }
    }

    /// The message as OpenAI writes it, with each call's arguments as JSON text.
    pub fn to_json(&self) -> Value {
        let mut message = json!({"role": self.role.as_str(), "content": self.content});
        let optional = [
            ("name", &self.name),
            ("reasoning_content", &self.reasoning),
            ("tool_call_id", &self.tool_call_id),
        ];
        for (key, text) in optional {
            if let Some(text) = text {
                message[key] = text.to_json();
            }
        }
        if self.prefix {
            message["prefix"] = true.into();
        }
        if !self.tool_calls.is_empty() {
            let call = |call: &ToolCall| {
                let function = json!({"name": call.name, "arguments": call.arguments});
                json!({"id": call.id, "type": "function", "function": function})
            };
            message["tool_calls"] = self.tool_calls.iter().map(call).collect();
        }
        message
    }

    pub(super) fn parse(value: Value) -> Parsed<Self> {
        let mut object = Map::parse(value)?;
        if object.get("role").is_some_and(|role| role == "developer") {
            object["role"] = Role::System.to_json();
        }
        let role = require(&mut object, "role")?;
        if let Some(result) = object.get_mut("content").filter(|it| role == Role::Tool && is_data(it)) {
            *result = result.to_string().into();
        }
        let reasoning = take(&mut object, "reasoning_content")?;
        let content = match take_with(&mut object, "content", text_of_content)? {
            Some(text) => text,
            None if matches!(role, Role::Assistant | Role::Tool) => String::new(),
            None => return Err("has no `content`".to_owned()),
        };
        Ok(Self {
            name: take(&mut object, "name")?,
            reasoning: reasoning.or_else(|| object.get("reasoning")?.as_str().map(str::to_owned)),
            prefix: take(&mut object, "prefix")?.unwrap_or_default(),
            tool_calls: take_with(&mut object, "tool_calls", tool_calls)?.unwrap_or_default(),
            tool_call_id: take(&mut object, "tool_call_id")?,
            ..Self::new(role, content)
        })
    }
}

/// The assistant's turn that carries a conversation on from this choice.
impl From<&Choice> for Message {
    fn from(choice: &Choice) -> Self {
        let (reasoning, tool_calls) = (choice.reasoning.clone(), choice.tool_calls.clone());
        Self { reasoning, tool_calls, ..Self::assistant(&choice.text) }
    }
}

/// Whether a tool's result is a JSON value of its own, and not text or a list of parts.
fn is_data(content: &Value) -> bool {
    const PARTS: [&str; 9] = [
        "text",
        "input_text",
        "output_text",
        "refusal",
        "image",
        "image_url",
        "input_image",
        "input_audio",
        "file",
    ];
    let is_part = |item: &Value| item.is_string() || PARTS.iter().any(|&kind| item["type"] == kind);
    match content {
        Value::String(_) | Value::Null => false,
        Value::Array(items) => !items.iter().all(is_part),
        _ => true,
    }
}

/// A string, or a list of text parts, which are joined by line breaks as vLLM joins them.
fn text_of_content(content: Value) -> Parsed<String> {
    match content {
        Value::String(text) => Ok(text),
        other => Ok(list(other, "a string or a list of parts", text_of_part)?.join("\n")),
    }
}

fn text_of_part(part: Value) -> Parsed<String> {
    if let Value::String(text) = part {
        return Ok(text);
    }
    let mut part = Map::parse(part)?;
    match require::<String>(&mut part, "type")?.as_str() {
        "text" | "input_text" | "output_text" => require(&mut part, "text"),
        "refusal" => require(&mut part, "refusal"),
        other => Err(format!("has the type {}, but this model reads only text", shown(&other.into()))),
    }
}

fn tool_calls(calls: Value) -> Parsed<Vec<ToolCall>> {
    list(calls, "a list of calls", tool_call)
}

fn tool_call(call: Value) -> Parsed<ToolCall> {
    let id = call.get("id").and_then(Value::as_str).unwrap_or_default().to_owned();
    let mut function = function_of(call)?;
    let arguments = match function.shift_remove("arguments").unwrap_or_default() {
        Value::String(text) if !text.trim().is_empty() => text,
        Value::String(_) | Value::Null => "{}".to_owned(),
        object @ Value::Object(_) => object.to_string(),
        other => return Err(format!("has `arguments` that {}", expected("JSON text", &other))),
    };
    Ok(ToolCall { id, name: require(&mut function, "name")?, arguments })
}
