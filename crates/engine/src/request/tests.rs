use serde_json::{Value, json};

use super::*;
use crate::error::{Error, Result};
use crate::reply::WarningCode;

fn model(generation_config: Value) -> ModelDefaults {
    let generation_config = serde_json::from_value(generation_config).unwrap();
    ModelDefaults {
        generation_config,
        context: 2048,
        vocab: 1000,
        has_chat_template: true,
        server_bans: 0,
        dialect: None,
        lists_tools: true,
    }
}

fn resolve(fields: Value) -> Result<Resolved> {
    Request::chat("Hi").seed(1).with_json(fields)?.resolve(&model(json!({})))
}

fn settings(fields: Value) -> Settings {
    resolve(fields).unwrap().settings
}

fn refused(fields: Value) -> Error {
    resolve(fields.clone()).err().unwrap_or_else(|| panic!("{fields} was accepted"))
}

fn weather() -> Value {
    json!([{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}])
}

#[test]
fn the_request_beats_the_preset_which_beats_the_model() {
    let model = model(json!({"temperature": 0.6, "top_p": 0.8, "top_k": 20, "eos_token_id": [1, 2]}));
    let request = Request::chat("Hi").preset(Preset::Creative).temperature(0.3);
    let settings = request.resolve(&model).unwrap().settings.sampler;
    assert_eq!(["temperature", "top_p", "min_p"].map(|name| *settings.number(name)), [0.3, 0.95, 0.0]);
    assert_eq!(*settings.integer("top_k"), 20);
}

#[test]
fn extract_switches_off_the_models_penalty() {
    let request = Request::chat("Hi").preset(Preset::Extract);
    let settings = request.resolve(&model(json!({"repetition_penalty": 1.1}))).unwrap().settings.sampler;
    assert_eq!(["temperature", "repetition_penalty"].map(|name| *settings.number(name)), [0.0, 1.0]);
}

#[test]
fn the_fallback_preset_yields_to_any_sampler_field() {
    let preset = |request: Request, config| {
        request.fallback_preset(Preset::Chat).resolve(&model(config)).unwrap().settings.preset
    };
    assert_eq!(preset(Request::chat("Hi").seed(7).max_tokens(5), json!({})), Some(Preset::Chat));
    assert_eq!(preset(Request::chat("Hi").top_k(5), json!({})), None);
    assert_eq!(preset(Request::chat("Hi"), json!({"top_k": 5})), None);
}

