//! What a JSON Schema lets through.

use std::sync::Arc;

use pellucid_constraint::{BanSpec, Spec, Tool, Verdict};
use serde_json::{Value, json};

use crate::harness::{BYTES, GPT2, Random, take};
use crate::strict::assert_valid;

/// Checks the documents on each side, and that random ones are valid.
#[track_caller]
fn check(schema: Value, admitted: &[&str], refused: &[&str]) {
    let spec = Spec::JsonSchema(schema.clone());
    admitted.iter().for_each(|text| assert!(BYTES.admits(&spec, text), "{text} should pass {schema}"));
    refused.iter().for_each(|text| assert!(!BYTES.admits(&spec, text), "{text} should fail {schema}"));
    let constraint = BYTES.compile(&spec).unwrap();
    let needed = BYTES.guard(None, &BanSpec::default()).tokens_needed(&constraint).unwrap().unwrap();
    for seed in 0..12 {
        let mut random = Random::new(seed);
        let budget = needed + 8 * seed as usize;
        assert_valid(
            &schema,
            &BYTES.run(BYTES.constrained(&spec), budget, |draw| draw.restless(&mut random)).text,
        );
    }
}

#[test]
fn whitespace_is_bounded() {
    let spec = Spec::JsonSchema(json!({
        "type": "object", "required": ["a"], "x-guidance": {"whitespace_pattern": r"\s+"},
    }));
    for blank in ["\n", " "] {
        let favourites = [blank, "}", "1", "\"", "a", ":", "{"].map(|text| GPT2.token(text));
        let reply = GPT2.run(GPT2.constrained(&spec), 500, |draw| draw.first_of(favourites));
        assert!(reply.text.len() < 30 && !reply.guard.closed_early(), "{:?}", reply.text);
    }
    assert!(BYTES.admits(&spec, "{\r\n    \"a\": [\n\t\t1, 2\n    ]\n}"));
}

