//! Refusals and warnings that need no grammar.

use std::collections::BTreeSet;

use pellucid_problem::excerpt;
use serde_json::{Map, Value};

use super::{drafts, for_each_subschema, formats, references, visit_with_place};
use crate::{Error, limits};

pub(super) fn check(source: &mut Value) -> Result<(), Error> {
    check_not_wrapped(source)?;
    references::check(source)?;
    check_width(source)?;
    check_constants(source)
}

pub(super) fn warnings(source: &mut Value) -> Vec<String> {
    let mut warnings = drafts::newer_keywords(source);
    if source.as_object().is_some_and(Map::is_empty) {
        warnings.push(
            "the schema {} makes the reply JSON, though any JSON value; leave it out for free text".into(),
        );
    }
    let mut unknown = BTreeSet::new();
    for_each_subschema(source, &mut |schema| {
        // OpenAPI's `int32`, `double` and the like describe numbers, of which no format says anything.
        let may_be_string = schema.get("type").is_none_or(|kind| kind.to_string().contains("string"));
        let format = schema.get("format").and_then(Value::as_str);
        unknown.extend(
            format.filter(|format| may_be_string && formats::pattern(format).is_none()).map(str::to_owned),
        );
    });
    warnings.extend(unknown.iter().map(|format| {
        format!("the schema's format `{}` is not known, so any string can stand for it", excerpt(format, 60))
    }));
    warnings
}

pub(crate) fn check_depth(schema: &Value) -> Result<(), Error> {
    fn fits(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
            Value::Object(members) => levels > 0 && members.values().all(|member| fits(member, levels - 1)),
            _ => true,
        }
    }
    if fits(schema, limits::SCHEMA_DEPTH) {
        return Ok(());
    }
    Err(Error::refusal(
        format!("the schema is nested more than {} levels deep", limits::SCHEMA_DEPTH),
        "move its inner parts under `$defs`",
    ))
}

/// OpenAI's `{"name": …, "schema": …}` has no keyword that asserts anything, so it would allow any value.
fn check_not_wrapped(source: &Value) -> Result<(), Error> {
    let is_of_wrapper = |key: &String| matches!(key.as_str(), "schema" | "name" | "description" | "strict");
    if source["schema"].is_object() && source.as_object().is_some_and(|keys| keys.keys().all(is_of_wrapper)) {
        return Err(Error::refusal(
            "this is a wrapper around a schema, and as a schema it would allow any value",
            "give the value of its `schema` key",
        ));
    }
    Ok(())
}

fn check_width(schema: &mut Value) -> Result<(), Error> {
    let (mut found, limit) = (None, limits::SCHEMA_PROPERTIES);
    visit_with_place(schema, &mut |schema, place| {
        let width = schema.get("properties").and_then(Value::as_object).map_or(0, Map::len);
        if width > limit {
            found = Some(format!("the object at `{place}` has {width} properties, but the limit is {limit}"));
        }
    });
    found.map_or(Ok(()), |text| Err(Error::refusal(text, "group them into smaller objects")))
}

/// Refuses a constant that would be generated as its neighbour.
fn check_constants(root: &mut Value) -> Result<(), Error> {
    let mut found = None;
    visit_with_place(root, &mut |schema, place| {
        let mut constants = ["const", "enum"].into_iter().filter_map(|keyword| schema.get(keyword));
        found = found.take().or_else(|| Some(format!("at `{place}` holds {}", constants.find_map(inexact)?)));
    });
    found.map_or(Ok(()), |found| {
        let text = format!("the `const` or `enum` {found}, but integers are exact only up to 2^53");
        Err(Error::refusal(text, "make it a string"))
    })
}

/// An integer in a constant that no double is equal to.
pub(super) fn inexact(value: &Value) -> Option<&Value> {
    match value {
        Value::Array(items) => items.iter().find_map(inexact),
        Value::Object(members) => members.values().find_map(inexact),
        Value::Number(number) => {
            number.as_i128().filter(|&integer| integer as f64 as i128 != integer).map(|_| value)
        }
        _ => None,
    }
}
