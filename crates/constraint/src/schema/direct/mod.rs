//! Hands a schema to llguidance's own compiler, after rewriting it into the part that this enforces correctly.
//!
//! Released replies were written under these grammars, and an ending depends on a grammar's form as well as on
//! its language. So a schema that compiles this way, and has no object to close, must go on doing so.

mod numbers;
mod pattern;

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Keywords, WHITESPACE, for_each_subschema, formats, references, required_names};

/// The schema to generate from. Keywords that llguidance cannot enforce stay in, for it to refuse if a document
/// can reach them.
pub(super) fn for_generation(source: &Value) -> Value {
    let mut generated = source.clone();
    for_each_subschema(&mut generated, &mut |schema| {
        drop_no_op_keywords(schema);
        numbers::restate_bounds(schema);
        tagged_union_to_any_of(schema, source);
        translate_patterns(schema);
        translate_format(schema);
    });
    generated["x-guidance"] = json!({"whitespace_pattern": WHITESPACE});
    generated
}

/// Removes what asks for nothing, and `x-guidance`, which would replace our options.
fn drop_no_op_keywords(schema: &mut Keywords) {
    let allows_all = |value: &Value| *value == json!(true) || *value == json!({});
    let has_one_item_at_most = schema.get("maxItems").and_then(Value::as_u64).is_some_and(|most| most < 2);
    let has_condition = schema.contains_key("if");
    let has_consequence = schema.contains_key("then") || schema.contains_key("else");
    schema.retain(|keyword, value| match keyword.as_str() {
        "x-guidance" | "deprecated" | "contentSchema" => false,
        "uniqueItems" => *value != json!(false) && !has_one_item_at_most,
        "propertyNames" => !allows_all(value) && *value != json!({"type": "string"}),
        "unevaluatedProperties" | "unevaluatedItems" => !allows_all(value),
        "dependencies" | "dependentRequired" | "dependentSchemas" => *value != json!({}),
        "if" => has_consequence,
        "then" | "else" => has_condition,
        _ => true,
    });
    // Zod's way to write "no value".
    if schema.get("not").is_some_and(allows_all) {
        schema.shift_remove("not");
        also(schema, json!(false));
    }
}

/// Adds a schema that must hold as well.
fn also(schema: &mut Keywords, other: Value) {
    if let Value::Array(all) = schema.entry("allOf").or_insert_with(|| json!([])) {
        all.push(other);
    }
}

/// Turns `oneOf` into `anyOf` where a property tells the branches apart, as in Pydantic's discriminated
/// unions. llguidance does the same, but does not look behind a `$ref`.
fn tagged_union_to_any_of(schema: &mut Keywords, root: &Value) {
    let Some(Value::Array(branches)) = schema.get("oneOf") else { return };
    let targets: Option<Vec<&Keywords>> = branches
        .iter()
        .map(|branch| branch["$ref"].as_str().map_or(Some(branch), |to| references::resolve(root, to)))
        .map(|target| {
            target.filter(|target| target["type"] == "object" && target["$ref"].is_null())?.as_object()
        })
        .collect();
    let Some(targets) = targets else { return };
    let Some(Value::Object(candidates)) = targets.first().and_then(|first| first.get("properties")) else {
        return;
    };
    let Some(tag) = candidates.keys().find(|name| tells_apart(name, &targets)) else { return };

    // A tag with a default may be left out, and the document could then match two branches.
    let tagged = branches.iter().zip(&targets).map(|(branch, target)| {
        let is_required = required_names(target).any(|name| name == tag);
        if is_required { branch.clone() } else { json!({"allOf": [branch, {"required": [tag]}]}) }
    });
    let union = json!({"anyOf": tagged.collect::<Vec<_>>()});
    schema.shift_remove("oneOf");
    also(schema, union);
}

fn tells_apart(name: &str, branches: &[&Keywords]) -> bool {
    let mut seen = HashSet::new();
    branches.iter().all(|branch| {
        let Some(tag) = branch.get("properties").and_then(|properties| properties.get(name)) else {
            return false;
        };
        let values = tag.get("const").map(std::slice::from_ref).or(tag["enum"].as_array().map(Vec::as_slice));
        // Only these are equal exactly when they are spelled alike.
        let is_plain = |value: &Value| value.is_string() || value.is_i64() || value.is_boolean();
        values.is_some_and(|values| {
            values.iter().all(|value| is_plain(value) && seen.insert(value.to_string()))
        })
    })
}

fn translate_patterns(schema: &mut Keywords) {
    if let Some(Value::String(regex)) = schema.get_mut("pattern") {
        *regex = pattern::from_ecma(regex);
    }
    if let Some(Value::Object(by_pattern)) = schema.get_mut("patternProperties") {
        let translated = std::mem::take(by_pattern).into_iter();
        by_pattern.extend(translated.map(|(regex, schema)| (pattern::from_ecma(&regex), schema)));
    }
}

/// llguidance's own dates and times allow 29 February in any year, and it refuses a format that it does not know.
fn translate_format(schema: &mut Keywords) {
    let Some(format) = schema.get("format").and_then(Value::as_str).map(str::to_owned) else { return };
    if !pattern::BUILT_IN_FORMATS.contains(&format.as_str()) {
        schema.shift_remove("format");
        if let Some(regex) = formats::calendar_pattern(&format) {
            also(schema, json!({"pattern": regex}));
        }
    }
}
