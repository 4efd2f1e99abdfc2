//! JSON is valid however the reply ends.

use pellucid::{
    ContextOverflow, ErrorKind, FinishReason, OnLoop, Request, ResponseFormat, StopCause, Tool, ToolChoice,
    WarningCode,
};
use serde_json::{Value, json};

use crate::fake::{EOS, Fake, TEXT, greedy, id};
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
    assert!(error.to_string().contains("tokens, but `max_tokens` is 8"), "{error}");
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

#[test]
fn every_mixture_of_features_ends_in_valid_json_or_a_dead_end_within_its_budget() {
    let schema = json!({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]});
    // Fond of tags, of repeating itself and of the banned text.
    let fake = || {
        Fake::new(|tokens, logits| {
            logits[EOS as usize..].iter_mut().for_each(|logit| *logit += 4.0);
            logits[tokens[tokens.len() - 2] as usize] += 7.0;
            ["Par", "is", "\"", "\n"].iter().for_each(|token| logits[id(token) as usize] += 4.0);
        })
    };
    let engines = [fake().engine(), Fake { specials: 2, ..fake() }.engine()];
    for seed in 0..1024_u64 {
        let (has, budget) = (|feature: u32| seed >> feature & 1 == 1, 45 + seed as usize % 61);
        let mut request =
            Request::chat("Hi").seed(seed).max_tokens(budget).logprobs(true).token_healing(has(0));
        let tools = [Tool::new("f", "", schema.clone())];
        request = match (has(1), has(2)) {
            (false, false) => request.schema(schema.clone()),
            (false, true) => request.tools(tools).tool_choice(ToolChoice::Required).max_tokens(budget + 20),
            (true, false) if !has(9) => request.tools(tools).schema(schema.clone()),
            (true, _) => request.tools(tools),
        };
        type Feature = fn(Request) -> Request;
        let features: [Feature; 6] = [
            |request| request.chat_template_kwargs(crate::thinking::enabled()),
            |request| request.reasoning_budget(5),
            |request| request.ban(["paris"]).ban_regex([r"\bis\b"]),
            |request| request.on_loop(OnLoop::Stop),
            |request| request.stop(["isis", "\n\n"]).stop_token_ids([id("\"")]),
            |request| request.context(400).context_overflow(ContextOverflow::DropOldest),
        ];
        for (_, feature) in (3..).zip(features).filter(|&(bit, _)| has(bit)) {
            request = feature(request);
        }
        let prepared = engines[usize::from(has(9))].prepare(request).unwrap();
        let choice =
            prepared.generate().unwrap_or_else(|error| panic!("seed {seed}: {error}")).choices.remove(0);
        assert!(choice.token_ids.len() <= prepared.max_tokens());
        let mut values: Vec<&str> = choice.tool_calls.iter().map(|call| &*call.arguments).collect();
        if values.is_empty() && prepared.settings().is_constrained() {
            values.push(&choice.text);
        }
        assert!(values.iter().all(|value| parsed(value)["a"].is_string()), "seed {seed}: {choice:?}");
        let shown = [values, vec![&choice.text, choice.reasoning.as_deref().unwrap_or("")]].concat();
        assert!(!has(5) || shown.iter().all(|text| !text.to_lowercase().contains("paris")), "seed {seed}");
    }
}

