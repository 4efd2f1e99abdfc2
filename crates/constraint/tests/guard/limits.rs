//! Input past a limit is refused by name, and harms no other request.

use pellucid_constraint::{BanList, BanSpec, Error, Spec, limits};
use serde_json::{Map, Value, json};

use crate::harness::{BYTES, GPT2, Random, banning, take};

/// A schema whose definitions each refer to the next, in the way that `link` says.
fn chain(length: usize, link: impl Fn(Value) -> Value) -> Spec {
    let mut definitions: Map<String, Value> = (0..length)
        .map(|index| (index.to_string(), link(json!({"$ref": format!("#/$defs/{}", index + 1)}))))
        .collect();
    definitions.insert(length.to_string(), json!({"type": "null"}));
    Spec::JsonSchema(json!({"$ref": "#/$defs/0", "$defs": definitions}))
}

#[test]
fn oversized_constraints_are_refused() {
    let deep = (0..limits::SCHEMA_DEPTH).fold(json!({}), |inner, _| json!({"items": inner}));
    let wide: Map<_, _> = (0..=limits::SCHEMA_PROPERTIES).map(|name| (name.to_string(), json!({}))).collect();
    let pair = |next: Value| json!({"type": "array", "minItems": 2, "items": next});
    for (spec, fault) in [
        (Spec::Regex("a".repeat(limits::CONSTRAINT_BYTES)), "the limit is 1048576"),
        (Spec::QuoteFrom("a".repeat(limits::QUOTED_BYTES + 1)), "to 65536"),
        (Spec::JsonSchema(deep), "100 levels"),
        (Spec::JsonSchema(json!({"properties": wide})), "1001 properties"),
        (Spec::JsonSchema(json!({"anyOf": [{"$ref": "#"}, {"type": "null"}]})), "back to itself"),
        (chain(40, |next| json!({"anyOf": [next, next]})), "10000 subschemas"),
        (chain(limits::SCHEMA_REFERENCES, |next| next), "5001 definitions"),
        (Spec::Regex(r"\w".repeat(100_000)), "100000 Unicode classes"),
        (chain(40, pair), "16384 bytes"),
        (Spec::JsonSchema(json!({"pattern": r"(?=a)\w".repeat(100_000)})), "5000 escapes"),
        (Spec::JsonSchema(json!({"type": "string", "minLength": 1_000_000_000})), "16384 bytes"),
        (Spec::JsonSchema(json!({"type": "array", "minItems": 1_000_000_000})), "16384 bytes"),
        (Spec::Grammar(format!("root ::= {}", "(".repeat(100_000))), "24 levels"),
        (Spec::Grammar(format!("root ::= \"a\"{}", "?".repeat(100_000))), "24 levels"),
        (Spec::Grammar("root ::= \"a\"{99999999999}".into()), "at most 10000"),
        (Spec::Grammar(format!("start: {}", "(".repeat(100_000))), "nest"),
        (Spec::Regex("(".repeat(100_000) + &")".repeat(100_000)), "nest"),
    ] {
        let message = BYTES.refusal(&spec);
        assert!(message.contains(fault), "{message}");
    }
    assert!(BYTES.admits(&Spec::JsonObject, "{}"));
}

#[test]
fn long_chains_of_rules_do_not_overflow_the_stack() {
    let optional = |next: Value| json!({"properties": {"a": next}});
    let rules = |rule: fn(usize) -> String| (0..10_000).map(rule).collect::<String>();
    let gbnf = format!(
        "root ::= r0\n{}r10000 ::= \"!\"",
        rules(|index| format!("r{index} ::= \"!\" | \"a\" r{}\n", index + 1))
    );
    let lark = format!(
        "start: r0\n{}r10000: \"!\"",
        rules(|index| format!("r{index}: \"a\" r{} | \"!\"\n", index + 1))
    );
    for (spec, text) in [
        (chain(2000, optional), r#"{"a":{}}"#),
        (chain(2000, |next| next), "null"),
        (Spec::Grammar(gbnf), "aa!"),
        (Spec::Grammar(lark), "aa!"),
    ] {
        assert!(BYTES.admits(&spec, text));
    }
}

#[test]
fn large_constraints_within_the_limits_work() {
    let mut random = Random::new(0);
    let text: String = (0..limits::QUOTED_BYTES).map(|_| char::from(b'a' + random.below(26) as u8)).collect();
    assert!(BYTES.admits(&Spec::QuoteFrom(text.clone()), &text[60_000..60_100]));
    let words: Vec<String> = (0..10_000).map(|index| text[index * 6..][..12].to_owned()).collect();
    assert!(BYTES.admits(&Spec::Choice(words.clone()), &words[9_999]));
    assert!(BYTES.admits(&Spec::JsonSchema(json!({"enum": words})), &format!("\"{}\"", words[9_999])));
    let properties: Map<String, Value> = words[..limits::SCHEMA_PROPERTIES]
        .iter()
        .map(|word| (word.clone(), json!({"type": "integer"})))
        .collect();
    assert!(
        BYTES.admits(
            &Spec::JsonSchema(json!({"properties": properties})),
            &format!("{{\"{}\":1}}", words[999])
        )
    );
}

#[test]
fn a_reply_nests_no_deeper_than_a_parser_can_read() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let spec = Spec::JsonSchema(json!(true));
    assert!(BYTES.admits(&spec, &nested(64)) && !BYTES.admits(&spec, &nested(65)));
}

