//! A JSON Schema, twice over: as a grammar to generate from, and as a validator for what was generated.
//!
//! The grammar comes from a rewritten copy, which may allow less than the schema but never more. The
//! validator comes from the schema as the user wrote it, by way of a library that shares no code with the
//! parser.

mod numbers;
mod pattern;
mod references;
mod rewrite;
mod tools;

use std::collections::BTreeMap;

use pellucid_problem::excerpt;
use serde_json::{Map, Value, json};

pub(crate) use tools::tool_call;

use crate::json::Digits;
use crate::parser::Grammar;
use crate::{Error, limits};

/// What may stand between two parts of a document: a space or two, or one line break and an indent.
const WHITESPACE: &str = r"[ \t]{1,2}|\r?\n[ \t]{0,32}";

type Keywords = Map<String, Value>;

pub(crate) struct Schema {
    validator: jsonschema::Validator,
    /// Each name that some object requires, as JSON without its opening quote. Those that are least often
    /// optional elsewhere come first, as the likeliest way to finish an object.
    pub required_keys: Vec<Vec<u8>>,
    pub most_digits: Digits,
    pub warnings: Vec<String>,
}

impl Schema {
    pub fn new(source: &Value) -> Result<(Self, Grammar), Error> {
        let mut source = match source {
            Value::Object(_) => source.clone(),
            Value::Bool(_) => json!({"allOf": [source]}),
            other => {
                let found = excerpt(&other.to_string(), 40);
                return Err(Error::constraint(format!("a schema is a JSON object, but this is {found}")));
            }
        };
        check_not_wrapped(&source)?;
        rewrite::normalize_draft(&mut source);
        references::check(&source)?;
        check_width(&mut source)?;
        numbers::check_constants(&mut source)?;

        let mut warnings = Vec::new();
        let mut generated = rewrite::for_generation(&source, &mut warnings);
        generated["x-guidance"] = json!({"whitespace_pattern": WHITESPACE});

        // The grammar enforces formats. Validators disagree about them, and the drafts let them be ignored.
        let validator = jsonschema::options().offline().should_validate_formats(false).build(&source);
        let validator = validator.map_err(|error| {
            let (place, reason) = (error.instance_path(), excerpt(&error.to_string(), 300));
            Error::constraint(format!("the schema is not valid at `#{place}`: {reason}"))
        })?;

        let most_digits = most_digits(&mut source);
        let required_keys = required_keys(&mut generated);
        let schema = Self { validator, required_keys, most_digits, warnings };
        Ok((schema, Grammar::Json(generated)))
    }

    /// Checks a finished document. Call it on a deep stack.
    pub fn validate(&self, text: &[u8]) -> Result<(), String> {
        let document: Value = serde_json::from_slice(text)
            .map_err(|error| format!("a generated document is not JSON: {error}"))?;
        self.validator.validate(&document).map_err(|error| {
            let (place, reason) = (error.instance_path(), excerpt(&error.to_string(), 300));
            format!("a generated document breaks the schema at `#{place}`: {reason}")
        })
    }
}

/// Turns llguidance's reason for refusing a schema into advice that a user can follow.
pub(crate) fn refusal(reason: &str) -> Error {
    let unimplemented = reason.split_once("Unimplemented keys: [").and_then(|(_, rest)| rest.split_once(']'));
    if let Some((keywords, _)) = unimplemented {
        unenforceable(&keywords.replace('"', "`"))
    } else if reason.contains("oneOf constraints are not supported") {
        let remedy = "use `anyOf`, or give each branch a required property with a `const` of its own";
        Error::refusal(
            "the schema uses `oneOf` with branches that may overlap, which cannot be enforced",
            remedy,
        )
    } else if reason.contains("schema too large") {
        let text = "the schema has more than 50000 parts once its `allOf` and `anyOf` are multiplied out";
        Error::refusal(text, "simplify it")
    } else if reason.contains("min/maxProperties only supported") {
        unenforceable("`minProperties` or `maxProperties` beside optional properties")
    } else {
        Error::constraint(format!("the schema cannot be enforced: {reason}"))
    }
}

