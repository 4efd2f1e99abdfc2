//! Calls are held to their schema on any model.

use pellucid::{Choice, Event, FinishReason, Request, ResponseFormat, Tool, ToolChoice, WarningCode};
use serde_json::{Value, json};

use crate::fake::{Fake, id};
use crate::{choice, run, warns};

const NO_TOOLS: &str = "{% for m in messages %}{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}»";
const LLAMA3: &str =
    r#"{# <|start_header_id|> "parameters": #}{{ tools | tojson }}{{ messages[0].content }}»"#;

fn request() -> Request {
    let schema = json!({"type": "object", "properties": {"city": {"type": "string", "maxLength": 8}},
        "required": ["city"], "additionalProperties": false});
    let tools = [Tool::new("weather", "", schema.clone()), Tool::new("time", "", schema)];
    Request::chat("Hi").tools(tools).temperature(0.0).max_tokens(200)
}

fn tagged(name: &str, arguments: &str) -> String {
    format!("<tool_call>\n{{\"name\": \"{name}\", \"arguments\": {arguments}}}\n</tool_call>")
}

fn calls(choice: &Choice) -> Vec<(&str, String)> {
    let city =
        |arguments| serde_json::from_str::<Value>(arguments).unwrap()["city"].as_str().unwrap().to_owned();
    choice.tool_calls.iter().map(|call| (&*call.name, city(&call.arguments))).collect()
}

fn with_template(mut fake: Fake, template: &str) -> Fake {
    fake.template = Some(template.into());
    fake
}

