//! Responses and Messages, for replies that no small model can be made to write.

use pellucid_engine::{Delta, Input, Message, Tokenizer, ToolCallDelta};
use pellucid_wire::{Answer, ErrorResponse, Memory, MessagesAnswer, ResponsesAnswer, Turn};
use serde_json::{Value, json};

use crate::{delta, reply};

fn responses(body: Value, memory: &Memory) -> pellucid_engine::Result<Turn<ResponsesAnswer>> {
    Turn::responses(serde_json::from_value(body).unwrap(), "model", memory)
}

fn messages() -> MessagesAnswer {
    let body = json!({"messages": [{"role": "user", "content": "a"}]});
    Turn::messages(serde_json::from_value(body).unwrap(), "model", &Tokenizer::from_tokens(["a"]))
        .unwrap()
        .answer
}

/// Answers `body` with `text`, and gives the response.
fn respond(body: Value, text: &str, memory: &Memory) -> Value {
    responses(body, memory).unwrap().answer.whole(&reply(&[delta(0, text, Vec::new())]), None)
}

/// Some text, and pieces of calls: each its index, its name if it starts, and more of its arguments.
fn with_calls(text: &str, pieces: &[(usize, Option<&str>, &str)]) -> Delta {
    let mut delta = delta(0, text, Vec::new());
    for &(index, name, arguments) in pieces {
        let (mut piece, name) = (ToolCallDelta::default(), name.map(str::to_owned));
        (piece.index, piece.id, piece.name, piece.arguments) = (index, name.clone(), name, arguments.into());
        delta.tool_calls.push(piece);
    }
    delta
}

#[test]
fn a_call_ends_before_the_text_that_came_in_the_same_delta() {
    let deltas = [
        with_calls("Let me look.", &[(0, Some("f"), "{")]),
        with_calls("And", &[(0, None, "}"), (1, Some("g"), "{"), (1, None, "}")]),
    ];
    let mut answer = responses(json!({"input": "a"}), &Memory::default()).unwrap().answer;
    deltas.iter().for_each(|delta| drop(answer.delta(delta)));
    let last = answer.finish(&reply(&deltas[..1]), None).pop().unwrap();
    let said = |item: &Value| json!([item["content"][0]["text"], item["name"], item["arguments"]]);
    assert_eq!(
        last["response"]["output"].as_array().unwrap().iter().map(said).collect::<Value>(),
        json!([["Let me look.", null, null], [null, "f", "{}"], ["And", null, null], [null, "g", "{}"]])
    );
}

#[test]
fn an_empty_reply_has_one_empty_text() {
    let empty = reply(&[delta(0, "", Vec::new())]);
    assert_eq!(messages().whole(&empty, None)["content"], json!([{"type": "text", "text": ""}]));
    let events: Value = messages().finish(&empty, None).iter().map(|event| event["type"].clone()).collect();
    assert_eq!(events, json!(["content_block_start", "content_block_stop", "message_delta", "message_stop"]));
}

#[test]
fn a_failure_ends_a_stream_in_each_apis_own_way() {
    let error = ErrorResponse::new(500, "request_failed", "no");
    assert_eq!(
        messages().fail(&error),
        [json!({"type": "error", "error": {"type": "api_error", "message": "no"}})]
    );
    let events = responses(json!({"input": "a"}), &Memory::default()).unwrap().answer.fail(&error);
    assert_eq!(
        (&events[0]["type"], &events[0]["response"]["status"]),
        (&json!("response.failed"), &json!("failed"))
    );
    assert_eq!(events[0]["response"]["error"], json!({"code": "server_error", "message": "no"}));
}

#[test]
fn the_memory_is_bounded_and_forgets_the_least_recently_used() {
    let (memory, text) = (Memory::with_limit(100_000), "x".repeat(10_000));
    let [used, unused] = [(); 2].map(|()| respond(json!({"input": text}), "b", &memory)["id"].clone());
    let is_kept = |id: &Value| responses(json!({"previous_response_id": id}), &memory).is_ok();
    for _ in 0..50 {
        respond(json!({"input": text}), "b", &memory);
        assert!(is_kept(&used) && memory.bytes() <= 100_000);
    }
    assert!(!is_kept(&unused) && memory.bytes() > 80_000);
    let too_large = respond(json!({"input": text.repeat(11)}), "b", &memory);
    assert!(!is_kept(&too_large["id"]) && is_kept(&used));
}

#[test]
fn a_conversation_outlives_its_first_responses() {
    let (memory, mut id, mut expected) = (Memory::with_limit(10_000), Value::Null, Vec::new());
    for turn in 0..12 {
        id = respond(json!({"input": turn.to_string(), "previous_response_id": id}), "b", &memory)["id"]
            .clone();
        expected.extend([Message::user(turn.to_string()), Message::assistant("b")]);
    }
    let request = responses(json!({"previous_response_id": id}), &memory).unwrap().request;
    assert_eq!(request.input(), Some(&Input::Messages(expected)));
}

#[test]
fn references_cannot_multiply_a_body_without_bound() {
    let memory = Memory::default();
    let id = respond(json!({"input": "a"}), &"x".repeat(1 << 20), &memory)["output"][0]["id"].clone();
    let body = |count| json!({"input": vec![json!({"id": id}); count]});
    assert!(responses(body(8), &memory).is_ok());
    assert_eq!(responses(body(9), &memory).err().unwrap().param(), Some("input"));
}
