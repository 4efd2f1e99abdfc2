//! `pattern` and `format`. What should pass matches in both JavaScript and Python.

use pellucid_constraint::BanSpec;
use serde_json::{Value, json};

use crate::harness::{BYTES, Random};
use crate::keywords::check_documents;

/// The string is in an object that has to be closed, as it is in most schemas.
#[track_caller]
fn check(mut string: Value, admitted: &[&str], refused: &[&str]) {
    string["type"] = json!("string");
    let schema = json!({"type": "object", "properties": {"v": string}, "required": ["v"]});
    let documents = |texts: &[&str]| texts.iter().map(|text| json!({"v": text})).collect::<Vec<_>>();
    check_documents(&schema, &documents(admitted), &documents(refused));
    // A reply that the validator refused would be an error.
    let (guard, needed) = BYTES.under_schema(&schema, &BanSpec::default()).unwrap();
    for seed in 0..4 {
        let mut random = Random::new(seed);
        assert!(!BYTES.run(guard.clone(), needed.unwrap() + 30, |draw| draw.restless(&mut random)).dead_end);
    }
}

#[track_caller]
fn check_pattern(pattern: &str, admitted: &[&str], refused: &[&str]) {
    check(json!({"pattern": pattern}), admitted, refused);
}

#[test]
fn a_pattern_is_read_as_leniently_as_in_a_browser() {
    check_pattern(r"^[\w-.]+$", &["a-b.c_1"], &["a b", "é", ""]);
    check_pattern(r"^{a}\-\/\_]x{,}$", &["{a}-/_]x{,}"], &["a"]);
    check_pattern(r"^[^][[&&]\u00e9\ud83e\udd80\x41\cJ$", &["\n&é🦀A\n"], &["aaé🦀A\n"]);
    check_pattern(r"(?i)^(?P<a>ab)+?(?<b>\p{Lu})$", &["aBAbÉ"], &["ab1"]);
    check_pattern("^a|b$", &["ax", "xb"], &["xa", "bx"]);
    check_pattern(r"(^|,)x($|,)", &["x", "a,x", "x,a"], &["ax", "xa"]);
}

#[test]
fn where_the_two_languages_differ_a_string_has_to_pass_both() {
    check_pattern(r"^\d\w$", &["1a"], &["٣a", "1é", "1a\n"]);
    check_pattern(r"^\W\D$", &["!é"], &["éa", "!٣"]);
    check_pattern(r"^\S.$", &["a\u{85}"], &["\u{85}a", "\u{feff}a", "a\r"]);
}

#[test]
fn lookaheads_hold() {
    check_pattern(r"^(?!\s*$).+", &[" a", "a "], &["", "  "]);
    check_pattern(
        r"^(?=.*[A-Z])(?=.*\d)(?!.*password).{8,}$",
        &["abcdefG1"],
        &["abcdefgh", "aG1", "Apassword1"],
    );
    check_pattern(r"a(?!b)", &["abac", "a"], &["ab", "c"]);
    check_pattern(r"^(\d(?=[a-z])|[a-z]){1,4}$", &["1a2b", "ab"], &["12a", "a1"]);
}

#[test]
fn lookbehinds_and_lookaheads_in_loops_hold_too() {
    check_pattern(r"^((?!foo).)*$", &["fofo oof"], &["a foo"]);
    check_pattern(
        r"^(?!-)[a-z-]{1,9}(?<!-)(\.(?!-)[a-z-]{1,9}(?<!-))*$",
        &["a-b.c--d.e"],
        &["a-", "a.-b", "a-.b"],
    );
}

#[test]
fn word_boundaries_hold() {
    check_pattern(r"^\b[A-Z]{3}\b$", &["ABC"], &["AB"]);
    check_pattern(r"\bcat\b", &["cat", "a cat.", "cats “cat”"], &["cats", "écat", "a_cat"]);
    check_pattern(r"\Bcat", &["scat"], &["cat", "a cat"]);
}

#[test]
fn zods_durations_and_host_names_are_enforced() {
    let duration =
        r"^P(?:(\d+W)|(?!.*W)(?=\d|T\d)(\d+Y)?(\d+M)?(\d+D)?(T(?=\d)(\d+H)?(\d+M)?(\d+([.,]\d+)?S)?)?)$";
    check(
        json!({"format": "duration", "pattern": duration}),
        &["P3W", "P1Y2M3DT4H5M6S", "PT30M"],
        &["P", "P1DT", "P1W2D"],
    );
    let host = r"^(?=.{1,253}\.?$)[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?(?:\.[a-zA-Z0-9](?:[-0-9a-zA-Z]{0,61}[0-9a-zA-Z])?)*\.?$";
    check(
        json!({"format": "hostname", "pattern": host}),
        &["a-1.example.org"],
        &["-a.org", "a..b", &["abcdefghi"; 26].join(".")],
    );
}

#[test]
fn formats_are_enforced_by_their_syntax() {
    for (format, admitted, refused) in [
        ("date-time", &["2024-02-29T23:59:59.5+01:00"][..], &["2023-02-29T00:00:00Z"][..]),
        ("email", &["a.b+c@d-e.fr", "a@[10.0.0.1]"], &["a..b@c", "a@"]),
        ("ipv4", &["192.0.2.255"], &["192.0.2.256", "192.0.02.1"]),
        (
            "ipv6",
            &["::", "::1", "2001:db8::8:1", "1:2:3:4:5:6:7:8", "::ffff:192.0.2.1"],
            &["1::2::3", "1:2:3:4:5:6:7", "1:2:3:4::5:6:7:8"],
        ),
        (
            "uri",
            &["https://u@example.org:80/a%20b/?q=1#f", "urn:isbn:1", "http://[::1]/"],
            &["example.org", "a:b c", "a:%2"],
        ),
        ("uuid", &["123e4567-e89b-12d3-a456-426614174000"], &["123e4567e89b12d3a456426614174000"]),
    ] {
        check(json!({"format": format}), admitted, refused);
    }
}
