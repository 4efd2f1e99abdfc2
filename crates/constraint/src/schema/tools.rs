//! The schemas of tools, and of a call to one.

use std::collections::HashSet;

use pellucid_problem::{Problem, excerpt};
use serde_json::{Map, Value, json};

use super::{check_depth, drafts, for_each_subschema, loose};
use crate::{Error, Tool};

/// A tool's parameters, as far as they can be enforced.
#[derive(Debug)]
pub struct ToolSchema {
    /// The schema of an object, which is known to compile.
    pub schema: Value,
    /// What had to be changed. Each names the tool.
    pub warnings: Vec<String>,
}

impl ToolSchema {
    /// A tool that is not `strict` gives up as little of its schema as will let `compile` pass.
    pub(crate) fn new(
        tool: &Tool,
        strict: bool,
        compile: impl Fn(&Value) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let name = format!("the tool `{}`", excerpt(&tool.name, 100));
        let done = |schema, notes: Vec<String>| {
            Ok(Self { schema, warnings: notes.iter().map(|note| format!("{name}: {note}")).collect() })
        };
        let attempt = |parameters: &Value| {
            check_depth(parameters)?;
            let schema = embedded(parameters, "#").ok_or_else(not_an_object)?;
            compile(&schema).map(|()| schema)
        };
        let mut problem = match attempt(&tool.parameters) {
            Ok(schema) => return done(schema, Vec::new()),
            Err(Error::Constraint(problem)) if !strict => problem,
            Err(Error::Constraint(problem)) => {
                let remedy = problem.way_out().map_or(String::new(), |remedy| format!("{remedy}; or "));
                let problem = Problem::new(problem.text()).within(&name);
                return Err(Error::constraint(
                    problem.remedy(remedy + "leave out the tool's `strict`, to have that part ignored"),
                ));
            }
            Err(error) => return Err(error),
        };

        let mut mended = json!({});
        if tool.parameters.is_object() && check_depth(&tool.parameters).is_ok() {
            mended.clone_from(&tool.parameters);
            normalize(&mut mended, "#");
            let notes = loose::mend(&mut mended);
            match attempt(&mended) {
                Ok(schema) => return done(schema, notes),
                Err(error) => problem = error.into(),
            }
        }
        let note = |kept| vec![format!("{kept}, because {}", problem.text())];
        match attempt(&loose::outline(&mended)) {
            Ok(schema) if schema.get("properties").is_some() => {
                done(schema, note("only the names and types of its arguments are enforced"))
            }
            _ => done(json!({"type": "object"}), note("its arguments can be any object")),
        }
    }
}

fn not_an_object() -> Error {
    Error::refusal("its parameters are not the schema of an object", "give them `\"type\": \"object\"`")
}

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
    let mut schema = parameters.is_object().then(|| parameters.clone())?;
    normalize(&mut schema, place);
    let kind = schema.as_object_mut()?.entry("type").or_insert_with(|| json!("object"));
    (kind == "object").then_some(schema)
}

/// Every tool's schema is read as draft 2020-12, because one call's schema holds them all.
fn normalize(schema: &mut Value, place: &str) {
    if let Value::Object(keywords) = schema {
        keywords.retain(|keyword, _| !["$schema", "$id", "id"].contains(&keyword.as_str()));
    }
    loose::respell(schema);
    for_each_subschema(schema, &mut |schema| {
        drafts::modernize(schema);
        // Most of a list of tools is prose, which must not count towards the size of a constraint.
        schema.retain(|keyword, value| {
            !(value.is_string() && ["description", "title"].contains(&keyword.as_str()))
        });
        if let Some(Value::String(reference)) = schema.get_mut("$ref")
            && (reference == "#" || reference.starts_with("#/"))
        {
            reference.replace_range(..1, place);
        }
    });
}
