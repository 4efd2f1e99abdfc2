//! Keywords in combinations that nobody would write, to find what the grammar lets through by mistake.

use pellucid_constraint::{BanSpec, Spec};
use serde_json::{Value, json};

use crate::harness::{BYTES, Random};
use crate::strict::assert_valid;

const NAMES: [&str; 5] = ["a", "b", "ab", "0", ""];
const NUMBERS: [f64; 12] = [-20.0, -1.5, -0.07, 0.0, 0.001, 0.25, 0.5, 1.0, 1.25, 3.0, 10.0, 99.99];
const PATTERNS: [&str; 7] = ["^a", "b$", "^[0-9]+$", r"^\S*$", "^.{2}$", "^[^a]+$", r#"^["\\\n]$"#];
const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];

fn schema(random: &mut Random, depth: usize) -> Value {
    let mut schema = json!({});
    let kind = random.below(TYPES.len() + 2);
    if let Some(name) = TYPES.get(kind) {
        schema["type"] = json!(name);
    }
    for _ in 0..random.below(4) {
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
    match random.below(if depth > 0 { 8 } else { 6 }) {
        0 | 1 => ("properties", json!({first: schema(random, depth), second: schema(random, depth)})),
        2 => ("required", json!([first])),
        3 => {
            ("additionalProperties", if random.below(2) == 0 { json!(false) } else { schema(random, depth) })
        }
        4 => ("patternProperties", json!({random.pick(&PATTERNS).unwrap(): schema(random, depth)})),
        5 => (random.pick(&["minProperties", "maxProperties"]).unwrap(), json!(random.below(3))),
        _ => (random.pick(&["anyOf", "allOf", "oneOf"]).unwrap(), {
            let mut branch = || Value::from_iter([(); 2].map(|()| object_keyword(random, depth - 1)));
            json!([branch(), branch()])
        }),
    }
}

fn array_keyword(random: &mut Random, depth: usize) -> (&'static str, Value) {
    match random.below(4) {
        0 => ("items", schema(random, depth)),
        1 => ("prefixItems", pair(random, depth)),
        _ => (random.pick(&["minItems", "maxItems"]).unwrap(), json!(random.below(4))),
    }
}

#[test]
fn a_random_schema_is_refused_or_gets_only_valid_replies() {
    let mut answered = 0;
    for seed in 0..300 {
        let mut random = Random::new(seed);
        let schema = schema(&mut random, 2);
        let Ok(constraint) = BYTES.compiler.compile(&Spec::JsonSchema(schema.clone())) else { continue };
        let mut guard = BYTES.guard(None, &BanSpec::default());
        let needed = guard.tokens_needed(&constraint).unwrap().unwrap();
        guard.constrain(&constraint).unwrap();
        for slack in [2, 8, 20, 40, 80] {
            let reply = BYTES.run(guard.clone(), needed + slack, |draw| draw.restless(&mut random));
            assert_valid(&schema, &reply.text);
        }
        answered += 1;
    }
    assert!(answered > 200, "{answered}");
}
