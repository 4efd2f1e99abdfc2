//! Schemas as people and programs really write them.

use std::collections::HashSet;

use pellucid_problem::excerpt;
use serde_json::{Value, json};

use super::pattern::Pattern;
use super::{
    Keywords, NAMED_SUBSCHEMAS, checks, for_each_subschema, references, validator, visit_with_place,
};

const COUNTS: [&str; 8] = [
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
    "minContains",
    "maxContains",
];
/// How many keywords that the validator objects to are taken out one by one.
const MOST_INVALID_KEYWORDS: usize = 16;

/// Rewrites what its draft does not allow but can mean only one thing.
pub(super) fn respell(root: &mut Value) {
    let is_draft_4 = root["$schema"].as_str().is_some_and(|draft| draft.contains("draft-04"));
    for_each_subschema(root, &mut respell_keywords);
    for_each_subschema(root, &mut |schema| {
        // Later drafts allow an empty `required`, and a value twice in an `enum`.
        let says_nothing = |value: &Value| value.is_boolean() || (is_draft_4 && *value == json!([]));
        schema.retain(|keyword, value| keyword != "required" || !says_nothing(value));
        if is_draft_4 {
            drop_repeats(schema, "enum");
        }
    });
}

fn respell_keywords(schema: &mut Keywords) {
    schema.retain(|keyword, value| !value.is_null() || ["const", "default"].contains(&keyword.as_str()));
    for keyword in COUNTS {
        if let Some(value) = schema.get_mut(keyword)
            && let Some(count) =
                value.as_f64().filter(|count| value.is_f64() && *count >= 0.0 && count.fract() == 0.0)
        {
            *value = json!(count as u64);
        }
    }
    // Draft 3 marked a required property in its own schema.
    let mut marked = Vec::new();
    for (name, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten()
    {
        if let Some(property) = property.as_object_mut()
            && let Some(&Value::Bool(is_required)) = property.get("required")
        {
            property.shift_remove("required");
            marked.extend(is_required.then(|| json!(name)));
        }
    }
    if !marked.is_empty() {
        marked.splice(..0, schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default());
        schema.insert("required".into(), marked.into());
    }
    drop_repeats(schema, "required");
}

fn drop_repeats(schema: &mut Keywords, keyword: &str) {
    if let Some(Value::Array(values)) = schema.get_mut(keyword) {
        let mut seen = HashSet::new();
        values.retain(|value| seen.insert(value.to_string()));
    }
}

/// Rewrites or takes out each keyword that is wrong or cannot be enforced, and says what it did.
pub(super) fn mend(root: &mut Value) -> Vec<String> {
    let original = root.clone();
    let mut notes = Vec::new();
    visit_with_place(root, &mut |schema, place| {
        if let Some(written) = schema.get_mut("type")
            && let Some(meant) = meant_type(written).filter(|meant| meant != written)
        {
            notes.push(format!(
                "the type {} at `{place}` was read as {meant}",
                excerpt(&written.to_string(), 60)
            ));
            *written = meant;
        }
        let has_bad_key_pattern = schema
            .get("patternProperties")
            .and_then(Value::as_object)
            .is_some_and(|patterns| patterns.keys().any(|pattern| Pattern::new(pattern).is_err()));
        schema.retain(|keyword, value| {
            let fault = match (keyword.as_str(), &*value) {
                ("$ref", Value::String(to)) if references::resolve(&original, to).is_none() => {
                    format!("points to `{}`, which is not in the schema", excerpt(to, 100))
                }
                ("pattern", Value::String(pattern)) => Pattern::new(pattern).err().unwrap_or_default(),
                ("patternProperties" | "additionalProperties", _) if has_bad_key_pattern => {
                    "depends on a pattern that cannot be enforced".into()
                }
                ("const" | "enum", value) if checks::inexact(value).is_some() => {
                    "holds an integer past 2^53".into()
                }
                ("enum", Value::Array(values)) if values.is_empty() => "is empty".into(),
                _ => return true,
            };
            notes.extend(
                (!fault.is_empty()).then(|| format!("`{keyword}` at `{place}` is ignored: it {fault}")),
            );
            fault.is_empty()
        });
    });
    for _ in 0..MOST_INVALID_KEYWORDS {
        let Err(error) = validator::build(root) else { break };
        let Some(place) = take_out(root, error.instance_path().as_str()) else { break };
        notes.push(format!("`#{place}` is ignored: {}", excerpt(&error.to_string(), 100)));
    }
    notes
}

/// Takes out the keyword that holds the value at `pointer`, or empties the subschema that it is. Returns where.
fn take_out<'a>(root: &mut Value, mut pointer: &'a str) -> Option<&'a str> {
    loop {
        let (outer, key) = pointer.rsplit_once('/')?;
        let is_named_subschema =
            outer.rsplit_once('/').is_some_and(|(_, keyword)| NAMED_SUBSCHEMAS.contains(&keyword));
        let key = key.replace("~1", "/").replace("~0", "~");
        match root.pointer_mut(outer)? {
            Value::Object(named)
                if is_named_subschema && named.get(&key).is_some_and(|inner| !inner.is_object()) =>
            {
                // As in `"properties": {"city": "string"}`.
                let meant = meant_type(&named[&key]).map_or(json!({}), |kind| json!({"type": kind}));
                named.insert(key, meant);
            }
            Value::Object(keywords) => drop(keywords.shift_remove(&key)?),
            _ => {
                pointer = outer;
                continue;
            }
        }
        return Some(pointer);
    }
}

/// The type that is meant by a name from Python, TypeScript or Gemini's API, or by a list of such names.
fn meant_type(written: &Value) -> Option<Value> {
    if let Value::Array(names) = written {
        return names.iter().map(meant_type).collect();
    }
    let name = if written.is_null() { "null".into() } else { written.as_str()?.to_lowercase() };
    Some(json!(match name.split(['[', '<', ',']).next()?.trim() {
        _ if name.ends_with("[]") => "array",
        "string" | "str" | "text" | "char" => "string",
        "integer" | "int" | "long" | "int32" | "int64" => "integer",
        "number" | "float" | "double" | "decimal" => "number",
        "boolean" | "bool" => "boolean",
        "array" | "list" | "tuple" | "set" => "array",
        "object" | "dict" | "map" | "record" => "object",
        "null" | "none" => "null",
        _ => return None,
    }))
}

/// Keeps of a tool's schema only its arguments' names, their types, and which are required.
pub(super) fn outline(schema: &Value) -> Value {
    let Some(properties) = schema["properties"].as_object() else { return json!({"type": "object"}) };
    let bare = |property: &Value| {
        property.get("type").and_then(meant_type).map_or(json!({}), |kind| json!({"type": kind}))
    };
    let bare: Keywords = properties.iter().map(|(name, property)| (name.clone(), bare(property))).collect();
    let required: Vec<_> =
        schema["required"].as_array().into_iter().flatten().filter(|name| name.is_string()).collect();
    json!({"type": "object", "properties": bare, "required": required})
}
