//! The keywords that need cases or the validator, and objects that keep to their declared keys.

use pellucid_constraint::{BanSpec, Spec};
use serde_json::{Value, json};

use crate::harness::{BYTES, GPT2, Random, World, banning};
use crate::strict::assert_valid;

/// Checks the documents on each side, spelled in bytes and in GPT-2's tokens.
#[track_caller]
pub fn check_documents(schema: &Value, admitted: &[Value], refused: &[Value]) {
    for world in [&BYTES, &GPT2] {
        let (guard, _) = world.under_schema(schema, &BanSpec::default()).unwrap();
        for (documents, passes) in [(admitted, true), (refused, false)] {
            for document in documents {
                assert_eq!(
                    world.passes(guard.clone(), &document.to_string()),
                    passes,
                    "{document} under {schema}"
                );
            }
        }
    }
}

/// The same for two lists of documents, and that random replies are valid at any budget.
#[track_caller]
fn check(schema: Value, admitted: Value, refused: Value) {
    let [admitted, refused] = [&admitted, &refused].map(|list| list.as_array().unwrap());
    admitted.iter().for_each(|document| drop(assert_valid(&schema, &document.to_string())));
    check_documents(&schema, admitted, refused);
    let (guard, needed) = BYTES.under_schema(&schema, &BanSpec::default()).unwrap();
    for seed in 0..8 {
        let mut random = Random::new(seed);
        let reply =
            BYTES.run(guard.clone(), needed.unwrap() + 9 * seed as usize, |draw| draw.restless(&mut random));
        assert_valid(&schema, &reply.text);
    }
}

#[test]
fn an_object_keeps_to_its_declared_keys_unless_more_are_asked_for() {
    let person = json!({"type": "object", "properties": {"name": {}, "age": {}}, "required": ["id"]});
    let (declared, invented) = (json!({"name": 1, "id": 2}), json!({"id": 2, "mood": 3}));
    check(person.clone(), json!([declared, {"name": {"any": 1}, "id": 0}]), json!([invented]));
    assert!(BYTES.admits(&Spec::JsonSchema(person.clone()), &invented.to_string()));
    for (keyword, value) in [
        ("additionalProperties", json!(true)),
        ("unevaluatedProperties", json!({"type": "integer"})),
        ("propertyNames", json!({"maxLength": 4})),
        ("patternProperties", json!({"^m": {}})),
    ] {
        let mut schema = person.clone();
        schema[keyword] = value;
        check(schema, json!([declared, invented]), json!([]));
    }
    check(json!({"type": "object"}), json!([invented]), json!([]));
    check(json!({"type": "object", "properties": {}}), json!([{}]), json!([invented]));
    check(json!({"properties": {"id": {}}, "minProperties": 2}), json!([invented]), json!([{"id": 1}]));
}

#[test]
fn keys_are_declared_by_every_part_of_a_schema() {
    let part =
        |name: &str| json!({"type": "object", "properties": {name: {"type": "integer"}}, "required": [name]});
    let inherited = json!({"$defs": {"base": part("a")}, "allOf": [{"$ref": "#/$defs/base"}, part("b")], "properties": {"c": {}}});
    check(inherited, json!([{"a": 1, "b": 2, "c": 3}]), json!([{"a": 1, "b": 2, "d": 3}]));
    check(json!({"anyOf": [part("a"), part("b")]}), json!([{"a": 1}, {"b": 1}]), json!([{"a": 1, "b": 2}]));
    let mixins = json!({"properties": {"id": {}}, "anyOf": [part("a"), part("b")]});
    check(
        mixins,
        json!([{"id": 0, "b": 1}, {"id": 0, "a": 1, "b": 2}]),
        json!([{"id": 0}, {"a": 1, "z": 2}]),
    );
}

