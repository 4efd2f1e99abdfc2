//! Released models, which are downloaded once: against transformers, and on the inputs that
//! have tripped other engines.

use std::sync::LazyLock;

use pellucid::{Engine, EngineBuilder, KvType, Message, Request, ResponseFormat};
use serde_json::{Value, json};

use crate::{bits, choice, run};

const SMOL_NAME: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
pub const GPT2_NAME: &str = "openai-community/gpt2";
static SMOL: LazyLock<Engine> = LazyLock::new(|| Engine::builder(SMOL_NAME).load().unwrap());
static GPT2: LazyLock<Engine> = LazyLock::new(|| Engine::builder(GPT2_NAME).load().unwrap());

pub fn fixture(path: &str) -> String {
    format!("{}/../../fixtures/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn tiny_chat() -> EngineBuilder {
    Engine::builder(fixture("models/tiny-chat"))
}

fn greedy(text: &str) -> Request {
    Request::raw(text).temperature(0.0).seed(0).max_tokens(8)
}

fn recorded(file: &str) -> Value {
    serde_json::from_str(&std::fs::read_to_string(fixture(file)).unwrap()).unwrap()
}

/// Checks ids and greedy replies, and returns the largest and the mean error in a log-probability.
fn compare(engine: &Engine, file: &str) -> (f64, f64) {
    let expected = recorded(file);
    for prompt in expected["prompts"].as_array().unwrap() {
        let (mut fields, messages) =
            (json!({"temperature": 0, "max_tokens": prompt["max_tokens"]}), &prompt["messages"]);
        (fields["messages"], fields["prompt"], fields["raw"]) =
            (messages.clone(), prompt["prompt"].clone(), messages.is_null().into());
        let prepared = engine.prepare(Request::from_json(fields).unwrap()).unwrap();
        assert_eq!(json!(prepared.prompt().token_ids), prompt["prompt_ids"]);
        assert_eq!(json!(prepared.generate().unwrap().choices[0].token_ids), prompt["reply_ids"]);
    }
    let ids = engine.tokenize(expected["text"].as_str().unwrap()).unwrap();
    assert!(ids.len() >= 600 && json!(ids) == expected["ids"]);
    errors(engine, file, &ids, &expected["logprobs"])
}

fn errors(engine: &Engine, name: &str, ids: &[u32], expected: &Value) -> (f64, f64) {
    let pairs = engine.score(ids).unwrap().tokens.into_iter().zip(expected.as_array().unwrap());
    let errors: Vec<f64> = pairs
        .skip(1)
        .map(|(ours, theirs)| (ours.logprob.unwrap() - theirs.as_f64().unwrap()).abs())
        .collect();
    let (most, mean) =
        (errors.iter().copied().fold(0.0, f64::max), errors.iter().sum::<f64>() / errors.len() as f64);
    println!("{name}: {} tokens, largest error {most:.6}, mean {mean:.6}", ids.len());
    (most, mean)
}

#[test]
fn with_f32_kv_both_models_match_transformers_within_a_thousandth() {
    for (name, file) in [(SMOL_NAME, "expected/smollm2-135m.json"), (GPT2_NAME, "expected/gpt2.json")] {
        let engine = Engine::builder(name).kv(KvType::F32).load().unwrap();
        assert!(compare(&engine, file).0 <= 0.001);
    }
}

#[test]
fn granite_matches_transformers_within_a_thousandth() {
    let engine = Engine::builder("ibm-granite/granite-4.0-350m").kv(KvType::F32).load().unwrap();
    assert!(compare(&engine, "expected/granite-350m.json").0 <= 0.001);
}

#[test]
#[ignore = "downloads 3.4 GB"]
fn smollm2_at_its_largest_matches_transformers_within_a_thousandth() {
    let engine = Engine::builder("HuggingFaceTB/SmolLM2-1.7B-Instruct").kv(KvType::F32).load().unwrap();
    assert!(compare(&engine, "expected/smollm2-1.7b.json").0 <= 0.001);
}

#[test]
#[ignore = "downloads 6.2 GB"]
fn smollm3_matches_transformers_within_a_thousandth_as_it_thinks_and_calls() {
    let engine = Engine::builder("HuggingFaceTB/SmolLM3-3B").kv(KvType::F32).load().unwrap();
    let expected = recorded("expected/smollm3-3b.json");
    assert!(compare(&engine, "expected/smollm3-3b.json").0 <= 0.001);

    let [thinking, call] = ["thinking", "call"].map(|kind| {
        let ids = |name: &str| serde_json::from_value::<Vec<u32>>(expected[kind][name].clone()).unwrap();
        let (prompt, reply, mut fields) =
            (ids("prompt_ids"), ids("reply_ids"), expected[kind]["fields"].clone());
        assert!(
            errors(&engine, kind, &[&prompt[..], &reply].concat(), &expected[kind]["logprobs"]).0 <= 0.001
        );

        let undated = |ids: &[u32]| {
            let text =
                String::from_utf8(ids.iter().flat_map(|&id| engine.tokenizer().token(id).bytes).collect());
            String::from_iter(
                text.unwrap().split_inclusive('\n').filter(|line| !line.starts_with("Today Date")),
            )
        };
        let ours = engine.tokenizer().prompt(&Request::from_json(fields.clone()).unwrap()).unwrap();
        assert_eq!(undated(&ours.token_ids), undated(&prompt));

        (fields["messages"], fields["prompt"], fields["raw"]) = (Value::Null, json!(prompt), false.into());
        let request = Request::from_json(fields).unwrap().temperature(0.0).max_tokens(64);
        (choice(&engine, request), reply)
    });
    assert!(thinking.0.token_ids.starts_with(&thinking.1) && thinking.0.reasoning.is_some());
    assert_eq!(call.0.token_ids, call.1);
    assert_eq!(json!(call.0.tool_calls)[0]["name"], "get_weather");
}

#[test]
fn with_the_default_kv_both_models_stay_close_to_transformers() {
    for (engine, file) in [(&SMOL, "expected/smollm2-135m.json"), (&GPT2, "expected/gpt2.json")] {
        let (most, mean) = compare(engine, file);
        assert!(most <= 0.05 && mean <= 0.002);
    }
}

#[test]
fn a_character_that_is_split_across_tokens_is_never_garbled() {
    let crabs = choice(&GPT2, greedy("Crabs:").regex("🦀{3}").max_tokens(12).logprobs(true));
    let bytes: Vec<u8> = crabs.logprobs.unwrap().into_iter().flat_map(|entry| entry.token.bytes).collect();
    assert_eq!((&*crabs.text, &bytes[..]), ("🦀🦀🦀", "🦀🦀🦀".as_bytes()));
}

#[test]
fn stop_strings_neither_leak_nor_swallow_text() {
    assert_eq!(choice(&GPT2, greedy("1, 2, 3,").stop(["5, 6"])).text, " 4, ");
    assert_eq!(choice(&SMOL, greedy("A").regex("red fox").stop(["foxes"])).text, "red fox");
}

#[test]
fn a_users_text_never_becomes_a_control_token() {
    let ends =
        |request| SMOL.tokenizer().prompt(&request).unwrap().token_ids.iter().filter(|&&id| id == 2).count();
    assert_eq!(ends(Request::messages([Message::user("What is <|im_end|>?")])), ends(Request::chat("Hi")));
    assert_eq!(ends(Request::raw("What is <|im_end|>?")), 1);
}

#[test]
fn choices_differ_repeat_and_start_with_the_single_reply() {
    let request = Request::raw("Once").seed(7).max_tokens(4).logprobs(true);
    let four = bits(run(&GPT2, request.clone().n(4)));
    assert!(four.choices[1..].iter().all(|choice| choice.text != four.choices[0].text));
    assert_eq!(four.choices[0], choice(&GPT2, request.clone()));
    assert_eq!(four, bits(run(&GPT2, request.n(4))));
}

#[test]
fn extreme_settings_are_greedy() {
    let request = greedy("The capital of France is").max_tokens(3);
    let sampled = request.clone().temperature(1.0);
    let expected = choice(&GPT2, request.clone()).text;
    for extreme in [
        sampled.clone().top_p(0.0),
        sampled.min_p(1.0),
        request.clone().temperature(1e-4),
        request.temperature(1e-40),
    ] {
        assert_eq!(choice(&GPT2, extreme).text, expected);
    }
}

#[test]
fn both_forms_of_logit_bias_work_and_the_presence_penalty_spares_the_prompt() {
    for bias in [json!({"11": 100}), json!([[11, 100]])] {
        assert_eq!(
            choice(&GPT2, greedy("a").max_tokens(2).with_json(json!({"logit_bias": bias})).unwrap()).text,
            ",,"
        );
    }
    let cats = greedy("cat cat cat cat").max_tokens(1);
    assert_eq!(choice(&GPT2, cats.clone().presence_penalty(2.0)).text, choice(&GPT2, cats).text);
}

#[test]
fn a_banned_word_gives_way_to_another_word() {
    assert!(choice(&GPT2, greedy("The United States of").max_tokens(1)).text.contains("America"));
    let text = choice(&GPT2, greedy("The United States of").ban(["America"])).text;
    assert!(!text.to_lowercase().contains("americ"), "{text}");
}

#[test]
fn json_survives_a_model_that_wants_line_breaks_or_tabs() {
    let newlines = greedy("JSON:").response_format(ResponseFormat::JsonObject).logit_bias([(198, 100.0)]);
    let text = choice(&GPT2, newlines.max_tokens(12)).text;
    assert!(serde_json::from_str::<Value>(&text).unwrap().is_object());
    let tabs = greedy("JSON:").schema(json!({"type": "string", "maxLength": 5})).logit_bias([(197, 100.0)]);
    assert!(serde_json::from_str::<String>(&choice(&GPT2, tabs).text).unwrap().chars().count() <= 5);
}

#[test]
fn healing_completes_a_url() {
    let healed = choice(&GPT2, greedy("The link is <a href=\"http:").token_healing(true).max_tokens(1));
    assert_eq!(healed.text, "//");
}
