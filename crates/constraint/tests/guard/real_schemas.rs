//! Random models under real schemas: every reply is valid, or the request was refused beforehand.

use std::fmt::Write;

use pellucid_constraint::{BanSpec, Guard, Options, Spec};
use serde_json::{Value, json};

use crate::harness::{BYTES, GPT2, Random, Reply, banning, real_schemas};
use crate::strict::assert_valid;

const BUDGETS: [usize; 3] = [32, 64, 256];

/// A schema in the manner of the public ones, for a clone that lacks those.
fn order() -> Vec<(String, Value)> {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-04/schema#",
        "definitions": {"line": {"type": "object", "required": ["sku"], "properties": {
            "sku": {"type": "string", "pattern": "^[A-Z]{2}-[0-9]+$"},
            "count": {"type": "integer", "minimum": 1},
        }}},
        "type": "object",
        "properties": {
            "state": {"enum": ["open", "paid"]},
            "lines": {"type": "array", "minItems": 1, "items": {"$ref": "#/definitions/line"}},
            "note": {"type": ["string", "null"], "maxLength": 20},
        },
        "required": ["state", "lines"],
    });
    vec![("order".into(), schema)]
}

#[test]
fn an_ordinary_schema_gets_valid_replies_with_and_without_bans() {
    assert_eq!(answer(order()), [1; 3]);
    assert_eq!(answer_under_bans(order()), 1);
}

#[test]
#[ignore = "needs PELLUCID_TEST_DATA"]
fn a_sample_of_the_public_data_gets_valid_replies_with_and_without_bans() {
    let all = [real_schemas("schemas.jsonl"), real_schemas("schemas-hard.jsonl")].concat();
    let sample = |stride| all.iter().step_by(stride).cloned().collect();
    let answered = answer(sample(25));
    assert!(answered.iter().all(|&count| count >= 15), "{answered:?} of 20");
    assert!(answer_under_bans(sample(16)) >= 25);
}

/// `PELLUCID_DUMP=FILE` keeps the replies as JSON Lines, for another validator to check.
#[test]
#[ignore = "needs PELLUCID_TEST_DATA"]
fn slow_nearly_every_schema_of_the_public_data_is_answered_and_none_invalidly() {
    let mut dump = String::new();
    for (file, least) in [("schemas.jsonl", 295), ("schemas-hard.jsonl", 164)] {
        let (schemas, mut answered) = (real_schemas(file), 0);
        for (number, (name, schema)) in schemas.iter().enumerate() {
            let guard = match GPT2.under_schema(schema, &BanSpec::default()) {
                Ok((guard, Some(..=600))) => guard,
                other => {
                    println!("{name} is refused: {:?}", other.map(|(_, needed)| needed));
                    continue;
                }
            };
            for reply in two_replies(guard, 600, number) {
                assert_valid(schema, &reply.text);
                writeln!(dump, "{}", json!({"name": name, "text": reply.text})).unwrap();
            }
            answered += 1;
        }
        println!("{file}: {answered} of {} were answered", schemas.len());
        assert!(answered >= least);
    }
    if let Some(path) = std::env::var_os("PELLUCID_DUMP") {
        std::fs::write(path, dump).unwrap();
    }
}

/// By random logits, and by a model that prefers punctuation.
fn two_replies(guard: Guard, budget: usize, number: usize) -> [Reply; 2] {
    let mut random = Random::new((number * 1000 + budget) as u64);
    let uniform = GPT2.run(guard.clone(), budget, |draw| draw.uniform(&mut random));
    let restless = GPT2.run(guard, budget, |draw| draw.restless(&mut random));
    assert!(!uniform.dead_end && !restless.dead_end);
    [uniform, restless]
}

/// With so little to write with, the ending has to work its way around the bans.
fn answer_under_bans(schemas: Vec<(String, Value)>) -> usize {
    let bans = banning(&["00", "[]", "\"\"", "the"], &[r"\b[a-c]\b"]);
    let banned = regex::Regex::new(r#"(?i)00|\[\]|""|the|(?-u:\b)[a-c](?-u:\b)"#).unwrap();
    let mut answered = 0;
    for (number, (name, schema)) in schemas.into_iter().enumerate() {
        let Ok(constraint) = BYTES.compiler.compile(&Spec::JsonSchema(schema.clone()), Options::default())
        else {
            continue;
        };
        let mut guard = BYTES.guard(None, &bans);
        let Some(needed) = guard.tokens_needed(&constraint).unwrap() else { continue };
        guard.constrain(&constraint).unwrap();
        let mut random = Random::new(number as u64);
        let reply = BYTES.run(guard.clone(), needed + random.below(200), |draw| draw.restless(&mut random));
        assert_valid(&schema, &reply.text);
        assert!(!banned.is_match(&reply.text), "{name}: {}", reply.text);
        answered += 1;
    }
    answered
}

/// How many of the schemas were answered at each budget, by each of two models.
fn answer(schemas: Vec<(String, Value)>) -> [usize; 3] {
    let mut answered = [0; 3];
    for (number, (_, schema)) in schemas.into_iter().enumerate() {
        let Ok((guard, needed)) = GPT2.under_schema(&schema, &BanSpec::default()) else { continue };
        for (count, budget) in
            answered.iter_mut().zip(BUDGETS).filter(|&(_, budget)| needed.unwrap() <= budget)
        {
            for reply in two_replies(guard.clone(), budget, number) {
                assert_valid(&schema, &reply.text);
            }
            *count += 1;
        }
    }
    answered
}
