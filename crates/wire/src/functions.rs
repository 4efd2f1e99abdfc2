//! OpenAI's older way to offer tools, `functions` and `function_call`, read as `tools` and `tool_choice`.

use pellucid_engine::Result;
use serde_json::{Value, json};

use crate::object::Object;

/// Rewrites a chat's body, and says whether the caller expects the older form of answer.
pub(crate) fn modernize(body: &mut Object) -> Result<bool> {
    if let Some(Value::Array(messages)) = body.members.get_mut("messages") {
        modernize_history(messages);
    }
    if let Some(choice) = body.take::<Value>("function_call")? {
        body.set("tool_choice", "function_call", if choice.is_object() { wrapped(choice) } else { choice })?;
    }
    let Some(functions) = body.take::<Vec<Value>>("functions")?.filter(|list| !list.is_empty()) else {
        return Ok(false);
    };
    body.set("tools", "functions", functions.into_iter().map(wrapped).collect())?;
    // The older answer has room for one call.
    body.members.insert("parallel_tool_calls".to_owned(), false.into());
    Ok(true)
}

/// These calls had no ids, and each result answers the call before it.
fn modernize_history(messages: &mut [Value]) {
    let mut id = String::new();
    for (index, message) in messages.iter_mut().filter_map(Value::as_object_mut).enumerate() {
        let has_calls = message.get("tool_calls").and_then(Value::as_array).is_some_and(|it| !it.is_empty());
        if let Some(function) = message.shift_remove("function_call").filter(|it| !it.is_null() && !has_calls)
        {
            id = format!("call_{index}");
            message
                .insert("tool_calls".into(), json!([{"id": id, "type": "function", "function": function}]));
        }
        if message.get("role").is_some_and(|role| role == "function") {
            message.insert("role".into(), "tool".into());
            message.insert("tool_call_id".into(), id.as_str().into());
        }
    }
}

fn wrapped(function: Value) -> Value {
    json!({"type": "function", "function": function})
}