#[test]
fn exactly_one_branch_of_a_one_of_holds() {
    let text = json!({"type": "string"});
    check(
        json!({"type": "object", "properties": {"path": text, "url": text}, "oneOf": [{"required": ["path"]}, {"required": ["url"]}]}),
        json!([{"path": "a"}, {"url": "b"}]),
        json!([{}, {"path": "a", "url": "b"}]),
    );
    check(
        json!({"oneOf": [{"type": "integer"}, {"type": "number", "minimum": 2}]}),
        json!([1, -7, 2.5]),
        json!([2, 3.0, 1.5]),
    );
    check(
        json!({"type": "integer", "oneOf": [{"multipleOf": 3}, {"multipleOf": 5}]}),
        json!([9, 10, -5]),
        json!([15, 7, 0]),
    );
    check(
        json!({"type": "string", "oneOf": [{"maxLength": 3}, {"pattern": "^a"}, {"enum": ["b", "long"]}]}),
        json!(["xy", "abcd", "long"]),
        json!(["ab", "b", "wxyz"]),
    );
    let list = |kind: &str| json!({"type": "array", "items": {"type": kind}});
    check(
        json!({"oneOf": [list("string"), list("boolean")]}),
        json!([["a"], [true, false]]),
        json!([[], ["a", true]]),
    );
    let only =
        |name: &str| json!({"type": "object", "properties": {name: {}}, "additionalProperties": false});
    check(json!({"oneOf": [only("a"), only("b")]}), json!([{"a": 1}, {"b": 1}]), json!([{}]));
    check(json!({"oneOf": [{"const": "s", "title": "Small"}, {"const": 2}]}), json!(["s", 2]), json!(["l"]));
}

#[test]
fn each_side_of_a_condition_can_be_written() {
    let schema = json!({
        "type": "object",
        "properties": {"country": {"enum": ["US", "CA", "NL"]}, "code": {"type": "string"}},
        "required": ["code"],
        "if": {"properties": {"country": {"const": "US"}}, "required": ["country"]},
        "then": {"properties": {"code": {"pattern": "^[0-9]{5}$"}, "state": {"type": "string"}}, "required": ["state"]},
        "else": {"properties": {"code": {"maxLength": 3}}},
    });
    check(
        schema,
        json!([{"country": "US", "code": "12345", "state": "NY"}, {"country": "NL", "code": "AB"}, {"code": "X"}]),
        json!([{"country": "US", "code": "12345"}, {"country": "US", "code": "AB", "state": ""}, {"code": "12345"}]),
    );
    check(
        json!({"type": "number", "if": {"minimum": 10}, "then": {"multipleOf": 0.25}}),
        json!([9.99, 10.5, 11]),
        json!([10.1]),
    );
}

#[test]
fn conditions_past_the_limit_on_cases_still_hold() {
    let names = |index| [format!("if{index}"), format!("then{index}")];
    let properties: Value = (0..12).flat_map(names).map(|name| (name, json!({"type": "boolean"}))).collect();
    let conditions: Value = (0..12)
        .map(names)
        .map(|[flag, other]| json!({"if": {"properties": {&flag: {"const": true}}, "required": [flag]}, "then": {"required": [other]}}))
        .collect();
    check(
        json!({"type": "object", "properties": properties, "allOf": conditions}),
        json!([{"if0": true, "then0": false, "if10": false, "if11": true, "then11": true}]),
        json!([{"if11": true}, {"if0": true}]),
    );
}

#[test]
fn a_key_brings_those_that_depend_on_it() {
    let properties = json!({"address": {}, "card": {}, "code": {}});
    let admitted = json!([{}, {"address": 1}, {"address": 1, "card": 2, "code": 3}]);
    let refused = json!([{"card": 2, "code": 3}, {"address": 1, "card": 2}]);
    for (keyword, value) in [
        ("dependentRequired", json!(["address", "code"])),
        ("dependencies", json!(["address", "code"])),
        ("dependentSchemas", json!({"required": ["address", "code"]})),
        ("dependencies", json!({"required": ["address", "code"]})),
    ] {
        check(
            json!({"type": "object", "properties": properties, keyword: {"card": value}}),
            admitted.clone(),
            refused.clone(),
        );
    }
}