#[test]
fn the_model_may_speak_and_then_call_twice() {
    let (first, second) = (tagged("weather", r#"{"city": "Paris"}"#), tagged("time", r#"{"city": "Lyon"}"#));
    for specials in [2, 6] {
        let mut fake = Fake::saying(&[&format!("Wait.\n{first}\n{second}")]);
        fake.specials = specials;
        let engine = fake.engine();
        let both = choice(&engine, request());
        assert_eq!((&*both.text, both.finish_reason), ("Wait.", FinishReason::ToolCalls));
        assert_eq!(calls(&both), [("weather", "Paris".into()), ("time", "Lyon".into())]);
        assert_ne!(both.tool_calls[0].id, both.tool_calls[1].id);
        assert_eq!(choice(&engine, request().parallel_tool_calls(false)).tool_calls, both.tool_calls[..1]);
        assert!(choice(&engine, request().tool_choice(ToolChoice::None)).tool_calls.is_empty());
    }
}

#[test]
fn a_call_that_the_model_chose_is_still_held_to_its_schema() {
    let hermes = Fake::saying(&[&tagged("weather", r#"{"city": 5}"#)]);
    let llama = with_template(Fake::saying(&[r#"{"name": "weather", "parameters": {"city": 5}}"#]), LLAMA3);
    for fake in [hermes, llama] {
        assert_eq!(calls(&choice(&fake.engine(), request()))[0].0, "weather");
    }
}

#[test]
fn the_draw_that_chose_a_bare_call_does_not_bias_its_first_token() {
    // Text takes the lower half of the draws, so a reused number would never pick the lower of the openers.
    let fake = Fake::new(|_, logits| {
        logits[id("A") as usize] = 50.0 + 2f32.ln();
        (logits[id("{") as usize], logits[id("{\"") as usize]) = (50.0, 50.0);
    });
    let request = request().temperature(1.0).seed(1).max_tokens(60).n(200);
    let reply = with_template(fake, LLAMA3).engine().generate(request).unwrap();
    let opening = |token| reply.choices.iter().filter(|choice| choice.token_ids[0] == id(token)).count();
    // 50 each, give or take four standard deviations.
    assert!((25..=75).contains(&opening("{")) && (25..=75).contains(&opening("{\"")));
}

#[test]
fn a_forced_call_works_on_any_model_at_any_budget_that_is_accepted() {
    for template in [crate::fake::CHATML, NO_TOOLS, LLAMA3] {
        let engine = with_template(Fake::random(), template).engine();
        for budget in 20..70 {
            let request = request().temperature(1.0).seed(budget as u64).max_tokens(budget);
            let named = request.clone().tool_choice(ToolChoice::Named("time".into()));
            if engine.prepare(named.clone()).is_err() {
                assert!(budget < 45);
                continue;
            }
            let (named, required) =
                (choice(&engine, named), choice(&engine, request.tool_choice(ToolChoice::Required)));
            assert!(matches!(calls(&named)[..], [("time", _)]) && !calls(&required).is_empty());
            assert_eq!((&*named.text, &*required.text), ("", ""));
        }
    }
}

#[test]
fn a_template_without_tools_is_told_of_them_in_the_prompt() {
    let call = r#"{"name": "time", "arguments": {"city": "Lyon"}}"#;
    let reply = run(&with_template(Fake::saying(&[call]), NO_TOOLS).engine(), request().trace(1));
    assert_eq!(calls(&reply.choices[0]), [("time", "Lyon".into())]);
    assert!(warns(&reply, WarningCode::GenericDialect) && reply.prompt.unwrap().contains("\"weather\""));
    let engine = with_template(Fake::saying(&["red fox"]), NO_TOOLS).engine();
    assert_eq!(choice(&engine, request()).text, "red fox");
    let forced = engine.prepare(request().tool_choice(ToolChoice::Named("time".into()))).unwrap();
    assert!(forced.prompt().text.contains("\"time\"") && !forced.prompt().text.contains("weather"));
}

#[test]
fn arguments_stream_in_pieces_after_the_name() {
    let engine = Fake::saying(&[&tagged("time", r#"{"city": "Lyon"}"#)]).engine();
    let pieces = engine.stream(request()).unwrap().flat_map(|event| match event.unwrap() {
        Event::Delta(delta) => delta.tool_calls,
        _ => Vec::new(),
    });
    let names: Vec<_> = pieces.map(|piece| piece.name).collect();
    assert!(names.len() > 3 && names[0].as_deref() == Some("time") && names[1..].iter().all(Option::is_none));
}

#[test]
fn under_a_schema_the_model_either_calls_or_answers_in_json() {
    let request = request().response_format(ResponseFormat::JsonObject);
    let calling = choice(&Fake::saying(&[&tagged("time", r#"{"city": "Lyon"}"#)]).engine(), request.clone());
    assert_eq!((calls(&calling), &*calling.text), (vec![("time", "Lyon".into())], ""));
    let answering = choice(&Fake::saying(&[r#"{"a": 1}"#]).engine(), request);
    assert_eq!((answering.tool_calls.len(), &*answering.text), (0, r#"{"a": 1}"#));
}

#[test]
fn a_call_without_a_tag_is_told_from_an_answer_that_starts_alike() {
    let request = request().response_format(ResponseFormat::JsonObject);
    let reply = |text| choice(&with_template(Fake::saying(&[text]), LLAMA3).engine(), request.clone());
    let calling = reply(r#"{"name": "time", "parameters": {"city": "Lyon"}}"#);
    assert_eq!((calls(&calling), &*calling.text), (vec![("time", "Lyon".into())], ""));
    for answer in [r#"{"name": "tim"}"#, r#"{"name": "time", "age": 3}"#, r#"{"a": 1}"#] {
        assert_eq!((reply(answer).tool_calls.len(), &*reply(answer).text), (0, answer));
    }
}

#[test]
fn only_allowed_tools_are_called_and_a_format_is_for_answers_alone() {
    let engine = Fake::saying(&[&tagged("weather", r#"{"city": "Lyon"}"#)]).engine();
    let allowed = json!({"mode": "required", "tools": [{"type": "function", "function": {"name": "time"}}]});
    let fields = json!({"tool_choice": {"type": "allowed_tools", "allowed_tools": allowed}});
    let request = request().response_format(ResponseFormat::JsonObject).with_json(fields).unwrap();
    assert!(engine.prepare(request.clone()).unwrap().prompt().text.contains("weather"));
    assert_eq!(calls(&choice(&engine, request))[0].0, "time");
}

#[test]
fn a_stop_string_is_not_found_in_a_calls_tag() {
    let engine = Fake::saying(&[&tagged("time", r#"{"city": "Lyon"}"#)]).engine();
    for request in [request(), request().response_format(ResponseFormat::JsonObject)] {
        assert_eq!(calls(&choice(&engine, request.stop(["call", "<"]))), [("time", "Lyon".into())]);
    }
}

#[test]
fn stepping_back_from_a_call_does_not_leave_the_answer_unconstrained() {
    // `Par` is held back, and no line break may follow the tag.
    let engine = Fake::saying(&["<think>Par</think><tool_call>", "<think>Par</think>red fox"]).engine();
    let request = request().response_format(ResponseFormat::JsonObject).ban(["Paris"]).ban_token_ids([10]);
    let choice = choice(&engine, request);
    assert_eq!((choice.finish_reason, &*choice.text), (FinishReason::ContentFilter, ""));
}

#[test]
fn bans_hold_in_arguments() {
    let engine = Fake::saying(&[&tagged("time", r#"{"city": "Paris"}"#)]).engine();
    let choice = choice(&engine, request().ban(["paris", "tool"]));
    assert!(!calls(&choice)[0].1.to_lowercase().contains("paris"));
}

#[test]
fn a_call_that_the_bans_rule_out_is_a_dead_end_with_no_stray_markup() {
    let request = request().tool_choice(ToolChoice::Required).ban(["city"]);
    let choice = choice(&Fake::random().engine(), request);
    assert_eq!((choice.finish_reason, &*choice.text), (FinishReason::ContentFilter, ""));
}
