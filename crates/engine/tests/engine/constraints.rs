//! JSON is valid however the reply ends.

use pellucid::{ErrorKind, FinishReason, OnLoop, Request, ResponseFormat, StopCause, WarningCode};
use serde_json::{Value, json};

use crate::fake::{Fake, greedy, id};
use crate::{choice, run, warns};

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{text:?}: {error}"))
}

#[test]
fn json_closes_in_time_for_max_tokens_and_for_the_context() {
    let engine = Fake::saying(&[&json!(vec![json!({"a": "red fox"}); 30]).to_string()]).engine();
    let request = greedy().schema(json!({"type": "array", "items": {"type": "object", "required": ["a"]}}));
    for budget in 2..40 {
        let limits = [
            (request.clone().max_tokens(budget), StopCause::MaxTokens),
            (request.clone().context(5 + budget), StopCause::ContextFull),
        ];
        for (request, cause) in limits {
            let reply = run(&engine, request);
            let choice = &reply.choices[0];
            assert!(parsed(&choice.text).as_array().unwrap().iter().all(|item| item.get("a").is_some()));
            assert_eq!((choice.closed_early, choice.stop_cause), (true, cause));
            assert!(choice.finish_reason == FinishReason::Length && choice.token_ids.len() <= budget);
            assert!(warns(&reply, WarningCode::ClosedEarly));
        }
    }
}

#[test]
fn a_value_that_cannot_fit_is_refused_with_the_tokens_that_it_needs() {
    let request = greedy().schema(json!({"type": "string", "minLength": 2000})).max_tokens(8);
    let error = Fake::random().engine().prepare(request).unwrap_err();
    assert_eq!((error.kind(), error.param()), (ErrorKind::Invalid, Some("max_tokens")));
    assert!(error.to_string().contains("tokens, but max_tokens is 8"), "{error}");
}

#[test]
fn a_bad_constraint_is_refused_by_its_field() {
    let engine = Fake::random().engine();
    for (request, field) in [(greedy().regex("("), "regex"), (greedy().grammar("root ::= x"), "grammar")] {
        assert_eq!(engine.prepare(request).unwrap_err().param(), Some(field));
    }
}

#[test]
fn stops_do_not_cut_json_open() {
    let text = r#"{"a": "red fox"}"#;
    let request =
        greedy().response_format(ResponseFormat::JsonObject).stop([":"]).stop_token_ids([id("red")]);
    let choice = choice(&Fake::saying(&[text]).engine(), request);
    assert_eq!((&*choice.text, choice.stop_cause, choice.closed_early), (text, StopCause::Constraint, false));
}

#[test]
fn a_loop_closes_the_value() {
    let engine = Fake::saying(&[&format!("[{}", "1,".repeat(90))]).engine();
    let choice = choice(&engine, greedy().schema(json!({"type": "array"})).on_loop(OnLoop::Stop));
    assert!(parsed(&choice.text).as_array().unwrap().len() < 20);
    assert_eq!(choice.stop_cause, StopCause::Loop);
}

#[test]
fn confidence_is_the_least_likely_value_token_among_those_allowed() {
    let fake = Fake::new(|_, logits| {
        logits.fill(0.0);
        // 3 to 1 between the two that the schema allows, and a far likelier one that it does not.
        (logits[id("red") as usize], logits[id("Paris") as usize]) = (30.0 + 3.0_f32.ln(), 30.0);
        logits[id("://") as usize] = 40.0;
    });
    let schema = json!({"type": "object", "properties": {"x": {"enum": ["red", "Paris"]}},
        "required": ["x"], "additionalProperties": false});
    let reply = run(&fake.engine(), greedy().schema(schema));
    let confidence = reply.choices[0].confidence.as_ref().unwrap();
    assert_eq!(parsed(reply.text()), json!({"x": "red"}));
    assert!((confidence.value - 0.75).abs() < 1e-5 && confidence.mean_logprob < -5.0, "{confidence:?}");
    assert_eq!(confidence.fields["/x"].runner_up.as_deref(), Some("Paris"));
    assert!(warns(&reply, WarningCode::ConstraintMass));
}

#[test]
fn confidence_can_be_had_without_changing_the_request() {
    let prepared = Fake::random().engine().prepare(greedy().max_tokens(3)).unwrap();
    assert_eq!(prepared.generate().unwrap().choices[0].confidence, None);
    let confident = prepared.clone().with_confidence();
    assert!(
        confident.generate().unwrap().choices[0].confidence.is_some() && confident.key() == prepared.key()
    );
}

#[test]
fn a_constrained_answer_is_content_whatever_it_spells() {
    let choice =
        choice(&Fake::saying(&["<"]).engine(), Request::chat("Hi").temperature(0.0).choice(["<think>a"]));
    assert_eq!((&*choice.text, choice.reasoning), ("<think>a", None));
}
