//! The drafts of JSON Schema, and how they differ.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Keywords, for_each_subschema};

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
pub(super) fn newer_keywords(root: &mut Value) -> Vec<String> {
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
