//! A JSON Schema, twice over: as a grammar to generate from, and as a validator for what was generated.
//!
//! The grammar comes by one of two routes. `direct` leaves the work to llguidance, which knows the common
//! keywords. Ours reads the schema into `rules`, multiplies those out into `cases`, and `emit`s them. Where that
//! grammar allows more than the schema does, the validator judges every ending before it is relied on.

mod cases;
mod checks;
mod compile;
mod direct;
mod drafts;
mod emit;
mod formats;
mod loose;
mod pattern;
mod references;
mod regexes;
mod rules;
mod tools;
mod validator;

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::{Map, Value, json};

pub(crate) use checks::check_depth;
pub(crate) use compile::{Compiled, compile};
pub use tools::ToolSchema;
pub(crate) use tools::tool_call;
pub(crate) use validator::{Fault, Validator};

use crate::json::{Digits, pointer_segment};

/// What may stand between two parts of a document: a space or two, or one line break and an indent.
const WHITESPACE: &str = r"[ \t]{1,2}|\r?\n[ \t]{0,32}";

type Keywords = Map<String, Value>;

/// What the search for an ending knows of a schema, besides its grammar.
#[derive(Clone)]
pub(crate) struct Schema {
    pub validator: Validator,
    /// Whether the grammar allows invalid documents too.
    pub needs_validator: bool,
    pub has_unique_items: bool,
    /// Each name that some object requires, as JSON without its opening quote. Those that are least often
    /// optional elsewhere come first, as the likeliest way to finish an object.
    pub required_keys: Vec<Vec<u8>>,
    /// A short item of each sort that some array has to contain.
    pub sought_items: Vec<Vec<u8>>,
    pub most_digits: Digits,
    pub no_small_negatives: bool,
    pub warnings: Vec<String>,
}

fn for_each_subschema(schema: &mut Value, visit: &mut impl FnMut(&mut Keywords)) {
    visit_with_place(schema, &mut |schema, _| visit(schema));
}

/// Visits `root` and everything in it that may be a schema, inner ones first, each with its place as a `$ref`
/// would give it. A `$ref` can point under any unknown keyword, so only what is certainly data is left out.
fn visit_with_place(root: &mut Value, visit: &mut impl FnMut(&mut Keywords, &str)) {
    fn walk(schema: &mut Value, place: &mut String, visit: &mut impl FnMut(&mut Keywords, &str)) {
        let outer = place.len();
        let mut enter = |inner: &mut Value, path: std::fmt::Arguments| {
            let _ = place.write_fmt(path);
            walk(inner, place, visit);
            place.truncate(outer);
        };
        match schema {
            Value::Array(schemas) => {
                (0..).zip(schemas).for_each(|(at, inner)| enter(inner, format_args!("/{at}")))
            }
            Value::Object(schema) => {
                for (keyword, value) in schema.iter_mut() {
                    match (keyword.as_str(), value) {
                        ("const" | "enum" | "default" | "examples" | "dependentRequired", _) => {}
                        (keyword, Value::Object(named)) if NAMED_SUBSCHEMAS.contains(&keyword) => {
                            for (name, inner) in named {
                                enter(inner, format_args!("/{keyword}/{}", pointer_segment(name)));
                            }
                        }
                        (keyword, inner) => enter(inner, format_args!("/{}", pointer_segment(keyword))),
                    }
                }
                visit(schema, place);
            }
            _ => {}
        }
    }
    walk(root, &mut "#".to_owned(), visit);
}

/// The keywords whose value maps names to schemas.
const NAMED_SUBSCHEMAS: [&str; 6] =
    ["properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas"];

/// Where `part`, which is borrowed from `root`, stands in it.
fn place_of(root: &Value, part: &Value) -> String {
    fn path(from: &Value, part: &Value) -> Option<String> {
        match from {
            _ if std::ptr::eq(from, part) => Some(String::new()),
            Value::Array(items) => {
                (0..).zip(items).find_map(|(at, item)| Some(format!("/{at}{}", path(item, part)?)))
            }
            Value::Object(members) => members.iter().find_map(|(name, member)| {
                path(member, part).map(|rest| format!("/{}{rest}", pointer_segment(name)))
            }),
            _ => None,
        }
    }
    format!("#{}", path(root, part).unwrap_or_default())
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