#[test]
fn what_not_names_is_never_written() {
    check(
        json!({"type": "string", "not": {"enum": ["root", "a\nb"]}}),
        json!(["", "roots", "roo"]),
        json!(["root", "a\nb"]),
    );
    check(json!({"type": "string", "not": {"pattern": r"\d"}}), json!(["abc"]), json!(["a1", "a٣"]));
    check(
        json!({"not": {"type": ["null", "object", "integer"]}}),
        json!(["a", 0.5, [1]]),
        json!([null, {}, 1, 1.0]),
    );
    check(json!({"type": "number", "not": {"const": 0}}), json!([0.01, -1, 10]), json!([0, 0.0]));
    check(json!({"type": "array", "not": {"const": [1]}}), json!([[], [2], [1, 1]]), json!([[1]]));
    check(
        json!({"type": "array", "not": {"uniqueItems": true}, "items": {"type": "boolean"}}),
        json!([[true, true]]),
        json!([[true, false]]),
    );
    check(
        json!({"type": "object", "properties": {"a": {}, "b": {}}, "not": {"required": ["a", "b"]}}),
        json!([{}, {"a": 1}, {"b": 1}]),
        json!([{"a": 1, "b": 2}]),
    );
}

#[test]
fn unique_items_are_never_repeated() {
    let set = |items: Value, least: usize| json!({"type": "array", "items": items, "uniqueItems": true, "minItems": least});
    check(
        set(json!({"type": "string"}), 3),
        json!([["a", "ab", ""], ["b", "a", "é", "\n"]]),
        json!([["a", "b", "a"]]),
    );
    check(set(json!({"type": "number"}), 0), json!([[1, 11, 1.5, 10]]), json!([[1, 1], [1, 2, 1.0]]));
    check(set(json!({"type": "integer", "minimum": 1}), 25), json!([]), json!([]));
    let scopes = json!([
        "read:users",
        "read:posts",
        "read",
        "write:users",
        "write:posts",
        "ключ",
        "клей",
        "a",
        "b",
        "c"
    ]);
    let backwards: Value = scopes.as_array().unwrap().iter().rev().cloned().collect();
    check(set(json!({"enum": scopes}), 10), json!([scopes, backwards]), json!([]));
    let point = json!({"type": "object", "properties": {"x": {"type": "integer"}, "y": {"type": "integer"}}, "required": ["x", "y"]});
    check(
        set(point, 2),
        json!([[{"x": 1, "y": 2}, {"x": 1, "y": 23}]]),
        json!([[{"x": 1, "y": 2}, {"x": 1, "y": 2}]]),
    );
    check(
        set(json!({"type": "object"}), 0),
        json!([[{"a": 1}, {"b": 1}]]),
        json!([[{"a": 1, "b": 2}, {"b": 2, "a": 1}]]),
    );
    let refusal = BYTES.refusal(&Spec::JsonSchema(set(json!({"type": "boolean"}), 3)));
    assert!(refusal.contains("more unique items than there are values"), "{refusal}");
}