#[test]
fn settings_parse_back_to_themselves() {
    let requests = [
        json!({}),
        json!({"preset": "code", "top_k": -1, "logit_bias": [[11, 100], [2, -0.1]], "stop": "x", "seed": -5}),
        json!({"guided_json": r#"{"properties": {"why": {}, "answer": {}}}"#, "ban": ["a"], "n": 3, "vote": true}),
        json!({"tools": weather(), "tool_choice": {"type": "function", "function": {"name": "weather"}}}),
        json!({"raw": true, "choice": ["a", "b"], "logprobs": 2, "sampler_order": "llama.cpp", "context": 100}),
        json!({"temperature": 0.123_456_789_012_345_68, "sampler_order": ["temperature"], "vote_regex": "a"}),
    ];
    let model = ModelDefaults { server_bans: 3, ..model(json!({"top_p": 1.0, "max_new_tokens": 9})) };
    for fields in requests {
        let first = Request::chat("Hi").with_json(fields).unwrap().resolve(&model).unwrap().settings;
        let text = Value::from(first.to_json()).to_string();
        let again = Request::tokens([1, 2]).with_json(serde_json::from_str(&text).unwrap()).unwrap();
        let again = again.resolve(&model).unwrap();
        assert_eq!(again.settings, first);
        assert_eq!(Value::from(again.settings.to_json()).to_string(), text);
        assert_eq!(again.warnings, []);
    }
}

#[test]
fn null_means_absent_for_every_field() {
    let nulls: Value = Field::all().iter().map(|field| (field.name, Value::Null)).collect();
    assert_eq!(settings(nulls), settings(json!({})));
}

#[test]
fn other_engines_spellings_mean_the_same() {
    let schema = json!({"type": "integer"});
    let format = json!({"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}});
    let pairs = [
        (json!({"max_completion_tokens": 5.0}), json!({"max_tokens": 5})),
        (json!({"n_predict": 5, "max_tokens": 5}), json!({"max_tokens": 5})),
        (json!({"n_predict": -1}), json!({"max_tokens": -1})),
        (json!({"repeat_penalty": 1.1}), json!({"repetition_penalty": 1.1})),
        (json!({"bad_words": ["a"]}), json!({"ban": "a"})),
        (json!({"guided_regex": "a"}), json!({"regex": "a"})),
        (json!({"guided_grammar": "a"}), json!({"structured_outputs": {"grammar": "a", "json": null}})),
        (json!({"guided_choice": ["a"]}), json!({"structured_outputs": {"choice": ["a"]}})),
        (json!({"json_schema": schema}), format.clone()),
        (json!({"structured_outputs": {"json": schema.to_string()}}), format.clone()),
        (json!({"response_format": {"type": "json_object", "schema": schema}}), format),
        (json!({"logit_bias": {"11": 100}}), json!({"logit_bias": [[11, 100]]})),
        (json!({"logprobs": 3}), json!({"logprobs": false, "top_logprobs": 3})),
    ];
    for (one, other) in pairs {
        assert_eq!(settings(one.clone()), settings(other), "{one}");
    }
}

#[test]
fn an_unknown_field_is_named_in_a_warning() {
    for key in ["temprature", "mirostat", "bank_id", "choices_a_b"] {
        let warnings = resolve(json!({key: 1})).unwrap().warnings;
        assert_eq!(warnings[0].code, WarningCode::UnknownField);
        assert!(warnings[0].message.contains(key));
    }
}

#[test]
fn a_near_miss_of_a_guarantee_is_refused() {
    for key in [
        "bans",
        "BAN",
        "bna",
        "regexp",
        "grammer",
        "choices",
        "responseFormat",
        "bad_word",
        "ban-regex",
        "schema",
    ] {
        let error = refused(json!({key: "a"}));
        assert_eq!(error.param(), Some(key));
        assert!(error.to_string().contains("did you mean"), "{error}");
    }
}

#[test]
fn bad_values_and_conflicts_name_their_field() {
    let cases = [
        ("temperature", json!({"temperature": -1})),
        ("temperature", json!({"temperature": "hot"})),
        ("top_p", json!({"top_p": 1.5})),
        ("top_k", json!({"top_k": -2})),
        ("n", json!({"n": 0})),
        ("n", json!({"n": 1025})),
        ("max_tokens", json!({"max_tokens": 1.5})),
        ("n_predict", json!({"max_tokens": 5, "n_predict": 6})),
        ("trace", json!({"trace": 1001})),
        ("trace", json!({"trace": 1000, "n": 100, "max_tokens": 51})),
        ("context", json!({"context": 2049})),
        ("stop", json!({"stop": ["a".repeat(1025)]})),
        ("logit_bias", json!({"logit_bias": {"1000": 1}})),
        ("logit_bias", json!({"logit_bias": {"1": 101}})),
        ("logit_bias", json!({"logit_bias": {"-1": 1}})),
        ("preset", json!({"preset": "wild"})),
        ("grammar", json!({"regex": "a", "grammar": "b"})),
        ("choice", json!({"choice": []})),
        ("min_tokens", json!({"min_tokens": 5, "max_tokens": 4})),
        ("min_tokens", json!({"min_tokens": 5, "response_format": {"type": "json_object"}})),
        ("ignore_eos", json!({"ignore_eos": true, "tools": weather(), "tool_choice": "required"})),
        ("response_format", json!({"response_format": {"type": "json_schema"}})),
        ("response_format", json!({"response_format": {"type": "json_object", "shema": {}}})),
        ("structured_outputs.regexp", json!({"structured_outputs": {"regexp": "a"}})),
        ("tool_choice", json!({"tool_choice": "required"})),
        ("tool_choice", json!({"tools": weather(), "tool_choice": {"function": {"name": "time"}}})),
        ("vote_regex", json!({"vote_regex": "("})),
        ("prompt", json!({"prompt": [1000]})),
        ("messages", json!({"messages": []})),
        ("messages[0]", json!({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]})),
        ("continue_final_message", json!({"continue_final_message": true})),
    ];
    for (param, fields) in cases {
        let error = refused(fields);
        assert_eq!(error.param(), Some(param), "{error}");
    }
}

#[test]
fn the_builder_meets_the_same_checks() {
    let error = Request::chat("Hi").temperature(f64::NAN).resolve(&model(json!({}))).unwrap_err();
    assert_eq!(error.param(), Some("temperature"));
}

#[test]
fn parts_nulls_and_the_developer_role_read_as_plain_messages() {
    let call = json!({"id": "c", "type": "function", "function": {"name": "f", "arguments": "{\"x\":1}"}});
    let request = Request::from_json(json!({"messages": [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "assistant", "content": null, "refusal": null, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": [{"type": "text", "text": "2"}]},
    ]}))
    .unwrap();
    let mut calling = Message::assistant("");
    calling.tool_calls.push(crate::ToolCall::new("c", "f", "{\"x\":1}"));
    let expected = Input::Messages(vec![Message::system("Be brief."), calling, Message::tool("c", "2")]);
    assert_eq!(request.input(), Some(&expected));
    assert_eq!(Request::from_json(request.to_json().into()).unwrap().input(), Some(&expected));
}

#[test]
fn a_model_without_a_template_continues_plain_text() {
    let base = ModelDefaults { has_chat_template: false, ..model(json!({})) };
    let resolved = Request::chat("Once").resolve(&base).unwrap();
    assert_eq!((resolved.input, resolved.settings.raw), (Input::Text("Once".into()), true));
    assert_eq!(
        Request::messages([Message::user("Hi")]).resolve(&base).unwrap_err().param(),
        Some("messages")
    );
}

#[test]
fn doubtful_settings_get_advice() {
    let codes =
        |fields| resolve(fields).unwrap().warnings.iter().map(|warning| warning.code).collect::<Vec<_>>();
    assert_eq!(codes(json!({"top_k": 40, "top_p": 0.9})), [WarningCode::TopKWithTopP]);
    assert_eq!(codes(json!({"temperature": 1.5})), [WarningCode::HighTemperature]);
    assert_eq!(codes(json!({"temperature": 1.5, "min_p": 0.1})), []);
}

#[test]
fn typed_text_takes_the_fields_kind() {
    let value = |name, text| Field::named(name).unwrap().value_of_text(text);
    assert_eq!(value("top_p", ".5"), json!(0.5));
    assert_eq!(value("ban", "12"), json!("12"));
    assert_eq!(value("logit_bias", r#"{"1": 2}"#), json!({"1": 2}));
    assert_eq!(value("temperature", "nan"), json!("nan"));
}

#[test]
fn the_samplers_settings_keep_their_released_json() {
    let released = concat!(
        r#"{"temperature":1.0,"top_k":0,"top_p":1.0,"min_p":0.0,"typical_p":1.0,"top_n_sigma":0.0,"#,
        r#""xtc_probability":0.0,"xtc_threshold":0.1,"dry_multiplier":0.0,"dry_base":1.75,"dry_allowed_length":2,"#,
        r#""dry_penalty_last_n":64,"dry_sequence_breakers":["\n",":","\"","*"],"repetition_penalty":1.0,"#,
        r#""presence_penalty":0.0,"frequency_penalty":0.0,"logit_bias":{"2":1.0,"11":-1.0},"#,
        r#""sampler_order":"default","seed":1,"#,
    );
    let text = Value::from(settings(json!({"logit_bias": {"11": -1, "2": 1}})).to_json()).to_string();
    assert!(text.starts_with(released), "{text}");
}

#[test]
fn a_refusal_lists_the_fields_concerned_and_its_remedy() {
    let error = refused(json!({"regex": "a", "grammar": "b"}));
    assert_eq!(error.options(), ["regex", "grammar"]);
    assert_eq!(error.remedy(), Some("give one of them"));
}

#[test]
fn the_table_holds_every_preset_of_the_sampler() {
    let FieldKind::Keyword(presets) = Field::named("preset").unwrap().kind else { panic!() };
    assert_eq!(presets, Preset::ALL.map(Preset::name));
}