#[test]
fn a_parser_that_fails_harms_no_other_reply() {
    // After `b` there are more alternatives than the parser keeps track of.
    let endings: Vec<String> = (0..2500).map(|number| format!("\"{number}\" root")).collect();
    let spec = Spec::Grammar(format!("root ::= \"a\"+ | \"b\" ({})", endings.join(" | ")));
    let (mut doomed, mut bystander) = (BYTES.constrained(&spec), BYTES.constrained(&spec));
    assert!(matches!(doomed.offer(b'b'.into(), 99), Err(Error::Failed(_))));
    assert!(doomed.clone().masks(9).is_err());
    assert!(take(&mut bystander, b'a'.into()) && BYTES.admits(&spec, "aaa"));
}

#[test]
fn an_ambiguous_grammar_runs_out_of_work() {
    let spec = Spec::Grammar("root ::= root root | root root root | [a-m] | [n-z] | [aeiou] | [^a-z]".into());
    let failure = GPT2.compile(&spec).and_then(|constraint| {
        let mut guard = GPT2.compiler.guard(&[])?;
        guard.constrain(&constraint)?;
        (0..50).try_for_each(|_| guard.masks(99).map(drop).and_then(|()| guard.offer(0, 99).map(drop)))
    });
    assert!(failure.unwrap_err().to_string().contains("too much work"));
}

#[test]
fn bans_that_cannot_be_enforced_are_refused() {
    let many = |count| vec!["a".to_owned(); count];
    for (spec, expected_field, fault) in [
        (banning(&["a", ""], &[]), "ban", "number 2 is empty"),
        (banning(&[&"a".repeat(1025)], &[]), "ban", "the limit is 1024"),
        (BanSpec { strings: many(100_001), ..BanSpec::default() }, "ban", "100000 strings"),
        (BanSpec { regexes: many(257), ..BanSpec::default() }, "ban_regex", "the limit is 256"),
        (banning(&[], &["a+"]), "ban_regex", "no longest match"),
        (banning(&[], &["a?"]), "ban_regex", "empty string"),
        (banning(&[], &["a("]), "ban_regex", "unclosed group"),
        (banning(&[], &["(a{99}){99}"]), "ban_regex", "the limit is 1024"),
        (banning(&[], &["[ab]{0,40}a[ab]{40}"]), "ban_regex", "automaton"),
    ] {
        let Err(Error::Ban { field, message }) = BanList::new(&spec) else { panic!("{fault}") };
        assert!(field == expected_field && message.to_string().contains(fault), "{message}");
    }
    let beyond = BanList::new(&BanSpec { token_ids: vec![259], ..BanSpec::default() }).unwrap();
    let refused = BYTES.compiler.guard(&[beyond.into()]).err().unwrap();
    assert!(refused.to_string().contains("below 259"));
}

#[test]
fn everyday_ban_regexes_fit_the_limits() {
    let regexes =
        [r"\b\d{3}-\d{2}-\d{4}\b", r"[\w.]{1,20}@\w{1,20}\.com", r"sk-[a-z0-9]{48}", r"\b(\d[ -]?){13,16}\b"];
    let admits = |text: &str| {
        let mut guard = BYTES.guard(None, &banning(&[], &regexes));
        text.bytes().chain([b' ']).all(|byte| take(&mut guard, byte.into()))
    };
    assert!(!admits("123-45-6789") && !admits("zoë@例.com") && !admits("4111 1111 1111 1111"));
    assert!(admits("123-45-678") && admits("zoë@🦀.com") && admits("sk-short"));
}
