//! Which tokens count towards which field's confidence.

use pellucid_constraint::{BanSpec, Spec};
use serde_json::{Value, json};

use crate::harness::{World, take};

/// Checks a reply given as its tokens, each with the pointers expected for it. The first is not JSON.
fn check(schema: Value, reply: &[(&str, &[&str])]) {
    let world = World::with_words(&reply.iter().map(|(text, _)| text.as_bytes()).collect::<Vec<_>>());
    let mut guard = world.guard(None, &BanSpec::default());
    for (index, (text, _)) in reply.iter().enumerate() {
        if index == 1 {
            guard.constrain(&world.compile(&Spec::JsonSchema(schema.clone())).unwrap()).unwrap();
        }
        assert!(take(&mut guard, 256 + index as u32), "{text}");
    }
    assert_eq!(guard.value_pointers(), reply.iter().map(|(_, pointers)| *pointers).collect::<Vec<_>>());
}

#[test]
fn only_values_count() {
    let schema = json!({"type": "object", "properties": {
        "city": {"type": "string"},
        "a/b~\n": {"type": "array", "items": {"type": ["number", "boolean", "string", "array"]}},
    }});
    check(
        schema,
        &[
            ("Hmm.", &[]),
            ("{\"", &[]),
            ("city", &[]),
            ("\": \"", &[]),
            ("New", &["/city"]),
            (" \\\"York\",", &["/city"]),
            ("\n \"a/b~\\n\":[", &[]),
            ("1.5,tr", &["/a~1b~0\n/0", "/a~1b~0\n/1"]),
            ("ue", &["/a~1b~0\n/1"]),
            (", \"", &[]),
            ("\",", &["/a~1b~0\n/2"]),
            ("[true,7", &["/a~1b~0\n/3/0", "/a~1b~0\n/3/1"]),
            ("]]}", &[]),
        ],
    );
}

#[test]
fn the_choice_between_null_and_a_value_counts() {
    let schema = json!({"type": "array", "items": {"type": ["string", "object", "null"]}});
    check(
        schema,
        &[
            ("Hmm.", &[]),
            ("[", &[]),
            ("null", &["/0"]),
            (", \"", &["/1"]),
            ("x", &["/1"]),
            ("\",", &[]),
            (" {", &["/2"]),
            ("}]", &[]),
        ],
    );
}