#[test]
fn pattern_and_max_length_both_hold() {
    let schema = json!({"type": "string", "pattern": "^[0-9]+$", "maxLength": 3});
    check(schema, &[r#""123""#], &[r#""1234""#, r#""1a""#, r#""""#]);
}

#[test]
fn patterns_mean_what_they_mean_in_javascript() {
    check(json!({"type": "string", "pattern": "^a.b$"}), &[r#""aéb""#], &[r#""a\rb""#, "\"a\u{2028}b\""]);
    check(
        json!({"type": "string", "pattern": r"^\s\S[.\s]$"}),
        &[r#"" x.""#],
        &["\"\u{85}x.\"", "\" \u{feff}.\""],
    );
    check(json!({"type": "string", "pattern": r"\d/\w"}), &[r#""x1/a!""#], &[r#""٣/a""#, r#""1/é""#]);
}

#[test]
fn a_raw_control_character_never_enters_a_string() {
    check(json!({"type": "string", "maxLength": 5}), &[r#""a\tb""#, r#""ééééé""#], &["\"a\tb\"", "\"\n\""]);
}

#[test]
fn properties_keep_their_order() {
    let schema = |first: &str, second: &str| json!({"type": "object", "properties": {first: {}, second: {}}, "required": ["answer", "why"]});
    let (why_first, answer_first) = (r#"{"why":1,"answer":2}"#, r#"{"answer":2,"why":1}"#);
    check(schema("why", "answer"), &[why_first], &[answer_first]);
    check(schema("answer", "why"), &[answer_first], &[why_first]);
}

#[test]
fn keys_are_never_repeated() {
    check(
        json!({"type": "object", "minProperties": 2}),
        &[r#"{"a":{"a":1,"b":2},"b":[{"a":1}]}"#, r#"{"\u0001":1,"\n":2}"#],
        &[r#"{"a":1,"a":2}"#, r#"{"a":{"b":1},"c":[],"a":2}"#, r#"{"\n":1,"\u000a":2}"#],
    );
}

#[test]
fn an_escaped_key_cannot_pass_for_another_property() {
    let schema = json!({"type": "object", "properties": {"a": {"type": "integer"}}});
    check(schema, &[r#"{"a":1,"b":"x"}"#], &[r#"{"\u0061":"x"}"#]);
}

#[test]
fn numbers_keep_within_their_bounds() {
    let half = json!({"type": "number", "exclusiveMinimum": 0, "maximum": 0.5});
    check(half, &["0.5", "0.001"], &["0", "0.0", "-0", "0.51"]);
    check(
        json!({"type": "number", "exclusiveMaximum": 1}),
        &["0.999", "-3"],
        &["1", "0.99999999999999999999"],
    );
    check(json!({"type": "integer", "exclusiveMinimum": 0, "exclusiveMaximum": 3}), &["1", "2"], &["0", "3"]);
    check(json!({"type": "number"}), &["1e300", "-0.30000000000000004"], &["1e999", &"9".repeat(400)]);
    check(
        json!({"type": "number", "minimum": f64::MIN, "maximum": f64::MAX}),
        &["-1.5", "12345678901234567"],
        &[],
    );
    check(json!({"type": "integer", "maximum": 9007199254740995_u64}), &["-7"], &["9007199254740996"]);
    let draft_4 = json!({"$schema": "http://json-schema.org/draft-04/schema#", "type": "integer"});
    check(draft_4, &["0", "-10"], &["-0", &"9".repeat(25)]);
    check(json!({"type": "integer", "multipleOf": 7}), &["-49"], &["50", "70000000000000000000007"]);
}

#[test]
fn no_pair_of_bounds_admits_a_number_outside_it() {
    let bounds = [-100.0, -10.5, -1.0, -0.25, 0.0, 0.001, 0.1, 0.5, 0.55, 1.0, 1.5, 9.99, 10.0, 360.0];
    let mut texts: Vec<String> =
        ["-0", "-0.0", "0.0", "0.00", "0.05", "0.9", "1.0", "1.05", "9", "11"].map(Into::into).into();
    texts.extend(
        bounds
            .iter()
            .flat_map(|&bound: &f64| [format!("{bound}"), format!("{bound:.4}"), format!("{bound:.4}1")]),
    );
    for (index, &low) in bounds.iter().enumerate() {
        for &high in &bounds[index + 1..] {
            for (lower, upper) in [("minimum", "maximum"), ("exclusiveMinimum", "exclusiveMaximum")] {
                let schema = json!({"type": "number", lower: low, upper: high});
                let spec = Spec::JsonSchema(schema.clone());
                for text in &texts {
                    let number: f64 = text.parse().unwrap();
                    let is_inside = (low < number && number < high)
                        || (lower == "minimum" && [low, high].contains(&number));
                    let is_plain = *text == format!("{}", number + 0.0);
                    if !is_inside || is_plain {
                        assert_eq!(BYTES.admits(&spec, text), is_inside, "{text} under {schema}");
                    }
                }
            }
        }
    }
}

#[test]
fn dates_exist_in_the_calendar() {
    check(
        json!({"type": "string", "format": "date"}),
        &[r#""2024-02-29""#, r#""2000-02-29""#, r#""0001-12-31""#],
        &[r#""2023-02-29""#, r#""1900-02-29""#, r#""2024-04-31""#, r#""0000-01-01""#],
    );
    let moment = json!({"type": "string", "format": "date-time"});
    check(moment, &[r#""2024-01-31T23:59:59.5+01:00""#], &[r#""2024-01-31T10:00:60Z""#]);
}

#[test]
fn an_unknown_format_is_a_warning() {
    let schema =
        json!({"properties": {"format": {"format": "phone"}, "n": {"type": "integer", "format": "int32"}}});
    let constraint = BYTES.compile(&Spec::JsonSchema(schema)).unwrap();
    assert!(matches!(constraint.warnings(), [warning] if warning.contains("`phone`")));
}

#[test]
fn a_keyword_from_a_later_draft_is_a_warning() {
    let schema = json!({"$schema": "https://json-schema.org/draft-04/schema", "const": 1});
    let constraint = BYTES.compile(&Spec::JsonSchema(schema)).unwrap();
    assert!(matches!(constraint.warnings(), [warning] if warning.contains("`const`")));
}

#[test]
fn a_broken_schema_is_refused_with_its_fault() {
    for (schema, fault) in [
        (json!({"type": "strng"}), "strng"),
        (json!({"items": {"pattern": r"(a)\1"}}), "at `#/items/pattern` has a backreference"),
        (json!({"type": "string", "minLength": 3, "maxLength": 2}), "minLength"),
        (json!({"items": {"$ref": "#/$defs/gone"}}), "at `#/items` points to `#/$defs/gone`"),
        (json!([1]), "JSON object"),
        (json!({"enum": [1, 9007199254740993_u64]}), "9007199254740993"),
        (json!(false), "no value satisfies"),
        (json!({"not": {"$ref": "#"}}), "refers to itself"),
        (
            json!({"type": "object", "required": ["a"], "properties": {"a": {"oneOf": [{}, {}]}}}),
            "no value satisfies the schema at `#/properties/a`",
        ),
        (
            json!({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}),
            "refers to itself",
        ),
    ] {
        let message = BYTES.refusal(&Spec::JsonSchema(schema));
        assert!(message.contains(fault), "{message}");
    }
}

#[test]
fn a_remote_reference_is_refused_without_a_connection() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let base = format!("http://{}", listener.local_addr().unwrap());
    let message = BYTES.refusal(&Spec::JsonSchema(json!({"items": {"$ref": format!("{base}/a.json")}})));
    assert!(message.contains("never fetched"), "{message}");
    BYTES.refusal(&Spec::JsonSchema(json!({"$id": format!("{base}/a.json"), "items": {"$ref": "b.json"}})));
    BYTES.refusal(&Spec::Grammar(format!(r#"start: %json {{"$ref": "{base}/a.json"}}"#)));
    assert!(
        BYTES.admits(&Spec::JsonSchema(json!({"$schema": format!("{base}/meta"), "type": "null"})), "null")
    );
    assert!(listener.accept().is_err());
}

#[test]
fn pydantic_schemas_work() {
    let pet = |kind: &str, required: Value| {
        json!({"type": "object", "title": kind, "required": required, "properties": {
            "kind": {"const": kind, "type": "string"},
            "friend": {"anyOf": [{"$ref": "#/$defs/Cat"}, {"type": "null"}], "default": null},
        }})
    };
    let schema = json!({
        "$defs": {"Cat": pet("cat", json!(["kind"])), "Dog": pet("dog", json!([]))},
        "type": "object",
        "properties": {
            "pet": {
                "discriminator": {"propertyName": "kind", "mapping": {"cat": "#/$defs/Cat", "dog": "#/$defs/Dog"}},
                "oneOf": [{"$ref": "#/$defs/Cat"}, {"$ref": "#/$defs/Dog"}],
            },
            "price": {"anyOf": [{"type": "number"}, {"type": "string", "pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}]},
            "pair": {"type": "array", "prefixItems": [{"type": "integer"}, {"type": "string"}], "minItems": 2, "maxItems": 2},
            "old": {"type": "string", "format": "uuid", "deprecated": true},
        },
        "required": ["pet", "price", "pair"],
    });
    check(
        schema,
        &[r#"{"pet":{"kind":"dog","friend":{"kind":"cat"}},"price":"-1.50","pair":[1,"a"]}"#],
        &[
            r#"{"pet":{"kind":"cow"},"price":1,"pair":[1,"a"]}"#,
            r#"{"pet":{"kind":"cat"},"price":"-.","pair":[1,"a"]}"#,
        ],
    );
}

#[test]
fn zod_schemas_work() {
    let email =
        r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$";
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": {
            "email": {"type": "string", "format": "email", "pattern": email},
            "age": {"type": "integer", "exclusiveMinimum": 0, "maximum": 9007199254740991_i64},
            "tags": {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": {"type": "number"}},
            "note": {"anyOf": [{"not": {}}, {"type": "string"}]},
        },
        "required": ["email", "age", "tags"],
        "additionalProperties": false,
    });
    check(
        schema,
        &[r#"{"email":"a.b@c.de","age":9007199254740991,"tags":{"x":1},"note":""}"#],
        &[r#"{"email":"a..b@c.de","age":1,"tags":{}}"#, r#"{"email":"a@c.de","age":1,"tags":{},"note":1}"#],
    );
}

fn tools(arguments_key: &str) -> Spec {
    let weather = json!({
        "$defs": {"Unit": {"enum": ["C", "F"]}},
        "type": "object", "properties": {"unit": {"$ref": "#/$defs/Unit"}}, "required": ["unit"],
    });
    let tools = [("weather", weather), ("now", Value::Null)];
    let tools = tools.map(|(name, parameters)| Tool { name: name.into(), parameters }).into();
    Spec::ToolCall { tools, arguments_key: arguments_key.into() }
}

#[test]
fn a_tool_call_has_the_named_tools_arguments() {
    assert!(BYTES.admits(&tools("arguments"), r#"{"name": "weather", "arguments": {"unit": "C"}}"#));
    assert!(BYTES.admits(&tools("parameters"), r#"{"name": "now", "parameters": {}}"#));
    for wrong in [
        r#"{"name": "weather", "arguments": {}}"#,
        r#"{"name": "weather", "arguments": {"unit": "K"}}"#,
        r#"{"name": "now", "arguments": {"unit": "C"}}"#,
        r#"{"name": "other", "arguments": {}}"#,
    ] {
        assert!(!BYTES.admits(&tools("arguments"), wrong), "{wrong}");
    }
}

#[test]
fn a_constraint_can_start_and_end_in_mid_reply() {
    let mut guard = BYTES.guard(None, &BanSpec::default());
    let call = BYTES.compile(&tools("arguments")).unwrap();
    for _ in 0..2 {
        assert!(b"Let me {think".iter().all(|&byte| take(&mut guard, byte.into())));
        assert_eq!(guard.offer_markup(BYTES.control), Ok(Verdict::Accepted));
        guard.constrain(&call).unwrap();
        assert!(!take(&mut guard, b'L'.into()) && !guard.may_end().unwrap());
        assert!(br#"{"name":"now","arguments":{}}"#.iter().all(|&byte| take(&mut guard, byte.into())));
        assert!(guard.is_complete().unwrap());
        guard.unconstrain().unwrap();
    }
    assert_eq!(guard.finish(0), Ok(Verdict::Accepted));
}

#[test]
fn control_tokens_never_pass_as_text_and_every_eos_waits_for_the_end() {
    let mut guard = BYTES.constrained(&Spec::JsonSchema(json!({"type": "string"})));
    let mut allowed_after = |byte: u8| {
        assert!(take(&mut guard, byte.into()));
        let masks = guard.masks(99).unwrap();
        [BYTES.eos[0], BYTES.eos[1], BYTES.control, b'<'.into()].map(|token| masks.allows(token))
    };
    assert_eq!(allowed_after(b'"'), [false, false, false, true]);
    assert_eq!(allowed_after(b'"'), [true, true, false, false]);
}

#[test]
fn a_guard_can_be_forked_and_cut_back() {
    let spec = Spec::JsonSchema(json!({"enum": [["ab", 1], ["cd", 2]]}));
    let mut guard = BYTES.constrained(&spec);
    assert!(br#"["a"#.iter().all(|&byte| take(&mut guard, byte.into())));
    let mut fork = guard.clone();
    fork.truncate(2).unwrap();
    assert!(br#"cd",2]"#.iter().all(|&byte| take(&mut fork, byte.into())));
    assert!(br#"b",1]"#.iter().all(|&byte| take(&mut guard, byte.into())));
    assert_eq!([fork.finish(0), guard.finish(0)], [Ok(Verdict::Accepted), Ok(Verdict::Accepted)]);
}

#[test]
fn the_rest_of_a_forced_key_is_drafted() {
    let schema = json!({"type": "object", "required": ["the quick brown fox"]});
    let mut guard = GPT2.constrained(&Spec::JsonSchema(schema));
    assert!(take(&mut guard, GPT2.token("{\"")));
    let draft = guard.forced_tokens(8);
    assert_eq!(GPT2.bytes(&draft), b"the quick brown fox");
    assert!(draft.into_iter().all(|token| take(&mut guard, token)));
    assert_eq!(guard.forced_tokens(8), [0; 0]);
}

#[test]
fn the_same_schema_is_compiled_once() {
    let world = crate::harness::World::with_words(&[]);
    let compile = || world.compile(&Spec::JsonObject).unwrap();
    assert!(Arc::ptr_eq(&compile(), &compile()));
}

#[test]
fn decomposed_accents_work_and_a_name_in_two_forms_is_spelled_out() {
    let (composed, decomposed) = ("caf\u{e9}", "cafe\u{301}");
    let schema = |declared: &str| {
        let properties = json!({declared: {"const": decomposed}});
        json!({"type": "object", "properties": properties, "required": [decomposed], "additionalProperties": false})
    };
    let document = |text: &str| json!({text: text}).to_string();
    check(schema(decomposed), &[&document(decomposed)], &[&document(composed)]);
    let refusal = BYTES.refusal(&Spec::JsonSchema(schema(composed)));
    assert!(refusal.contains(r#"requires "cafe\u{301}""#) && refusal.contains(r#""caf\u{e9}""#), "{refusal}");
}

#[test]
fn a_wrapper_is_not_taken_for_a_schema_that_allows_anything() {
    let wrapper = json!({"name": "reply", "strict": true, "schema": {"type": "boolean"}});
    assert!(BYTES.refusal(&Spec::JsonSchema(wrapper)).contains("`schema` key"));
}