#[test]
fn an_object_has_undeclared_keys_only_under_extra_keys() {
    let (invented, declared) = (r#"{"a":1,"b":2}"#, r#"{"a":1}"#);
    let engine = Fake::saying(&[invented, declared]).engine();
    let schema = json!({"type": "object", "properties": {"a": {}}});
    let request = greedy().schema(schema.clone()).max_tokens(20);
    assert_eq!(parsed(&choice(&engine, request.clone()).text).get("b"), None);
    assert_eq!(choice(&engine, request.clone().extra_keys(true)).text, invented);

    // A stored reply stands in for a request only if the keys that it may have are the same.
    let key = |request: Request| engine.prepare(request).unwrap().key();
    assert_ne!(key(request.clone()), key(request.extra_keys(true)));
    let stated = greedy().schema(json!({"properties": {"a": {}}, "additionalProperties": false}));
    assert_eq!(key(stated.clone()), key(stated.extra_keys(true)));
}

#[test]
fn only_a_valid_document_can_be_forced_through_start_token_ids() {
    let engine = Fake::random().engine();
    let set = json!({"type": "array", "items": {"type": "string"}, "uniqueItems": true, "contains": {"const": "a"}});
    let either = json!({"type": "object", "oneOf": [{"required": ["a"]}, {"required": ["b"]}]});
    for (schema, document, is_valid) in [
        (&set, r#"["ab","a","b"]"#, true),
        (&set, r#"["a","b","b"]"#, false),
        (&set, r#"["b"]"#, false),
        (&either, r#"{"a":1}"#, true),
        (&either, r#"{"b":1}"#, true),
        (&either, r#"{"a":1,"b":1}"#, false),
    ] {
        let request = greedy().schema(schema.clone()).start_token_ids(TEXT.encode_exact(document.as_bytes()));
        let choice = choice(&engine, request.max_tokens(50));
        assert_eq!(
            (choice.text == document, choice.stop_cause != StopCause::DeadEnd),
            (is_valid, is_valid),
            "{document}"
        );
    }
}

#[test]
fn a_stream_never_shows_a_repeat_that_is_taken_back() {
    let engine = Fake::saying(&[r#"["fox","fox"]"#, r#"["fox","red"]"#]).engine();
    let request = greedy()
        .schema(json!({"type": "array", "items": {"enum": ["fox", "foxes", "red"]}, "uniqueItems": true}));
    let text = choice(&engine, request.max_tokens(30)).text;
    assert_eq!(parsed(&text)[1], "red");
}

#[test]
fn a_tool_with_a_faulty_schema_is_a_warning_unless_it_is_strict() {
    let engine = Fake::random().engine();
    let request = |strict: bool| {
        let parameters = json!({"properties": {"v": {"$ref": "#/$defs/Gone"}}, "required": ["v"]});
        let tool = json!({"type": "function", "function": {"name": "find", "strict": strict, "parameters": parameters}});
        Request::chat("Hi")
            .with_json(json!({"tools": [tool], "tool_choice": "required", "max_tokens": 60}))
            .unwrap()
    };
    let names_both = |message: &str| message.contains("`find`") && message.contains("`#/properties/v`");
    let reply = run(&engine, request(false));
    assert!(reply.warnings.iter().any(|warning| names_both(&warning.message)));
    assert!(parsed(&reply.choices[0].tool_calls[0].arguments).get("v").is_some());
    let error = engine.prepare(request(true)).unwrap_err();
    assert!(error.param() == Some("tools") && names_both(&error.to_string()), "{error}");
}

#[test]
fn every_integer_of_a_range_can_be_written_and_an_old_run_still_replays() {
    for (least, most, step) in [(-1, 1, 1), (-5, 5, 1), (-9, 50, 1), (-11, 3, 3), (-12, -2, 1)] {
        let schema = json!({"type": "integer", "minimum": least, "maximum": most, "multipleOf": step});
        let request = Request::raw("»").temperature(0.0).max_tokens(9).schema(schema);
        for text in (least..=most.min(10)).filter(|value| value % step == 0).map(|value| value.to_string()) {
            assert_eq!(choice(&Fake::saying(&[&text]).engine(), request.clone()).text, text);
        }
    }
    let engine = Fake::saying(&["-1", "1"]).engine();
    let request =
        Request::raw("»").temperature(0.0).schema(json!({"type": "integer", "minimum": -1, "maximum": 1}));
    let mut settings = engine.generate(request).unwrap().settings;
    settings.remove("no_small_negatives");
    assert_eq!(choice(&engine, Request::raw("»").with_stored_settings(settings).unwrap()).text, "1");
}
