//! Whole labels, against `score`.

use std::sync::Arc;

use pellucid::{Engine, LabelCalibration, Request};
use serde_json::json;

use crate::fake::{CHATML, EOS, Fake, TEXT, id};
use crate::{bits, choice, run};

/// Several are the start of another.
const LABELS: [&str; 5] = ["Par", "Paris", "Paris, Lyon", "red", "redes"];

/// The log-probability of each of `LABELS` and then an end, after `prompt`.
fn scored(engine: &Engine, prompt: &[u32], ends: &[u32]) -> [f64; 5] {
    LABELS.map(|label| {
        let probability = |&end: &u32| {
            let tokens = [prompt, &TEXT.encode_exact(label.as_bytes()), &[end]].concat();
            let score = engine.score(&tokens).unwrap();
            score.tokens[prompt.len()..].iter().map(|token| token.logprob.unwrap()).sum::<f64>().exp()
        };
        ends.iter().map(probability).sum::<f64>().ln()
    })
}

#[track_caller]
fn assert_shares(engine: &Engine, request: Request, logits: [f64; 5]) {
    let choice = choice(engine, request.labels(LABELS));
    let (shares, total) = (choice.labels.unwrap(), logits.iter().map(|logit| logit.exp()).sum::<f64>());
    for (label, logit) in LABELS.into_iter().zip(logits) {
        assert!((shares[label] / (logit.exp() / total) - 1.0).abs() < 1e-9, "{label}: {shares:?}");
    }
    assert!(shares.values().all(|&share| share <= shares[&choice.text]));
    assert_eq!(choice.confidence.unwrap().value, shares[&choice.text]);
}

#[test]
fn shares_are_those_of_score_also_where_one_label_starts_another() {
    let engine = Fake::random().engine();
    for request in [Request::chat("Which city?"), Request::raw("Which city?").temperature(2.0).top_k(1)] {
        let prompt = engine.prompt(&request).unwrap().token_ids;
        assert_shares(&engine, request.clone(), scored(&engine, &prompt, &[EOS]));
        assert_shares(&engine, request.stop_token_ids([10]), scored(&engine, &prompt, &[EOS, 10]));
    }
}

#[test]
fn the_reply_is_the_likeliest_whole_label_and_not_the_likeliest_start() {
    let engine = Fake::saying(&["Paris is", "red"]).engine();
    let request = Request::raw("Say»").temperature(0.0);
    assert_eq!(choice(&engine, request.clone().choice(["Paris", "red"])).text, "Paris");
    assert_eq!(choice(&engine, request.labels(["Paris", "red"])).text, "red");
}

#[test]
fn calibration_divides_and_then_adds() {
    let engine = Fake::random().engine();
    let request = Request::chat("Which city?");
    let mut logits = scored(&engine, &engine.prompt(&request).unwrap().token_ids, &[EOS]).map(|it| it / 2.5);
    logits[2] += 9.0;
    assert_shares(&engine, request.label_calibration(LabelCalibration::new(2.5, [(LABELS[2], 9.0)])), logits);
}

#[test]
fn five_labels_take_two_passes_and_compute_the_prompt_once() {
    let fake = Fake::random();
    let probe = Arc::clone(&fake.probe);
    let engine = fake.engine();
    let reply = run(&engine, Request::tokens([97; 200]).labels(["a", "b", "c", "d", "e"]));
    assert_eq!(*probe.passes.lock().unwrap(), [vec![(201, 2)], vec![(2, 2); 4]]);
    assert_eq!((reply.usage.prompt_tokens, reply.usage.completion_tokens), (200, 1));
}

#[test]
fn a_reply_is_made_again_from_its_settings_whatever_is_watched_or_chunked() {
    let request = Request::chat("Which city? ".repeat(9)).labels(LABELS).seed(1).n(2).logprobs(true).trace(2);
    let first = run(&Fake::random().engine(), request.clone());
    let again = Request::tokens(first.prompt_token_ids.clone().unwrap());
    let again = again.with_json(first.settings.clone().into()).unwrap();
    let chunked = Fake::random().with(|builder| builder.prefill_chunk(1));
    assert_eq!(bits(run(&chunked, again)).choices, first.choices);

    let (one, steps) = (&first.choices[1], first.choices[1].trace.as_ref().unwrap());
    assert_eq!(steps.iter().map(|step| step.token.id).collect::<Vec<_>>(), one.token_ids);
    assert_eq!(steps[0].logprob, one.logprobs.as_ref().unwrap()[0].logprob.unwrap());
    assert_eq!(choice(&chunked, request.logprobs(false).trace(0).echo(true)).labels, one.labels);
}

#[test]
fn labels_follow_the_end_of_thinking_that_the_template_opened() {
    let engine = Fake { template: Some(CHATML.into()), ..Fake::random() }.engine();
    let request =
        Request::chat("Hi").with_json(json!({"chat_template_kwargs": {"enable_thinking": true}})).unwrap();
    let mut prompt = engine.prompt(&request).unwrap().token_ids;
    prompt.push(id("</think>"));
    assert_shares(&engine, request, scored(&engine, &prompt, &[EOS]));
}

#[test]
fn what_cannot_hold_is_refused_by_name() {
    let engine = Fake::random().engine();
    let cases = [
        ("labels", json!({"labels": []})),
        ("labels", json!({"choice": ["a"]})),
        ("labels", json!({"ban": "RED"})),
        ("labels", json!({"ban_regex": r"fox\b"})),
        ("labels", json!({"ban_token_ids": [id("fox")]})),
        ("max_tokens", json!({"labels": ["abc"], "max_tokens": 2})),
        ("prompt", json!({"labels": ["abc"], "context": 4})),
        ("token_healing", json!({"token_healing": true})),
        ("label_calibration", json!({"label_calibration": {"temperature": 0}})),
        ("label_calibration", json!({"label_calibration": {"biases": {"red": 1}}})),
        ("label_calibration", json!({"label_calibration": {"bias": {"red": 101}}})),
        ("lables", json!({"lables": ["a"]})),
    ];
    for (param, fields) in cases {
        let request = Request::raw("Hi").labels(["red", "fox"]).with_json(fields.clone());
        let error = request.and_then(|request| engine.prepare(request)).unwrap_err();
        assert_eq!(error.param(), Some(param), "{fields}: {error}");
    }
    assert_eq!(engine.next(Request::raw("Hi").labels(["a"])).unwrap_err().param(), Some("labels"));
}
