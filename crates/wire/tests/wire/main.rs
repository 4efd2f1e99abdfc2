//! The wire format, against shapes written out by hand from OpenAI's API reference.

mod turns;

use pellucid_engine::{
    Choice, Delta, Echo, Error, ErrorKind, Event, Input, Logprob, Reply, Token, Tokenizer, ToolCall,
};
use pellucid_wire::{Call, Chunker, Endpoint, ErrorResponse, Gatherer, Response};
use serde_json::{Value, json};

fn parse(endpoint: Endpoint, body: Value) -> pellucid_engine::Result<Call> {
    let tokens = ["a", "<|endoftext|>", "<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>"];
    Call::parse(endpoint, body, &Tokenizer::from_tokens(tokens))
}

fn logprob(bytes: &[u8], value: Option<f64>) -> Logprob {
    let mut entry = Logprob::default();
    (entry.token, entry.logprob) = (Token::new(0, bytes), value);
    entry
}

fn delta(choice: usize, text: &str, logprobs: Vec<Logprob>) -> Delta {
    let mut delta = Delta::default();
    (delta.choice, delta.text, delta.logprobs) = (choice, text.to_owned(), logprobs);
    delta
}

/// A reply with one choice for each delta.
fn reply(deltas: &[Delta]) -> Reply {
    let mut reply = Reply::default();
    (reply.usage.prompt_tokens, reply.usage.completion_tokens) = (3, deltas.len());
    for delta in deltas {
        let mut choice = Choice::default();
        choice.index = delta.choice;
        choice.append(delta);
        reply.choices.push(choice);
    }
    reply
}

fn chunks(endpoint: Endpoint, body: Value, events: Vec<(usize, Event)>) -> Vec<Value> {
    let mut chunker = Chunker::new(&parse(endpoint, body).unwrap(), "model", "fp");
    events
        .into_iter()
        .flat_map(|(prompt, event)| chunker.push(prompt, event))
        .map(|chunk| json!(chunk))
        .collect()
}

fn events(prompt: usize, deltas: &[Delta]) -> Vec<(usize, Event)> {
    let reply = reply(deltas);
    let finishes: Vec<_> = reply.choices.iter().map(|choice| Event::Finish(choice.clone().into())).collect();
    let events = deltas.iter().cloned().map(Event::Delta).chain(finishes).chain([Event::Done(reply.into())]);
    events.map(|event| (prompt, event)).collect()
}

#[test]
fn a_prompt_may_be_text_ids_or_a_list_of_either() {
    let inputs = |prompt| {
        let call = parse(Endpoint::Completions, json!({"prompt": prompt})).unwrap();
        call.requests.iter().map(|request| request.input().unwrap().clone()).collect::<Vec<_>>()
    };
    assert_eq!(inputs(json!("a")), [Input::Text("a".into())]);
    assert_eq!(inputs(json!([1, 2])), [Input::Tokens(vec![1, 2])]);
    assert_eq!(inputs(json!(["a", [3]])), [Input::Text("a".into()), Input::Tokens(vec![3])]);
}

#[test]
fn text_completions_are_raw_and_default_to_16_tokens_under_one_seed() {
    let call = parse(Endpoint::Completions, json!({"prompt": ["a", "b"], "raw": false})).unwrap();
    let [first, second] = &call.requests[..] else { panic!() };
    assert_eq!((first.field("max_tokens"), first.field("raw")), (Some(json!(16)), Some(json!(true))));
    assert_eq!(first.field("seed").unwrap(), second.field("seed").unwrap());
}

#[test]
fn a_suffix_goes_between_the_prompt_and_the_reply() {
    let body = json!({"prompt": "def f(", "suffix": "):", "stop_token_ids": [0]});
    let request = &parse(Endpoint::Completions, body).unwrap().requests[0];
    // The layout in Qwen2.5-Coder's technical report.
    assert_eq!(
        request.input(),
        Some(&Input::Text("<|fim_prefix|>def f(<|fim_suffix|>):<|fim_middle|>".into()))
    );
    assert_eq!(request.field("stop_token_ids"), Some(json!([0, 1])));
}

#[test]
fn a_list_with_no_limit_is_bounded_by_its_candidates() {
    let body = json!({"prompt": ["a", "b"], "max_tokens": -1, "logprobs": 100, "n": 5});
    assert_eq!(
        parse(Endpoint::Completions, body).unwrap().requests[1].field("max_tokens"),
        Some(json!(5000))
    );
}

#[test]
fn a_bad_body_names_its_field() {
    let cases = [
        (Endpoint::Chat, "messages", json!({"model": "x"})),
        (Endpoint::Chat, "stream", json!({"prompt": "a", "stream": "yes"})),
        (Endpoint::Completions, "messages", json!({"messages": [{"role": "user", "content": "a"}]})),
        (Endpoint::Completions, "prompt", json!({"prompt": ["a", null]})),
        (Endpoint::Completions, "prompt", json!({"prompt": vec!["a"; 257]})),
        (Endpoint::Completions, "prompt", json!({"prompt": ["a", "b"], "n": 1000})),
    ];
    for (endpoint, param, body) in cases {
        assert_eq!(parse(endpoint, body).unwrap_err().param(), Some(param));
    }
}

