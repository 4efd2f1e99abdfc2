//! The assistant's message, whole or as a piece of a stream.

use pellucid_engine::{Choice, Delta};
use serde::Serialize;
use utoipa::ToSchema;

const ASSISTANT: &str = "assistant";
const FUNCTION: &str = "function";

#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct Message {
    role: &'static str,
    /// Null when the message is only tool calls.
    content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall>,
    /// In place of `tool_calls`, when the request had `functions`.
    #[serde(skip_serializing_if = "Option::is_none")]
    function_call: Option<Function>,
}

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub(crate) struct MessageDelta {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall>,
    /// In place of `tool_calls`, when the request had `functions`.
    #[serde(skip_serializing_if = "Option::is_none")]
    function_call: Option<Function>,
}

/// In a stream every piece of a call has its `index`, and only the first its `id`, `type` and `name`.
#[derive(Clone, Debug, Serialize, ToSchema)]
struct ToolCall {
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<&'static str>,
    function: Function,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
struct Function {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    arguments: String,
}

impl Message {
    pub fn new(choice: &Choice) -> Self {
        let call = |call: &pellucid_engine::ToolCall| ToolCall {
            index: None,
            id: Some(call.id.clone()),
            r#type: Some(FUNCTION),
            function: Function { name: Some(call.name.clone()), arguments: call.arguments.clone() },
        };
        Self {
            role: ASSISTANT,
            content: (!choice.text.is_empty() || choice.tool_calls.is_empty()).then(|| choice.text.clone()),
            reasoning_content: choice.reasoning.clone(),
            tool_calls: choice.tool_calls.iter().map(call).collect(),
            function_call: None,
        }
    }

    pub fn with_function_call(mut self) -> Self {
        self.function_call = self.tool_calls.pop().map(|call| call.function);
        self
    }
}

impl MessageDelta {
    pub fn opening() -> Self {
        Self { role: Some(ASSISTANT), content: Some(String::new()), ..Self::default() }
    }

    pub fn new(delta: &Delta) -> Self {
        let some = |text: &String| (!text.is_empty()).then(|| text.clone());
        let piece = |piece: &pellucid_engine::ToolCallDelta| ToolCall {
            index: Some(piece.index),
            id: piece.id.clone(),
            r#type: piece.id.as_ref().map(|_| FUNCTION),
            function: Function { name: piece.name.clone(), arguments: piece.arguments.clone() },
        };
        let mut tool_calls: Vec<ToolCall> = delta.tool_calls.iter().map(piece).collect();
        // OpenAI's SDK takes the items of a call's first chunk for separate calls, whatever their index.
        tool_calls.dedup_by(|later, earlier| {
            let same_call = later.index == earlier.index;
            if same_call {
                earlier.function.arguments.push_str(&later.function.arguments);
            }
            same_call
        });
        Self {
            role: None,
            content: some(&delta.text),
            reasoning_content: some(&delta.reasoning),
            tool_calls,
            function_call: None,
        }
    }

    pub fn with_function_call(mut self) -> Self {
        self.function_call = self.tool_calls.pop().map(|call| call.function);
        self
    }
}

/// A finish reason as the caller of `functions` knows it.
pub(crate) fn older_finish_reason(reason: &'static str) -> &'static str {
    if reason == "tool_calls" { "function_call" } else { reason }
}