/// As [`refusal`], for the reason that `source` did not compile. A required name that differs from the
/// declared one only in how its accents are encoded looks the same, so the names are spelled out.
pub(crate) fn refusal_of(source: &Value, reason: &str) -> Error {
    let mut undeclared = None;
    for_each_subschema(&mut source.clone(), &mut |schema| {
        let Some(Value::Object(declared)) = schema.get("properties") else { return };
        if schema.get("additionalProperties") != Some(&Value::Bool(false)) || undeclared.is_some() {
            return;
        }
        let blamed =
            reason.rsplit_once("required property '").and_then(|(_, rest)| rest.split_once("' is unsat"));
        let name = blamed.map(|(name, _)| name).filter(|name| !declared.contains_key(*name));
        undeclared = required_names(schema).find(|&required| Some(required) == name).map(|name| {
            let spelled = |name: &str| format!("\"{}\"", name.escape_default());
            let declared: Vec<_> = declared.keys().map(|name| spelled(name)).collect();
            (excerpt(&spelled(name), 100), excerpt(&declared.join(", "), 300))
        });
    });
    let Some((name, declared)) = undeclared else { return refusal(reason) };
    Error::refusal(
        format!("the schema requires {name}, but allows only its `properties`, which are {declared}"),
        "declare it, or spell both with the same code points",
    )
}

fn unenforceable(keywords: &str) -> Error {
    let text = format!("the schema uses {keywords}, which cannot be enforced while generating");
    Error::refusal(text, "take that out, and check it on the reply instead")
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
    let (mut widest, limit) = (0, limits::SCHEMA_PROPERTIES);
    for_each_subschema(schema, &mut |schema| {
        widest = widest.max(schema.get("properties").and_then(Value::as_object).map_or(0, Map::len));
    });
    if widest <= limit {
        return Ok(());
    }
    Err(Error::refusal(
        format!("an object in the schema has {widest} properties, but the limit is {limit}"),
        "group them into smaller objects",
    ))
}

/// Visits `schema` and everything in it that may be a schema, inner ones first. A `$ref` can point under any
/// unknown keyword, so only the places that certainly hold data are left out.
fn for_each_subschema(schema: &mut Value, visit: &mut impl FnMut(&mut Keywords)) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(|schema| for_each_subschema(schema, visit)),
        Value::Object(schema) => {
            for (keyword, value) in schema.iter_mut() {
                match (keyword.as_str(), value) {
                    ("const" | "enum" | "default" | "examples", _) => {}
                    (
                        "properties" | "patternProperties" | "$defs" | "definitions" | "dependencies"
                        | "dependentSchemas",
                        Value::Object(named),
                    ) => named.values_mut().for_each(|schema| for_each_subschema(schema, visit)),
                    (_, value) => for_each_subschema(value, visit),
                }
            }
            visit(schema);
        }
        _ => {}
    }
}

/// How long a number can be and still be valid once a parser has read it.
fn most_digits(schema: &mut Value) -> Digits {
    let mut most = Digits::USUAL;
    for_each_subschema(schema, &mut |schema| {
        if schema.contains_key("multipleOf") {
            most.total = f64::DIGITS as u16;
        }
        // In draft 4 an integer is no longer one if it has to be read as a float.
        if schema.get("$schema").and_then(Value::as_str).is_some_and(|draft| draft.contains("draft-04")) {
            most.whole = i64::MAX.ilog10() as u16;
        }
    });
    most
}

fn required_names(schema: &Keywords) -> impl Iterator<Item = &str> {
    schema.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

fn required_keys(schema: &mut Value) -> Vec<Vec<u8>> {
    // For each name: how often it is declared, and how often required.
    let mut counts = BTreeMap::<String, (isize, isize)>::new();
    for_each_subschema(schema, &mut |schema| {
        for name in schema.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys) {
            counts.entry(name.clone()).or_default().0 += 1;
        }
        required_names(schema).for_each(|name| counts.entry(name.to_owned()).or_default().1 += 1);
    });
    let mut names: Vec<_> = counts.into_iter().filter(|&(_, (_, required))| required > 0).collect();
    names.sort_by_key(|(name, (declared, required))| ((declared - required).max(0), name.len()));
    names.into_iter().map(|(name, _)| json!(name).to_string().as_bytes()[1..].to_vec()).collect()
}