#[test]
fn echo_puts_the_prompt_first_with_offsets_in_characters() {
    let crab = "🦀".as_bytes();
    let generated =
        vec![logprob(&crab[..2], Some(-1.0)), logprob(&crab[2..], Some(-2.0)), logprob(b"!", Some(-3.0))];
    let mut reply = reply(&[delta(0, "🦀!", generated)]);
    let mut echo = Echo::default();
    echo.text = "é b".to_owned();
    echo.logprobs =
        Some(vec![logprob(b"<s>", None), logprob("é".as_bytes(), Some(-4.0)), logprob(b" b", Some(-5.0))]);
    reply.echo = Some(echo);

    let response = json!(Response::new(&reply));
    let choice = &response["choices"][0];
    assert_eq!((&response["object"], &choice["text"]), (&json!("text_completion"), &json!("é b🦀!")));
    let logprobs = &choice["logprobs"];
    assert_eq!(logprobs["tokens"], json!(["<s>", "é", " b", r"bytes:\xf0\x9f", r"bytes:\xa6\x80", "!"]));
    assert_eq!(logprobs["token_logprobs"], json!([null, -4.0, -5.0, -1.0, -2.0, -3.0]));
    assert_eq!(logprobs["text_offset"], json!([0, 0, 1, 3, 3, 4]));
    assert_eq!(
        (&logprobs["top_logprobs"][0], &logprobs["top_logprobs"][2]),
        (&json!(null), &json!({" b": -5.0}))
    );
}

#[test]
fn a_message_of_only_tool_calls_has_null_content() {
    let mut reply = reply(&[delta(0, "", vec![])]);
    reply.choices[0].tool_calls.push(ToolCall::new("call_1", "f", "{}"));
    let call = json!({"id": "call_1", "type": "function", "function": {"name": "f", "arguments": "{}"}});
    let response = json!(Response::new(&reply).stored("r1", true));
    assert_eq!(
        response["choices"][0]["message"],
        json!({"role": "assistant", "content": null, "tool_calls": [call]})
    );
    assert_eq!(
        (&response["pellucid"]["run_id"], &response["pellucid"]["cached"]),
        (&json!("r1"), &json!(true))
    );
}

#[test]
fn every_chunk_has_a_choice_unless_usage_is_asked_for() {
    let deltas = [delta(1, "b", vec![]), delta(0, "a", vec![])];
    let plain = chunks(Endpoint::Chat, json!({"prompt": "x", "n": 2}), events(0, &deltas));
    let indexes: Vec<_> = plain.iter().map(|chunk| chunk["choices"][0]["index"].as_u64().unwrap()).collect();
    assert_eq!(indexes, [0, 1, 1, 0, 1, 0]);
    assert_eq!(plain[0]["choices"][0]["delta"], json!({"role": "assistant", "content": ""}));
    assert!(plain[5]["pellucid"]["settings"].is_object());

    let body = json!({"prompt": "x", "n": 2, "stream_options": {"include_usage": true}});
    let last = chunks(Endpoint::Chat, body, events(0, &deltas)).pop().unwrap();
    assert_eq!((&last["choices"], &last["usage"]["total_tokens"]), (&json!([]), &json!(5)));
}

#[test]
fn a_list_of_prompts_numbers_its_choices_in_order_and_sums_usage() {
    let deltas = [delta(0, "a", vec![]), delta(1, "b", vec![])];
    let call = parse(Endpoint::Completions, json!({"prompt": ["x", "y"], "n": 2})).unwrap();
    let events = [events(1, &deltas), events(0, &deltas)].concat();
    let mut gatherer = Gatherer::new(call, 2);
    events.iter().for_each(|(prompt, event)| gatherer.push(*prompt, event.clone()));
    let response = json!(gatherer.finish(&Tokenizer::from_tokens(["a"])));
    assert_eq!(
        (&response["choices"][3]["index"], &response["usage"]["prompt_tokens"]),
        (&json!(3), &json!(6))
    );

    let chunks = chunks(Endpoint::Completions, json!({"prompt": ["x", "y"], "n": 2}), events);
    let indexes: Vec<_> = chunks.iter().map(|chunk| chunk["choices"][0]["index"].as_u64().unwrap()).collect();
    assert_eq!(indexes, [2, 3, 2, 3, 0, 1, 0, 1]);
}

#[test]
fn errors_take_openais_shape_and_status() {
    let response =
        ErrorResponse::from(&Error::new(ErrorKind::ContextLength, "too long").with_param("prompt"));
    let error = json!({
        "message": "too long", "type": "invalid_request_error", "param": "prompt", "code": "context_length_exceeded",
    });
    assert_eq!((response.status, json!(response)), (400, json!({"error": error})));
}
