//! The schema of a tool call.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::{for_each_subschema, rewrite};
use crate::{Error, Tool};

/// A schema for `{"name": …, arguments_key: …}` that holds the arguments to the named tool's own schema.
pub(crate) fn tool_call(tools: &[Tool], arguments_key: &str) -> Result<Value, Error> {
    if tools.is_empty() {
        return Err(Error::refusal("a tool call is required, but there are no tools", "give at least one"));
    }
    let mut names = HashSet::new();
    let mut definitions = Map::new();
    let mut calls = Vec::new();
    for (number, Tool { name, parameters }) in tools.iter().enumerate() {
        if !names.insert(name) {
            return Err(Error::refusal(format!("two tools are named `{name}`"), "rename one"));
        }
        let place = format!("#/$defs/tool{number}");
        let arguments = embedded(parameters, &place).ok_or_else(|| {
            Error::constraint(format!("the parameters of the tool `{name}` must be the schema of an object"))
        })?;
        definitions.insert(format!("tool{number}"), arguments);
        calls.push(json!({
            "type": "object",
            "properties": {"name": {"const": name}, arguments_key: {"$ref": place}},
            "required": ["name", arguments_key],
            "additionalProperties": false,
        }));
    }
    Ok(json!({"anyOf": calls, "$defs": definitions}))
}

/// A tool's schema as it has to be written to live at `place` in another.
fn embedded(parameters: &Value, place: &str) -> Option<Value> {
    if parameters.is_null() {
        return Some(json!({"type": "object", "additionalProperties": false}));
    }
    let mut schema = parameters.as_object()?.clone();
    if schema.entry("type").or_insert_with(|| json!("object")) != "object" {
        return None;
    }
    schema.retain(|keyword, _| !["$schema", "$id", "id"].contains(&keyword.as_str()));
    let mut schema = Value::Object(schema);
    for_each_subschema(&mut schema, &mut |schema| {
        rewrite::modernize(schema);
        if let Some(Value::String(reference)) = schema.get_mut("$ref")
            && (reference == "#" || reference.starts_with("#/"))
        {
            reference.replace_range(..1, place);
        }
    });
    Some(schema)
}
