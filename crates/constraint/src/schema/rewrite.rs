//! Rewrites a schema into the part of JSON Schema that llguidance enforces correctly.

use std::collections::{BTreeSet, HashSet};

use pellucid_problem::excerpt;
use serde_json::{Value, json};

use super::{Keywords, for_each_subschema, numbers, pattern, references, required_names};

/// Leaves `$schema` only where it names a draft: any other would have to be fetched. A schema that names
/// none is read as 2020-12, in whichever draft's manner it is written.
pub(super) fn normalize_draft(root: &mut Value) {
    const DRAFTS: [&str; 5] = [
        "http://json-schema.org/draft-04/schema",
        "http://json-schema.org/draft-06/schema",
        "http://json-schema.org/draft-07/schema",
        "https://json-schema.org/draft/2019-09/schema",
        "https://json-schema.org/draft/2020-12/schema",
    ];
    let without_scheme =
        |uri: &str| uri.trim_end_matches('#').split_once("://").map(|(_, rest)| rest.to_owned());
    for_each_subschema(root, &mut |schema| {
        if let Some(named) = schema.get("$schema").and_then(Value::as_str).map(without_scheme) {
            match DRAFTS.iter().find(|draft| without_scheme(draft) == named) {
                Some(draft) => schema.insert("$schema".into(), json!(draft)),
                None => schema.shift_remove("$schema"),
            };
        }
    });
    if root.get("$schema").is_none() {
        for_each_subschema(root, &mut modernize);
    }
}

/// Warns of keywords that are newer than the draft which the schema names, and so mean nothing in it.
fn newer_keywords(root: &mut Value) -> Vec<String> {
    const SINCE: [(&str, &[&str]); 4] = [
        ("draft-04", &["const", "contains", "propertyNames"]),
        ("draft-06", &["if"]),
        ("draft-07", &["dependentRequired", "dependentSchemas", "unevaluatedItems", "unevaluatedProperties"]),
        ("2019-09", &["prefixItems"]),
    ];
    let draft = root["$schema"].as_str().unwrap_or_default().to_owned();
    let newer = SINCE.iter().skip_while(|(last_without, _)| !draft.contains(last_without));
    let mut used = BTreeSet::<&str>::new();
    for_each_subschema(root, &mut |schema| {
        used.extend(
            newer.clone().flat_map(|(_, keywords)| *keywords).filter(|key| schema.contains_key(**key)),
        );
    });
    let warning = |keyword| {
        format!("`{keyword}` is newer than the draft that `$schema` names, so it may have no effect")
    };
    used.into_iter().map(warning).collect()
}

/// Respells the keywords of earlier drafts that 2020-12 would refuse.
pub(super) fn modernize(schema: &mut Keywords) {
    for (exclusive, inclusive) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(&Value::Bool(is_exclusive)) = schema.get(exclusive) {
            schema.shift_remove(exclusive);
            if is_exclusive && let Some(bound) = schema.shift_remove(inclusive) {
                schema.insert(exclusive.into(), bound);
            }
        }
    }
    if schema.get("items").is_some_and(Value::is_array) && !schema.contains_key("prefixItems") {
        for (old, new) in [("items", "prefixItems"), ("additionalItems", "items")] {
            if let Some(value) = schema.shift_remove(old) {
                schema.insert(new.into(), value);
            }
        }
    }
}

/// The schema to generate from. Keywords that cannot be enforced stay in, for llguidance to refuse by name
/// if a document can reach them.
pub(super) fn for_generation(source: &Value, warnings: &mut Vec<String>) -> Value {
    let mut generated = source.clone();
    warnings.extend(newer_keywords(&mut generated));
    let mut unknown_formats = Vec::new();
    for_each_subschema(&mut generated, &mut |schema| {
        drop_no_op_keywords(schema);
        numbers::restate_bounds(schema);
        tagged_union_to_any_of(schema, source);
        translate_patterns(schema);
        unknown_formats.extend(translate_format(schema));
    });
    unknown_formats.sort();
    unknown_formats.dedup();
    warnings.extend(unknown_formats.iter().map(|format| {
        format!("the schema's format `{}` is not known, so any string can stand for it", excerpt(format, 60))
    }));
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
pub(super) fn also(schema: &mut Keywords, other: Value) {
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

/// Returns the format's name if nothing enforces it.
fn translate_format(schema: &mut Keywords) -> Option<String> {
    let format = schema.get("format")?.as_str()?.to_owned();
    if pattern::BUILT_IN_FORMATS.contains(&format.as_str()) {
        return None;
    }
    schema.shift_remove("format");
    let Some(regex) = pattern::for_calendar_format(&format) else {
        // OpenAPI's `int32`, `double` and the like describe numbers, of which no format says anything.
        let may_be_string = schema.get("type").is_none_or(|kind| kind.to_string().contains("string"));
        return may_be_string.then_some(format);
    };
    also(schema, json!({"pattern": regex}));
    None
}
