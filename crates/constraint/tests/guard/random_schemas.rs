//! Keywords in combinations that nobody would write, to find what the grammar lets through by mistake.

use pellucid_constraint::{BanSpec, Spec};
use serde_json::{Value, json};

use crate::harness::{BYTES, Random, banning};
use crate::strict::{assert_valid, strings};

const NAMES: [&str; 5] = ["a", "b", "ab", "0", ""];
const NUMBERS: [f64; 12] = [-20.0, -1.5, -0.07, 0.0, 0.001, 0.25, 0.5, 1.0, 1.25, 3.0, 10.0, 99.99];
const PATTERNS: [&str; 10] =
    ["^a", "b$", "^[0-9]+$", r"^\S*$", "^.{2}$", "^[^a]+$", r#"^["\\\n]$"#, "^(?!a)", r"\ba\b", "(?<!a)b"];
const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];

fn schema(random: &mut Random, depth: usize) -> Value {
    let mut schema = json!({});
    let kind = if depth > 1 { random.pick(&[0, 0, 1, 7]).unwrap() } else { random.below(TYPES.len() + 2) };
    if let Some(name) = TYPES.get(kind) {
        schema["type"] = json!(name);
    }
    for _ in 0..random.below(4) + depth / 2 {
        let (keyword, value) = match (kind, random.below(6)) {
            (0, _) if depth > 0 => object_keyword(random, depth - 1),
            (1, _) if depth > 0 => array_keyword(random, depth - 1),
            (2, 0 | 1) => ("pattern", json!(random.pick(&PATTERNS))),
            (2, 2) => ("format", json!(random.pick(&["date", "email", "ipv4"]))),
            (2, _) => (random.pick(&["minLength", "maxLength"]).unwrap(), json!(random.below(5))),
            (3 | 4, 0) => ("multipleOf", json!(random.pick(&[0.01, 0.25, 0.5, 1.0, 3.0]))),
            (3 | 4, _) => {
                let keyword = random.pick(&["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]);
                (keyword.unwrap(), json!(random.pick(&NUMBERS)))
            }
            (_, 0) => ("enum", json!([random.pick(&NUMBERS), random.pick(&NAMES), [1], {"a": null}])),
            (_, 1) if depth > 0 => ("not", self::schema(random, depth - 1)),
            (_, 2) if depth > 0 => {
                schema["if"] = self::schema(random, depth - 1);
                (random.pick(&["then", "else"]).unwrap(), self::schema(random, depth - 1))
            }
            _ if depth > 0 => (random.pick(&["anyOf", "allOf", "oneOf"]).unwrap(), pair(random, depth - 1)),
            _ => continue,
        };
        schema[keyword] = value;
    }
    schema
}

fn pair(random: &mut Random, depth: usize) -> Value {
    json!([schema(random, depth), schema(random, depth)])
}

fn object_keyword(random: &mut Random, depth: usize) -> (&'static str, Value) {
    let [first, second] = [(); 2].map(|()| random.pick(&NAMES).unwrap());
    match random.below(if depth > 0 { 14 } else { 9 }) {
        0 | 1 => ("properties", json!({first: schema(random, depth), second: schema(random, depth)})),
        2 => ("required", json!([first])),
        3 => {
            ("additionalProperties", if random.below(2) == 0 { json!(false) } else { schema(random, depth) })
        }
        4 => ("patternProperties", json!({random.pick(&PATTERNS).unwrap(): schema(random, depth)})),
        5 => (random.pick(&["minProperties", "maxProperties"]).unwrap(), json!(random.below(3))),
        6 => (random.pick(&["dependentRequired", "dependencies"]).unwrap(), json!({first: [second]})),
        7 if random.below(2) == 0 => ("propertyNames", json!({"enum": [first, second]})),
        7 => ("propertyNames", json!({"pattern": random.pick(&PATTERNS)})),
        8 => (
            "unevaluatedProperties",
            random.pick(&[&json!(false), &json!({"type": "null"})]).unwrap().clone(),
        ),
        9 => ("not", object(random, depth - 1)),
        10 => ("dependentSchemas", json!({first: object(random, depth - 1)})),
        11 => {
            let [condition, then, otherwise] = [(); 3].map(|()| object(random, depth - 1));
            ("allOf", json!([{"if": condition, "then": then, "else": otherwise}]))
        }
        _ => (
            random.pick(&["anyOf", "allOf", "oneOf"]).unwrap(),
            json!([object(random, depth - 1), object(random, depth - 1)]),
        ),
    }
}

fn object(random: &mut Random, depth: usize) -> Value {
    Value::from_iter([(); 2].map(|()| object_keyword(random, depth)))
}

fn array_keyword(random: &mut Random, depth: usize) -> (&'static str, Value) {
    match random.below(9) {
        2 | 3 => ("uniqueItems", json!(true)),
        4 => ("contains", schema(random, depth)),
        5 => (random.pick(&["minContains", "maxContains"]).unwrap(), json!(random.below(3))),
        6 => ("unevaluatedItems", schema(random, depth)),
        0 => ("items", schema(random, depth)),
        1 => ("prefixItems", pair(random, depth)),
        _ => (random.pick(&["minItems", "maxItems"]).unwrap(), json!(random.below(4))),
    }
}

/// `PELLUCID_SEEDS=N` tries more.
fn seeds() -> u64 {
    std::env::var("PELLUCID_SEEDS").map_or(300, |count| count.parse().unwrap())
}

#[test]
fn a_random_schema_is_refused_or_gets_only_valid_replies() {
    let mut answered = 0;
    for seed in 0..seeds() {
        let mut random = Random::new(seed);
        let schema = schema(&mut random, 2);
        let banned = random.pick(&["", "", "0", "ab", "[]", "!"]).unwrap();
        let bans = if banned.is_empty() { BanSpec::default() } else { banning(&[banned], &[]) };
        let (guard, needed) = match BYTES.under_schema(&schema, &bans) {
            Ok((guard, Some(needed))) => (guard, needed),
            Ok(_) if !banned.is_empty() => continue,
            Err(error)
                if ["no value satisfies", "no document", "allows only its"]
                    .iter()
                    .any(|why| error.to_string().contains(why)) =>
            {
                continue;
            }
            other => panic!("{schema}: {:?}", other.err()),
        };
        for _ in 0..4 {
            let reply =
                BYTES.run(guard.clone(), needed + random.below(60), |draw| draw.restless(&mut random));
            let mut texts = strings(&assert_valid(&schema, &reply.text));
            texts.push(reply.text);
            assert!(
                banned.is_empty() || !texts.iter().any(|text| text.to_lowercase().contains(banned)),
                "{texts:?}"
            );
        }
        answered += 1;
    }
    println!("{answered} of {} were answered", seeds());
    assert!(answered > seeds() * 3 / 4, "{answered}");
}

/// It has at most one key in an object, so that their order cannot matter.
fn document(random: &mut Random, depth: usize) -> Value {
    match random.below(if depth > 0 { 9 } else { 4 }) {
        0 => json!(random.pick(&[None, Some(true)]).unwrap()),
        1 => json!(random.pick(&[-20, 0, 1, 3, 10])),
        2 => json!(random.pick(&[-1.5, 0.25, 99.99])),
        3 => json!(random.pick(&NAMES)),
        4 | 5 => (0..random.below(4)).map(|_| document(random, depth - 1)).collect(),
        _ => json!({random.pick(&NAMES).unwrap(): document(random, depth - 1)}),
    }
}

/// Formats, `anyOf` under `unevaluatedProperties` and a search that gives up can each lose a valid document.
#[test]
fn a_random_document_passes_only_if_it_is_valid_and_then_nearly_always() {
    let (mut valid, mut lost) = (0, 0);
    for seed in 0..seeds() {
        let mut random = Random::new(seed);
        // llguidance has no `not`, so this takes our own route.
        let schema = json!({"allOf": [schema(&mut random, 2)], "not": false});
        let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
        let constraint = BYTES.compile(&Spec::JsonSchema(schema.clone()));
        for _ in 0..20 {
            let document = document(&mut random, 2);
            let passes = constraint.as_ref().is_ok_and(|constraint| {
                let mut guard = BYTES.guard(None, &BanSpec::default());
                guard.constrain(constraint).unwrap();
                BYTES.passes(guard, &document.to_string())
            });
            if passes {
                assert_valid(&schema, &document.to_string());
            }
            if validator.is_valid(&document) {
                valid += 1;
                if !passes {
                    lost += 1;
                    println!("{document} is lost under {schema}");
                }
            }
        }
    }
    println!("{lost} of {valid} valid documents were lost");
    assert!(valid > seeds() && lost * 100 < valid, "{lost} of {valid}");
}
