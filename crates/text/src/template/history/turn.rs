//! One message of a history, as it is being fitted.

use std::ops::Range;

use serde_json::{Value, json};

/// Text in which some parts are our own markup, and so may hold control tokens. The rest is the user's.
#[derive(Clone, Debug, Default)]
pub(super) struct Content {
    pub text: String,
    pub markup: Vec<Range<usize>>,
}

impl Content {
    pub fn push_markup(&mut self, markup: &str) {
        self.markup.push(self.text.len()..self.text.len() + markup.len());
        self.text += markup;
    }

    /// Adds `other`, after `separator` if both have text.
    pub fn join(mut self, separator: &str, other: Self) -> Self {
        if !self.text.is_empty() && !other.text.is_empty() {
            self.text += separator;
        }
        let offset = self.text.len();
        self.markup.extend(other.markup.iter().map(|range| offset + range.start..offset + range.end));
        self.text += &other.text;
        self
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }
}

impl<T: Into<String>> From<T> for Content {
    fn from(text: T) -> Self {
        Self { text: text.into(), markup: Vec::new() }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Turn {
    /// OpenAI's message. Its `content` and `tool_calls` only keep their places.
    pub fields: Value,
    pub content: Content,
    pub calls: Vec<Value>,
}

impl Turn {
    pub fn new(role: &str, content: impl Into<Content>) -> Self {
        Self { fields: json!({"role": role}), content: content.into(), calls: Vec::new() }
    }

    pub fn from_json(message: &Value) -> Self {
        Self {
            fields: message.clone(),
            content: message["content"].as_str().unwrap_or_default().into(),
            calls: message["tool_calls"].as_array().cloned().unwrap_or_default(),
        }
    }

    /// With `null_content`, a turn that only calls has a null for its content, as OpenAI writes it.
    pub fn to_json(&self, null_content: bool) -> Value {
        let mut message = self.fields.clone();
        let is_null = null_content && !self.calls.is_empty() && self.content.text.is_empty();
        message["content"] = if is_null { Value::Null } else { self.content.text.as_str().into() };
        message["tool_calls"] = self.calls.clone().into();
        message
    }

    pub fn is(&self, role: &str) -> bool {
        self.fields["role"] == role
    }

    /// Whether it is the user's, or the assistant's without a call. Templates that demand alternation count these.
    pub fn is_speech(&self) -> bool {
        self.is("user") || (self.is("assistant") && self.calls.is_empty())
    }

    pub fn append(&mut self, content: Content) {
        self.content = std::mem::take(&mut self.content).join("\n\n", content);
    }

    pub fn prepend(&mut self, content: Content) {
        self.content = content.join("\n\n", std::mem::take(&mut self.content));
    }
}

/// A call's arguments, if they are a whole JSON object.
pub(super) fn arguments(call: &Value) -> Option<Value> {
    serde_json::from_str(arguments_text(call)).ok().filter(Value::is_object)
}

pub(super) fn arguments_text(call: &Value) -> &str {
    call["function"]["arguments"].as_str().unwrap_or("{}")
}
