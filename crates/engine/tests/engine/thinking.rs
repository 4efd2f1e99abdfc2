//! Thinking is kept apart from the answer, and leaves room for it.

use pellucid::{Request, ResponseFormat, StopCause};
use serde_json::{Map, Value, json};

use crate::fake::Fake;
use crate::{choice, run};

pub fn enabled() -> Map<String, Value> {
    Map::from_iter([("enable_thinking".into(), true.into())])
}

fn chat() -> Request {
    Request::chat("Hi").temperature(0.0).max_tokens(100)
}

#[test]
fn thinking_is_split_off_whoever_opens_it_and_stops_act_on_the_answer_alone() {
    let engine = Fake::saying(&["<think>\nred\nfox\n</think>\n\nParis\nLyon"]).engine();
    for request in [chat(), chat().chat_template_kwargs(enabled())] {
        let choice = choice(&engine, request.stop(["\n"]));
        assert_eq!((choice.reasoning.as_deref(), &*choice.text), (Some("red\nfox"), "Paris"));
    }
}

#[test]
fn a_user_who_types_the_tag_opens_no_thinking() {
    let choice =
        choice(&Fake::saying(&["red"]).engine(), chat().with_input(pellucid::Input::Text("<think>".into())));
    assert_eq!((choice.reasoning, &*choice.text), (None, "red"));
}

#[test]
fn reasoning_budget_closes_the_thinking() {
    let engine = Fake::saying(&["<think>\nabcdefgh", "<think>\nabc</think>red"]).engine();
    let reply = run(&engine, chat().chat_template_kwargs(enabled()).reasoning_budget(3));
    let choice = &reply.choices[0];
    assert_eq!(
        (choice.reasoning.as_deref(), &*choice.text, reply.usage.reasoning_tokens),
        (Some("abc"), "red", 3)
    );
}

#[test]
fn an_effort_reaches_the_template_and_none_turns_thinking_off() {
    let mut fake = Fake::saying(&["<think>abc</think>fox", "<think></think>red"]);
    fake.template =
        Some("{# <think> #}{{ enable_thinking }} {{ reasoning_effort }} {{ messages[0].content }}»".into());
    let engine = fake.engine();
    let prompt = |request| engine.prepare(request).unwrap().prompt().text.to_lowercase();
    assert_eq!(prompt(chat().reasoning_effort("low")), "true low hi»");
    assert_eq!(prompt(chat().reasoning_effort("none")), "false none hi»");
    for request in [chat().reasoning_effort("none"), chat().enable_thinking(false)] {
        let choice = choice(&engine, request);
        assert_eq!((choice.reasoning, &*choice.text), (None, "red"));
    }
}

#[test]
fn a_schema_leaves_the_thinking_free_whoever_opens_it() {
    let engine = Fake::saying(&["<think>\nnot JSON</think>{\"a\": 1}"]).engine();
    for request in [chat(), chat().chat_template_kwargs(enabled())] {
        let choice = choice(&engine, request.response_format(ResponseFormat::JsonObject));
        assert_eq!((choice.reasoning.as_deref(), &*choice.text), (Some("not JSON"), "{\"a\": 1}"));
    }
}

#[test]
fn a_spelled_out_tag_lets_nothing_slip_past_the_schema() {
    let mut fake = Fake::saying(&["<think>\nred</think>x"]);
    fake.specials = 2;
    let choice = choice(&fake.engine(), chat().chat_template_kwargs(enabled()).choice(["fox"]));
    assert_eq!((choice.reasoning.as_deref(), &*choice.text), (Some("red"), "fox"));
}

#[test]
fn endless_thinking_leaves_room_for_valid_json_at_every_budget() {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    for specials in [2, 6] {
        let mut fake = Fake::saying(&[&format!("<think>\n{}", "abcdefg ".repeat(20))]);
        fake.specials = specials;
        let engine = fake.engine();
        let mut answered = 0;
        for (budget, kwargs) in (0..40).flat_map(|budget| [(budget, enabled()), (budget, Map::new())]) {
            let request = chat().chat_template_kwargs(kwargs).schema(schema.clone()).max_tokens(budget);
            let Ok(prepared) = engine.prepare(request) else { continue };
            let choice = prepared.generate().unwrap().choices.remove(0);
            assert!(serde_json::from_str::<Value>(&choice.text).unwrap()["n"].is_number());
            assert!(choice.token_ids.len() <= budget && choice.stop_cause != StopCause::DeadEnd);
            answered += 1;
        }
        assert!(answered > 50);
    }
}

#[test]
fn bans_hold_in_the_thinking_and_spare_its_tags() {
    let engine = Fake::saying(&["<think>\nParis</think>red", "<think>\nfox</think>red"]).engine();
    let request = chat().ban(["Paris", "think"]).logit_bias([(80, -100.0), (crate::fake::id("Par"), -100.0)]);
    let choice = choice(&engine, request);
    assert_eq!((choice.reasoning.as_deref(), &*choice.text), (Some("fox"), "red"));
}
