//! JSON is valid however the reply ends.

use pellucid_constraint::{BanSpec, Spec, Verdict};
use serde_json::{Value, json};

use crate::harness::{BYTES, GPT2, Random, World, banning, take};
use crate::strict::{assert_valid, strings};

fn people() -> Value {
    json!({"type": "array", "items": {
        "type": "object",
        "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
        "required": ["name", "age"],
        "additionalProperties": false,
    }})
}

fn needed(world: &World, schema: &Value, bans: &BanSpec) -> Option<usize> {
    let constraint = world.compile(&Spec::JsonSchema(schema.clone())).unwrap();
    world.guard(None, bans).tokens_needed(&constraint).unwrap()
}

#[test]
fn an_array_of_objects_closes_at_every_budget() {
    let script = format!("[{}]", [r#"{"name": "Ada Lovelace", "age": 36}"#; 9].join(", "));
    for budget in 1..60 {
        let guard = GPT2.constrained(&Spec::JsonSchema(people()));
        let reply =
            GPT2.run(guard, budget, |draw| draw.following(&[&script]).or_else(|| draw.first_of(0..50257)));
        let people = assert_valid(&people(), &reply.text);
        assert!(reply.guard.closed_early());
        assert!(budget < 30 || people[0] == json!({"name": "Ada Lovelace", "age": 36}));
    }
}

#[test]
fn a_reply_that_just_fits_is_left_alone() {
    let script = r#"[{"name": "Ada", "age": 36}]"#;
    let budget = GPT2.tokenizer.encode_exact(script.as_bytes()).len();
    let reply =
        GPT2.run(GPT2.constrained(&Spec::JsonSchema(people())), budget, |draw| draw.following(&[script]));
    assert_eq!(reply.text, script);
    assert!(!reply.guard.closed_early());
}

#[test]
fn the_tokens_needed_are_known_beforehand() {
    let long = json!({"type": "string", "minLength": 2000});
    assert_eq!(needed(&BYTES, &long, &BanSpec::default()), Some(2002));
    let budget = needed(&GPT2, &long, &BanSpec::default()).unwrap();
    assert!(budget > 8);
    let mut random = Random::new(0);
    let reply =
        GPT2.run(GPT2.constrained(&Spec::JsonSchema(long.clone())), budget, |draw| draw.uniform(&mut random));
    assert_valid(&long, &reply.text);
}

#[test]
fn the_shortest_document_is_found_among_longer_options() {
    let object =
        |name: &str| json!({"type": "object", "properties": {name: {"const": 1}}, "required": [name]});
    let node = json!({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]});
    for (schema, shortest) in [
        (json!({"anyOf": [{"type": "string", "minLength": 9}, {"type": "array"}]}), "[]"),
        (json!({"anyOf": [node, object("leaf")]}), r#"{"leaf":1}"#),
        (json!({"type": "number", "minimum": 0.25, "maximum": 3}), "1"),
        (json!({"type": "object", "minProperties": 3}), r#"{"":0,"0":0,"1":0}"#),
        (
            json!({"type": "object", "properties": {"a": object("long"), "long": {}, "z": {}}, "required": ["z"]}),
            r#"{"z":0}"#,
        ),
    ] {
        assert_eq!(needed(&BYTES, &schema, &BanSpec::default()), Some(shortest.len()), "{schema}");
    }
}

#[test]
fn a_loop_closes_the_value_on_demand() {
    let mut guard = BYTES.constrained(&Spec::JsonSchema(people()));
    assert!(br#"[{"name":"la la"#.iter().all(|&byte| take(&mut guard, byte.into())));
    guard.close();
    let ending = guard.forced_tokens(99);
    assert_eq!(BYTES.bytes(&ending), br#"","age":0}]"#);
    assert!(!take(&mut guard, b' '.into()));
    assert!(ending.into_iter().all(|token| take(&mut guard, token)));
    assert!(guard.is_complete().unwrap() && guard.closed_early());
    assert_eq!(guard.finish(0), Ok(Verdict::Accepted));
}

#[test]
fn a_bare_number_is_not_cut_in_its_fraction() {
    let guard = BYTES.constrained(&Spec::JsonSchema(json!({"type": "number"})));
    let reply = BYTES.run(guard, 3, |draw| draw.following(&["12.5", "12"]));
    assert_eq!(reply.text, "12");
}

#[test]
fn the_ending_obeys_the_bans() {
    let schema = json!({"type": "object", "required": ["code", "city", "count"], "properties": {
        "code": {"type": "string", "minLength": 6},
        "city": {"enum": ["Rome", "Amsterdam"]},
        "count": {"type": "integer"},
    }});
    let bans = BanSpec { token_ids: vec![b'1'.into()], ..banning(&["rome", ":0", "\"}"], &["[0-9]{3}"]) };
    let least = needed(&BYTES, &schema, &bans).unwrap();
    let banned = regex::Regex::new(r#"(?i)rome|:0|"}|[0-9]{3}|1"#).unwrap();
    for budget in least..least + 30 {
        let mut random = Random::new(budget as u64);
        let guard = BYTES.guard(Some(&Spec::JsonSchema(schema.clone())), &bans);
        let reply = BYTES.run(guard, budget, |draw| draw.restless(&mut random));
        assert_valid(&schema, &reply.text);
        assert!(!banned.is_match(&reply.text), "{}", reply.text);
    }
}

#[test]
fn bans_that_leave_no_value_are_a_dead_end() {
    let (schema, bans) = (json!({"type": "object", "required": ["capital"]}), banning(&["api"], &[]));
    assert_eq!(needed(&BYTES, &schema, &bans), None);
    let reply =
        BYTES.run(BYTES.guard(Some(&Spec::JsonSchema(schema)), &bans), 50, |draw| draw.first_of(0..259));
    assert!(reply.dead_end && reply.text.is_empty());
}

#[test]
fn a_branch_whose_key_is_banned_is_never_entered() {
    let branch = |tag: &str, key: &str| json!({"type": "object", "properties": {"tag": {"const": tag}, key: {"const": 1}}, "required": ["tag", key]});
    let schema = json!({"anyOf": [branch("a", "secret"), branch("b", "harmless")]});
    let guard = BYTES.guard(Some(&Spec::JsonSchema(schema)), &banning(&["secret"], &[]));
    let scripts = [r#"{"tag":"a","secret":1}"#, r#"{"tag":"b","harmless":1}"#];
    let reply = BYTES.run(guard, 99, |draw| draw.following(&scripts));
    assert_eq!(strings(&serde_json::from_str(&reply.text).unwrap()), ["tag", "harmless", "b"]);
}

#[test]
fn an_unfinished_value_is_an_error_and_not_a_reply() {
    let mut guard = BYTES.constrained(&Spec::JsonObject);
    assert!(take(&mut guard, b'{'.into()));
    assert!(guard.finish(0).unwrap_err().to_string().contains("not JSON"));
}

#[test]
fn a_reply_does_not_depend_on_what_ran_before() {
    let spec = Spec::JsonSchema(
        json!({"type": "array", "minItems": 3, "items": {"type": "string", "format": "email"}}),
    );
    let reply = |world: &World, seed| {
        let mut random = Random::new(seed);
        world.run(world.constrained(&spec), 40, |draw| draw.restless(&mut random)).tokens
    };
    let (fresh, used) = (World::with_words(&[b"\",\""]), World::with_words(&[b"\",\""]));
    (1..20).for_each(|seed| drop(reply(&used, seed)));
    assert_eq!(reply(&fresh, 0), reply(&used, 0));
}
