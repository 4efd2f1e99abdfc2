//! What constraints, bans, tracing and speculation do to decoding speed, what labels cost,
//! and what a cached prefix saves.
//!
//! `cargo bench -p pellucid-engine --bench features -- [MODEL [TOKENS [ROUNDS]]]`

use std::time::Instant;

use pellucid::{Engine, Input, Request, Result, Speculate};
use serde_json::json;

const PROSE: &str = include_str!("../../../fixtures/prose.txt");

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let model = arguments.first().map_or("HuggingFaceTB/SmolLM2-360M-Instruct", String::as_str);
    let number = |index: usize, default| arguments.get(index).map_or(default, |text| text.parse().unwrap());
    let (tokens, rounds) = (number(1, 128), number(2, 5));
    let load = |speculate| Engine::builder(model).speculate(speculate).load();
    let (plain, speculating) = (load(Speculate::Off)?, load(Speculate::Lookup)?);

    let story = Request::chat("Write a long story about a fox.").temperature(0.7).top_p(0.95).seed(1);
    let copy = Request::raw(format!("{}\n\nAgain:\n\n{}", &PROSE[..700], &PROSE[..14])).temperature(0.0);
    let scene = json!({"type": "object", "required": ["place", "year", "events"], "additionalProperties": false,
        "properties": {"place": {"type": "string"}, "year": {"type": "integer"}, "events": {"type": "string"}}});
    let schema = json!({"type": "array", "minItems": tokens / 32, "items": scene});
    let bans = (0..10_000).map(|number| format!("{} {number}", ["the", "a", "fox", "of"][number % 4]));
    let cases = [
        ("a schema", &story, &plain, story.clone().schema(schema)),
        ("10,000 bans", &story, &plain, story.clone().ban(bans)),
        ("trace 10", &story, &plain, story.clone().trace(10)),
        ("speculation, prose", &story, &speculating, story.clone()),
        ("speculation, a copy", &copy, &speculating, copy.clone()),
    ];

    println!("decoding speed against the same request without the feature, median of {rounds} pairs");
    let speed = |engine: &Engine, request: &Request| {
        engine.generate(request.clone().max_tokens(tokens)).map(|reply| reply.timings.decode_tokens_per_s)
    };
    for (name, baseline, engine, request) in cases {
        let ratios = (0..rounds).map(|_| Ok(speed(engine, &request)? / speed(&plain, baseline)?));
        println!("{name:>20}  {:.3}x", median(ratios.collect::<Result<_>>()?));
    }

    // Each prompt starts differently, so that none finds another's tokens in the cache.
    let mut first = 1000..;
    let mut seconds = |request: Request| -> Result<f64> {
        let ids = first.next().into_iter().chain(plain.tokenize(PROSE)?.into_iter().cycle()).take(200);
        let started = Instant::now();
        plain.generate(request.with_input(Input::Tokens(ids.collect())))?;
        Ok(started.elapsed().as_secs_f64())
    };
    let labels = Request::default().labels(["refund", "delivery", "billing", "not sure", "other"]);
    let short = Request::default().max_tokens(2).ignore_eos(true);
    let ratios = (0..rounds).map(|_| Ok(seconds(labels.clone())? / seconds(short.clone())?));
    let ratio = median(ratios.collect::<Result<_>>()?);
    println!("five labels after 200 tokens take {ratio:.2} times as long as a reply of two tokens");

    let prefix: Vec<u32> = plain.tokenize(PROSE)?.into_iter().rev().cycle().take(2000).collect();
    let first_token_ms = |question: &str| {
        let request = Request::tokens([&prefix[..], &plain.tokenize(question)?].concat()).max_tokens(1);
        plain.generate(request).map(|reply| reply.timings.first_token_ms)
    };
    let (cold, warm) = (first_token_ms(" Who kept the lighthouse?")?, first_token_ms(" When was it built?")?);
    println!("first token after a 2,000-token prefix: {cold:.0} ms, then {warm:.0} ms ({:.0}x)", cold / warm);
    Ok(())
}
