//! Prints what the guard costs. Run it on a quiet machine:
//! `cargo test --release -p pellucid-constraint cost -- --ignored --nocapture`

use std::sync::Arc;
use std::time::{Duration, Instant};

use pellucid_constraint::{BanList, BanSpec, Guard, Options, Spec, Verdict};

use crate::harness::{Draw, GPT2, Random, public_data, real_schemas};

#[test]
#[ignore = "slow: a benchmark"]
fn print_the_cost_of_a_step() {
    let (prose, gbnf) = (public_data("wikitext-2.txt"), public_data("grammars/json.gbnf"));
    let compiler = &GPT2.compiler;
    report("first constraint", vec![timed(|| compiler.compile(&Spec::JsonObject, Options::default())).1]);

    let mut random = Random::new(0);
    for (file, stride) in [("schemas.jsonl", 3), ("schemas-hard.jsonl", 1)] {
        let (mut compiling, mut starting, mut steps) = (Vec::new(), Vec::new(), Vec::new());
        for (_, schema) in real_schemas(file).into_iter().step_by(stride) {
            let compile = || compiler.compile(&Spec::JsonSchema(schema), Options::default());
            let (Ok(constraint), time) = timed(compile) else { continue };
            compiling.push(time);
            let mut guard = compiler.guard(&[]).unwrap();
            if guard.tokens_needed(&constraint).unwrap() <= Some(128) {
                starting.push(timed(|| guard.constrain(&constraint).unwrap()).1);
                steps.extend(time_steps(guard, 128, |draw| draw.restless(&mut random)));
            }
        }
        println!("{file}");
        report("compiling a schema", compiling);
        report("starting a reply", starting);
        report("schema step", steps);
    }

    let document =
        r#"{"title": "A short note on the history of the town", "year": 1854, "tags": ["river", "mill"]}"#;
    let json_gbnf = Spec::Grammar(std::fs::read_to_string(gbnf).unwrap());
    for (name, spec) in [("JSON object step", Spec::JsonObject), ("json.gbnf step", json_gbnf)] {
        report(name, time_steps(GPT2.constrained(&spec), 128, |draw| draw.following(&[document])));
    }

    let word = |random: &mut Random| {
        String::from_utf8_lossy(&GPT2.bytes(&[random.below(50_000) as u32])).into_owned()
    };
    let strings = (0..10_000).map(|_| word(&mut random) + &word(&mut random) + "q").collect();
    let (list, time) = timed(|| BanList::new(&BanSpec { strings, ..BanSpec::default() }).unwrap());
    report("compiling 10,000 bans", vec![time]);
    let tokens = GPT2.tokenizer.encode_exact(&std::fs::read(prose).unwrap());
    let guard = compiler.guard(&[Arc::new(list)]).unwrap();
    report("10,000 bans step", time_steps(guard, 5000, |draw| draw.first_of([tokens[draw.tokens.len()], 0])));
}

/// The time spent in the guard at each draw.
fn time_steps(mut guard: Guard, budget: usize, mut model: impl FnMut(&Draw) -> Option<u32>) -> Vec<Duration> {
    let (mut tokens, mut times) = (Vec::new(), Vec::new());
    loop {
        let left = budget - tokens.len();
        let (masks, masking) = timed(|| guard.masks(left).unwrap());
        let token = model(&Draw { world: &GPT2, masks: &masks, tokens: &tokens, attempt: 0 }).unwrap();
        let ((verdict, is_complete, _), offering) =
            timed(|| (guard.offer(token, left).unwrap(), guard.is_complete().unwrap(), guard.release()));
        times.push(masking + offering);
        match verdict {
            Verdict::Accepted if is_complete || left == 1 || GPT2.eos.contains(&token) => return times,
            Verdict::Accepted => tokens.push(token),
            Verdict::Rewind { keep } | Verdict::DeadEnd { keep } => tokens.truncate(keep),
        }
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

fn report(name: &str, mut times: Vec<Duration>) {
    times.sort();
    let (count, at) = (times.len(), |percent: usize| times[(times.len() - 1) * percent / 100]);
    let mean = times.iter().sum::<Duration>() / count as u32;
    println!(
        "{name:22} n {count:5}  median {:9.1?}  mean {mean:9.1?}  p99 {:9.1?}  max {:9.1?}",
        at(50),
        at(99),
        at(100)
    );
}