#[test]
fn a_model_that_repeats_an_item_picks_another_word_and_not_a_misspelling() {
    let world = World::with_words(&[b"app", b"le", b"pear"]);
    let schema = json!({"type": "array", "items": {"type": "string"}, "uniqueItems": true});
    let (guard, _) = world.under_schema(&schema, &BanSpec::default()).unwrap();
    let wishes = [r#"["apple","apple"]"#, r#"["apple","apple2"]"#, r#"["apple","pear"]"#];
    assert_eq!(world.run(guard, 30, |draw| draw.following(&wishes)).text, wishes[2]);
}

#[test]
fn an_array_contains_what_it_must() {
    let roles = json!({"type": "array", "items": {"type": "string"}, "contains": {"const": "admin"}});
    check(roles.clone(), json!([["admin"], ["a", "admin", "admin", "b"]]), json!([[], ["admins"]]));
    assert_eq!(BYTES.under_schema(&roles, &banning(&["admin"], &[])).unwrap().1, None);
    check(
        json!({"type": "array", "items": {"type": "integer"}, "contains": {"minimum": 100}, "minContains": 2, "maxContains": 3, "maxItems": 5}),
        json!([[100, 1, 200], [1, 2, 300, 400, 500]]),
        json!([[100], [100, 100, 100, 100], [1, 2, 3, 4, 100]]),
    );
    let with_role =
        |role| json!({"contains": {"properties": {"role": {"const": role}}, "required": ["role"]}});
    let message =
        json!({"type": "object", "properties": {"role": {"type": "string"}, "text": {"type": "string"}}});
    check(
        json!({"type": "array", "items": message, "uniqueItems": true, "allOf": [with_role("system"), with_role("user")]}),
        json!([[{"role": "user", "text": "Hi"}, {}, {"role": "system"}]]),
        json!([[{"role": "user"}]]),
    );
}

#[test]
fn keys_are_what_property_names_allows() {
    let map = |names: Value| json!({"type": "object", "propertyNames": names, "additionalProperties": {"type": "integer"}});
    check(
        map(json!({"enum": ["en", "fr"]})),
        json!([{}, {"fr": 1, "en": 2}]),
        json!([{"de": 1}, {"en": "x"}]),
    );
    check(
        map(json!({"pattern": "^[a-z]+$", "maxLength": 3, "not": {"const": "id"}})),
        json!([{"abc": 1, "i": 2}]),
        json!([{"abcd": 1}, {"A": 1}, {"id": 1}]),
    );
    check(
        json!({"properties": {"a": {}, "long": {}}, "propertyNames": {"maxLength": 2}}),
        json!([{"a": 1}]),
        json!([{"long": 1}]),
    );
}

#[test]
fn overlapping_key_patterns_all_apply() {
    check(
        json!({"type": "object", "patternProperties": {"^a": {"type": "integer"}, "z$": {"minimum": 5}, "^(?!a|.*z$)": {"type": "null"}}}),
        json!([{"ab": 1, "az": 5, "bz": "x", "b": null}]),
        json!([{"az": 4}, {"az": "x"}, {"b": 1}]),
    );
}

#[test]
fn optional_keys_count_towards_the_size_of_an_object() {
    check(
        json!({"type": "object", "properties": {"a": {}, "b": {}, "c": {}, "d": {}}, "minProperties": 2, "maxProperties": 3}),
        json!([{"a": 1, "d": 2}, {"b": 1, "c": 2, "d": 3}]),
        json!([{"c": 1}, {"a": 1, "b": 2, "c": 3, "d": 4}]),
    );
}

#[test]
fn what_no_subschema_has_evaluated_is_held_to_its_own() {
    check(
        json!({
            "type": "object",
            "allOf": [{"properties": {"kind": {"enum": ["a", "b"]}}, "required": ["kind"]}],
            "if": {"properties": {"kind": {"const": "a"}}},
            "then": {"properties": {"size": {"type": "integer"}}},
            "unevaluatedProperties": false,
        }),
        json!([{"kind": "a", "size": 1}, {"kind": "b"}]),
        json!([{"kind": "b", "size": 1}, {"kind": "a", "other": 1}]),
    );
    check(
        json!({"type": "array", "allOf": [{"prefixItems": [{"type": "string"}]}], "unevaluatedItems": {"type": "integer"}}),
        json!([["a", 1, 2]]),
        json!([["a", "b"]]),
    );
}

#[test]
fn bounds_and_counts_hold_in_a_closed_object() {
    let holding = |value: Value| json!({"type": "object", "properties": {"v": value}});
    let bounds = [-100.0, -10.5, -0.25, 0.0, 0.001, 0.55, 1.0, 9.99, 360.0];
    let texts = [
        "-1000", "-100", "-99.9", "-10.5", "-10.51", "-1", "-0.25", "-0.2", "0", "0.0", "0.001", "0.0009",
        "0.5", "0.55", "0.551", "1", "1.0", "9.9", "10", "359", "360.00", "361",
    ];
    for (index, &low) in bounds.iter().enumerate() {
        for (&high, is_exclusive) in bounds[index + 1..].iter().flat_map(|high| [(high, false), (high, true)])
        {
            let [lower, upper] =
                if is_exclusive { ["exclusiveMinimum", "exclusiveMaximum"] } else { ["minimum", "maximum"] };
            let (guard, _) =
                BYTES.under_schema(&holding(json!({lower: low, upper: high})), &BanSpec::default()).unwrap();
            for text in texts {
                let number: f64 = text.parse().unwrap();
                let is_inside =
                    (low < number && number < high) || (!is_exclusive && [low, high].contains(&number));
                assert_eq!(
                    BYTES.passes(guard.clone(), &format!("{{\"v\":{text}}}")),
                    is_inside,
                    "{text}, {lower} {low}, {high}"
                );
            }
        }
    }
    for (least, most) in [(0, 0), (0, 1), (1, 6), (3, 3), (2, 13)] {
        let schema = holding(json!({"type": "array", "minItems": least, "maxItems": most}));
        let (guard, _) = BYTES.under_schema(&schema, &BanSpec::default()).unwrap();
        for length in 0..16 {
            assert_eq!(
                BYTES.passes(guard.clone(), &json!({"v": vec![0; length]}).to_string()),
                (least..=most).contains(&length)
            );
        }
    }
    let long = json!({"type": "integer", "minimum": i64::MIN, "maximum": i64::MAX});
    check(holding(long), json!([{"v": 9_000_000_000_000_000_000_i64}]), json!([{"v": 1_u64 << 63}]));
}

#[test]
fn a_count_may_be_written_as_a_float_and_null_means_absent() {
    let schema = json!({"$schema": "http://json-schema.org/draft-04/schema#", "type": "string", "maxLength": 4.0, "pattern": null});
    check_documents(&schema, &[json!("abcd")], &[json!("abcde")]);
    let marked = json!({"type": "object", "properties": {"a": {"required": true}, "b": {"required": false}}, "required": null});
    check_documents(&marked, &[json!({"a": 1})], &[json!({"b": 1})]);
}

#[test]
fn what_pydantic_and_zod_write_for_sets_maps_and_unions_is_enforced() {
    let pet = |kind: &str, key: &str| json!({"properties": {"kind": {"const": kind, "default": kind, "type": "string"}, key: {"type": "integer"}}, "required": [key], "type": "object"});
    let pydantic = json!({
        "$defs": {"Colour": {"enum": ["red", "rose"], "type": "string"}, "Cat": pet("cat", "lives"), "Dog": pet("dog", "tricks")},
        "properties": {
            "tags": {"anyOf": [{"items": {"$ref": "#/$defs/Colour"}, "type": "array", "uniqueItems": true}, {"type": "null"}], "default": null},
            "stock": {"additionalProperties": {"type": "integer"}, "propertyNames": {"$ref": "#/$defs/Colour"}, "type": "object"},
            "pet": {"discriminator": {"propertyName": "kind"}, "oneOf": [{"$ref": "#/$defs/Cat"}, {"$ref": "#/$defs/Dog"}]},
            "wait": {"format": "duration", "type": "string"},
        },
        "type": "object",
    });
    check(
        pydantic,
        json!([{"tags": ["red", "rose"], "stock": {"rose": 1, "red": 2}, "pet": {"kind": "dog", "tricks": 2}, "wait": "P1DT2H"}]),
        json!([{"tags": ["red", "red"]}, {"stock": {"blue": 1}}, {"pet": {"lives": 9}}, {"wait": "2 days"}]),
    );
    let zod = json!({
        "type": "object",
        "propertyNames": {"type": "string", "enum": ["en", "fr"]},
        "additionalProperties": {"oneOf": [{"type": "string", "maxLength": 2}, {"type": "string", "minLength": 2}]},
        "required": ["en", "fr"],
    });
    check(zod, json!([{"en": "a", "fr": "abc"}]), json!([{"en": "a"}, {"en": "ab", "fr": ""}]));
}

#[test]
fn references_are_followed_by_pointer_anchor_and_id() {
    let schema = json!({
        "$id": "shop/order.json",
        "$defs": {
            "a b": {"type": "null"},
            "count": {"$anchor": "count", "type": "integer"},
            "line": {"$id": "line.json", "$defs": {"sku": {"const": "x"}}, "$ref": "#/$defs/sku"},
        },
        "properties": {"a": {"$ref": "#/$defs/a%20b"}, "b": {"$ref": "#count"}, "c": {"$ref": "line.json"}},
    });
    check(schema, json!([{"a": null, "b": 1, "c": "x"}]), json!([{"a": 1}, {"b": ""}, {"c": "y"}, {"d": 1}]));
}
