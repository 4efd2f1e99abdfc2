//! The Python and TypeScript types of a step and a reply, against the schemas that Rust's types derive.

use std::collections::BTreeMap;

use pellucid::{Delta, Reply};
use serde_json::{Value, json};
use utoipa::{PartialSchema, ToSchema};

const PYTHON: [&str; 2] = [
    include_str!("../../../python/python/pellucid/types.py"),
    include_str!("../../../python/python/pellucid/_reply.py"),
];
const TYPESCRIPT: &str = include_str!("../../../server/web/src/core/types.d.ts");

fn schemas() -> BTreeMap<String, Value> {
    let mut all = vec![("Reply".to_owned(), Reply::schema()), ("Delta".to_owned(), Delta::schema())];
    Reply::schemas(&mut all);
    Delta::schemas(&mut all);
    all.into_iter().map(|(name, schema)| (name, json!(schema))).collect()
}

/// A schema that may also be null, without the null.
fn non_null(schema: &Value) -> Option<Value> {
    if let Some(options) = schema["oneOf"].as_array() {
        return options.iter().find(|option| option["type"] != "null").cloned();
    }
    let mut inner = schema.clone();
    inner["type"] = schema["type"].as_array()?[0].clone();
    Some(inner)
}

fn referenced(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.rsplit('/').next()
}

fn python_name(name: &str) -> &str {
    match name {
        "Warning" => "ReplyWarning",
        "WarningCode" => "str",
        other => other,
    }
}

fn python_type(schema: &Value) -> String {
    if let Some(inner) = non_null(schema) {
        return format!("{} | None", python_type(&inner));
    }
    match (referenced(schema), schema["type"].as_str()) {
        (Some(name), _) => python_name(name).to_owned(),
        (_, Some("array")) => format!("list[{}]", python_type(&schema["items"])),
        (_, Some("object")) => format!("dict[str, {}]", python_type(&schema["additionalProperties"])),
        (_, Some("integer")) => "int".to_owned(),
        (_, Some("number")) => "float".to_owned(),
        (_, Some("string")) => "str".to_owned(),
        (_, Some("boolean")) => "bool".to_owned(),
        _ => "Any".to_owned(),
    }
}

/// The `name: type` lines of the declaration that `opening` starts, without their defaults.
fn members(source: &str, opening: &str) -> BTreeMap<String, String> {
    let (_, rest) = source.split_once(opening).unwrap_or_else(|| panic!("{opening:?} is missing"));
    let body = rest.lines().skip(1).take_while(|line| line.is_empty() || line.starts_with(' '));
    let member = regex::Regex::new(r"^(?:  |    )([a-z][a-z_]*)\??: (.+?)(?: = .*|;)?$").unwrap();
    body.filter_map(|line| member.captures(line)).map(|found| (found[1].into(), found[2].into())).collect()
}

#[test]
fn pythons_classes_have_the_members_of_rusts() {
    let source = PYTHON.concat().replace("class Reply(Generic[Parsed]):", "class Reply:");
    for (name, schema) in schemas().into_iter().filter(|(name, _)| name != "WarningCode") {
        if let Some(words) = schema["enum"].as_array() {
            let (_, rest) = source.split_once(&format!("{name}: TypeAlias = Literal[")).unwrap();
            let listed = rest.split_once(']').unwrap().0.trim().trim_end_matches(',');
            assert_eq!(&serde_json::from_str::<Vec<Value>>(&format!("[{listed}]")).unwrap(), words);
            continue;
        }
        let properties = schema["properties"].as_object().unwrap();
        let mut expected: BTreeMap<_, _> =
            properties.iter().map(|(member, schema)| (member.clone(), python_type(schema))).collect();
        // What Python adds, or holds in a type of its own.
        match name.as_str() {
            "Token" => expected.insert("bytes".into(), "bytes".into()),
            "Choice" => expected.insert("tokens".into(), "list[Token]".into()),
            _ => None,
        };
        assert_eq!(members(&source, &format!("class {}:", python_name(&name))), expected, "{name}");
    }
}

/// A type that the page does not name is written out in place.
fn typescript_type(schema: &Value, all: &BTreeMap<String, Value>) -> String {
    if let Some(inner) = non_null(schema) {
        return format!("{} | null", typescript_type(&inner, all));
    }
    match (referenced(schema), schema["type"].as_str().unwrap_or_default()) {
        (Some(name), _) if TYPESCRIPT.contains(&format!("interface {name} ")) => name.to_owned(),
        (Some(name), _) => {
            let member = |it: &str| format!("{it}: {}", typescript_type(&all[name]["properties"][it], all));
            let in_order = all[name]["required"].as_array().unwrap().iter().filter_map(Value::as_str);
            let members: Vec<_> = in_order.map(member).collect();
            format!("{{ {} }}", members.join("; "))
        }
        (_, "array") => format!("{}[]", typescript_type(&schema["items"], all)),
        (_, "integer") => "number".to_owned(),
        (_, other) => other.to_owned(),
    }
}

#[test]
fn the_page_declares_only_what_a_step_has() {
    // The route that lists a prompt's tokens adds these.
    const OF_PROMPTS: [&str; 3] = ["special", "from_template", "merges"];
    let all = schemas();
    for name in ["Step", "Candidate", "Token"] {
        let declared = members(TYPESCRIPT, &format!("interface {name} "));
        assert!(!declared.is_empty());
        for (member, declared) in declared.iter().filter(|(member, _)| !OF_PROMPTS.contains(&member.as_str()))
        {
            assert_eq!(*declared, typescript_type(&all[name]["properties"][member], &all), "{name}.{member}");
        }
    }
}
