//! Whether a JSON Pointer can name a value of a schema's documents.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::review::pointer_to;

/// If the schema has no value at `pointer`: the pointers that it has where this one goes astray.
pub(super) fn instead_of(pointer: &str, schema: &Value) -> Option<Vec<String>> {
    let (mut here, mut outer) = (vec![schema], String::new());
    for segment in pointer.split('/').skip(1) {
        let name = segment.replace("~1", "/").replace("~0", "~");
        let parts = parts(here, schema)?;
        let has =
            |keyword: &str| parts.iter().any(|part| part.get(keyword).is_some_and(|value| *value != false));
        let is_a = |kind: &str| parts.iter().any(|part| part["type"].to_string().contains(kind));
        let index =
            name.parse::<usize>().ok().filter(|_| is_a("array") || has("items") || has("prefixItems"));

        here = parts.iter().flat_map(|part| inner(part, &name, index)).collect();
        if here.is_empty() {
            let is_open = ["additionalProperties", "patternProperties", "propertyNames"].into_iter().any(has);
            let is_undescribed = !has("properties") && (is_a("object") || !has("type"));
            let requires = |part: &&Value| {
                part["required"].as_array().is_some_and(|names| names.contains(&name.as_str().into()))
            };
            if is_open || is_undescribed || index.is_some() || parts.iter().any(requires) {
                return None;
            }
            let known = parts.iter().flat_map(|part| part["properties"].as_object()).flat_map(Map::keys);
            let item = is_a("array").then(|| pointer_to(&outer, "0"));
            return Some(known.map(|name| pointer_to(&outer, name)).chain(item).collect());
        }
        outer = pointer_to(&outer, &name);
    }
    None
}

/// The schema that `part` gives to the member `name`, or to the item at `index`.
fn inner<'a>(part: &'a Value, name: &str, index: Option<usize>) -> Option<&'a Value> {
    let item = |index| part["prefixItems"].get(index).or(part["items"].get(index)).or(part.get("items"));
    let other = part.get("additionalProperties").filter(|other| other.is_object());
    part["properties"].get(name).or(index.and_then(item)).or(other)
}

/// The schemas, with all that may apply to the same value. `None` if a reference cannot be followed.
pub(super) fn parts<'a>(mut parts: Vec<&'a Value>, root: &'a Value) -> Option<Vec<&'a Value>> {
    let (mut followed, mut next) = (HashSet::new(), 0);
    while let Some(&part) = parts.get(next) {
        if let Some(reference) = part["$ref"].as_str().filter(|&reference| followed.insert(reference)) {
            parts.push(root.pointer(reference.strip_prefix('#')?)?);
        }
        parts.extend(
            ["allOf", "anyOf", "oneOf"].iter().flat_map(|keyword| part[keyword].as_array()).flatten(),
        );
        parts.extend(["then", "else"].iter().flat_map(|keyword| part.get(keyword)));
        parts.extend(
            ["dependentSchemas", "dependencies"]
                .iter()
                .flat_map(|keyword| part[keyword].as_object())
                .flat_map(Map::values),
        );
        next += 1;
    }
    Some(parts)
}
