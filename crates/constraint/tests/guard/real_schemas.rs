//! Random models under real schemas: every reply is valid, or the request was refused beforehand.

use std::fmt::Write;

use pellucid_constraint::Spec;
use serde_json::json;

use crate::harness::{BYTES, GPT2, Random, banning, real_schemas};
use crate::strict::assert_valid;

const BUDGETS: [usize; 3] = [32, 64, 256];

#[test]
fn a_sample_of_real_schemas_gets_valid_replies() {
    if let Some(answered) = answer_every(15) {
        assert!(answered.iter().all(|&count| count >= 15), "{answered:?} of 20");
    }
}

/// `PELLUCID_DUMP=FILE` keeps the replies as JSON Lines, for another validator to check.
#[test]
#[ignore = "slow: 300 schemas at three budgets"]
fn nearly_every_real_schema_is_answered_and_none_invalidly() {
    if let Some([tight, middle, ample]) = answer_every(1) {
        assert!(tight >= 260 && middle >= 275 && ample >= 280);
    }
}

/// With so little to write with, the ending has to work its way around the bans.
#[test]
fn real_schemas_close_in_time_under_bans() {
    let bans = banning(&["00", "[]", "\"\"", "the"], &[r"\b[a-c]\b"]);
    let banned = regex::Regex::new(r#"(?i)00|\[\]|""|the|(?-u:\b)[a-c](?-u:\b)"#).unwrap();
    let mut answered = 0;
    for (number, (name, schema)) in real_schemas().into_iter().flatten().enumerate().step_by(10) {
        let Ok(constraint) = BYTES.compiler.compile(&Spec::JsonSchema(schema.clone())) else { continue };
        let mut guard = BYTES.guard(None, &bans);
        let Some(needed) = guard.tokens_needed(&constraint).unwrap() else { continue };
        guard.constrain(&constraint).unwrap();
        let mut random = Random::new(number as u64);
        let reply = BYTES.run(guard.clone(), needed + random.below(200), |draw| draw.restless(&mut random));
        assert_valid(&schema, &reply.text);
        assert!(!banned.is_match(&reply.text), "{name}: {}", reply.text);
        answered += 1;
    }
    assert!(answered >= 25 || real_schemas().is_none());
}

/// How many of every `stride`th schema were answered at each budget, by each of two models.
fn answer_every(stride: usize) -> Option<[usize; 3]> {
    let mut answered = [0; 3];
    let mut dump = String::new();
    for (number, (name, schema)) in real_schemas()?.into_iter().enumerate().step_by(stride) {
        let compiled = GPT2.compiler.compile(&Spec::JsonSchema(schema.clone()));
        let Ok(constraint) = compiled.inspect_err(|error| println!("{name} is refused: {error}")) else {
            continue;
        };
        let mut guard = GPT2.compiler.guard(&[]).unwrap();
        let needed = guard.tokens_needed(&constraint).unwrap().unwrap();
        guard.constrain(&constraint).unwrap();

        for (count, budget) in answered.iter_mut().zip(BUDGETS).filter(|&(_, budget)| needed <= budget) {
            let mut random = Random::new((number * 1000 + budget) as u64);
            let uniform = GPT2.run(guard.clone(), budget, |draw| draw.uniform(&mut random));
            let restless = GPT2.run(guard.clone(), budget, |draw| draw.restless(&mut random));
            for reply in [uniform, restless] {
                assert!(!reply.dead_end, "{name}");
                assert_valid(&schema, &reply.text);
                writeln!(dump, "{}", json!({"name": name, "budget": budget, "text": reply.text})).unwrap();
            }
            *count += 1;
        }
    }
    println!("answered at budgets {BUDGETS:?}: {answered:?}");
    if let Some(path) = std::env::var_os("PELLUCID_DUMP") {
        std::fs::write(path, dump).unwrap();
    }
    Some(answered)
}
