//! Regexes, Lark, GBNF, choices and quotations.

use pellucid_constraint::Spec;

use crate::harness::{BYTES, GPT2, Random, owned, public_data, take};

#[track_caller]
fn check(spec: &Spec, admitted: &[&str], refused: &[&str]) {
    for world in [&BYTES, &GPT2] {
        admitted.iter().for_each(|text| assert!(world.admits(spec, text), "{text:?} should pass {spec:?}"));
        refused.iter().for_each(|text| assert!(!world.admits(spec, text), "{text:?} should fail {spec:?}"));
    }
}

fn grammar(source: &str) -> Spec {
    Spec::Grammar(source.into())
}

#[test]
fn a_regex_matches_the_whole_reply() {
    let regex = |source: &str| Spec::Regex(source.into());
    check(&regex(r"^(yes|no)/\d{1,2}$"), &["yes/1", "no/42"], &["yes/", "no/123", " no/1"]);
    check(&regex("(?i)^a$|^b c$"), &["A", "b C"], &["", "ab c"]);
    check(&regex("a*"), &["", "aaa"], &["b"]);
    check(&regex("[\"\\\\/]\n"), &["\"\n", "\\\n", "/\n"], &["/"]);
    check(&regex(""), &[""], &["a"]);
}

#[test]
fn characters_split_across_tokens_come_out_whole() {
    for seed in 0..5 {
        let mut random = Random::new(seed);
        let reply =
            GPT2.run(GPT2.constrained(&Spec::Regex("🦀{3}".into())), 20, |draw| draw.uniform(&mut random));
        assert_eq!(reply.text, "🦀🦀🦀");
        assert!(!reply.tokens.contains(&GPT2.eos[0]), "the constraint ends the reply");
    }
}

#[test]
fn a_choice_is_one_of_the_list_verbatim() {
    let choices = ["no", "none", "a \"b\" \\ /c/\n", "é\x7f\u{1}🦀", ""];
    check(&Spec::Choice(owned(&choices)), &choices, &["non", "No", "nonone"]);
    let mut guard = BYTES.constrained(&Spec::Choice(owned(&choices)));
    assert!(b"no".iter().all(|&byte| take(&mut guard, byte.into())));
    assert!(guard.may_end().unwrap() && !guard.is_complete().unwrap());
}

#[test]
fn a_quotation_is_a_span_of_the_text() {
    let spec = Spec::QuoteFrom("The café said \"no\",\nand shut.".into());
    check(&spec, &["café said \"no\",\na", "T", "shut."], &["", "café shut", "the"]);
}

#[test]
fn lark_grammars_recurse() {
    let lark = grammar("// sums\nstart: sum\nsum: NUMBER | \"(\" sum \"+\" sum \")\"\nNUMBER: /[0-9]+/");
    check(&lark, &["7", "((1+22)+3)"], &["(1+2", "1+2"]);
}

#[test]
fn gbnf_is_not_lexed_greedily() {
    check(&grammar(r#"root ::= [a-z]+ "s""#), &["cats", "ss"], &["cat", "s"]);
    check(
        &grammar("root ::= word \"s\" | \"(\" root \")\" | \"ab!\"\nword ::= [a-z]+"),
        &["(cats)", "abs", "ab!"],
        &["(cat)"],
    );
}

#[test]
fn gbnf_has_all_its_notation() {
    let source = "\u{feff}# saved on Windows\r\nroot ::= my-word{2} .? # two\r\n  | \"\\x41\\u00e9\\\"\" [^a-c\\]-]{1,2}\r\nmy-word ::= ( | [+-] ) \"x\"{1,}\r\n";
    check(&grammar(source), &["x-xx", "xx🦀", "Aé\"dz"], &["x", "Aé\"a", "Aé\"]", "Aé\"ddd"]);
}

#[test]
fn gbnf_takes_single_quotes_and_the_shorthands_of_regexes() {
    let source = r#"root ::= '"' [\d]+ [\s] [\w.-] [^\d] '\''"#;
    check(&grammar(source), &["\"12 _é'", "\"0\n-x'"], &["\"d _x'", "\"1 _2'"]);
}

#[test]
fn a_gbnf_file_with_several_rules_keeps_its_language() {
    let source = r#"
# Settings, one a line
root    ::= (name " = " value "\n")+
name    ::= [a-zа-я] [a-zа-я0-9_]*
value   ::= [0-9]+ ("." [0-9]{1,2})? |
            "[" ( value ("," " "? value)* )? "]"   # lists nest
"#;
    check(&grammar(source), &["a1 = 2.50\nключ = [1, [],[3]]\n"], &["a = [1\n", "1 = 1\n", "a = 1.234\n"]);
}

#[test]
#[ignore = "needs PELLUCID_TEST_DATA"]
fn the_grammars_in_the_public_data_keep_their_languages() {
    let folder = public_data("grammars");
    let examples = [
        ("arithmetic", "(a1 +2)*b= 3\nx=y\n", "a+=1\n"),
        ("chess", "1. e4 e5\n2. Nf3 O-O-O+\n", "1. e4 e9\n2. a3 a6\n"),
        ("japanese", "ひらがな カタカナ、漢字", "ひらがな abc"),
        ("json", "{\"a\": [1.5e3, \"\\u00e9\\n\", null],\n  \"b\": {}}", "{\"a\": 01}"),
        ("list", "- one\n- two é\n", "- one\u{2028}\n"),
    ];
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), examples.len());
    for (name, good, bad) in examples {
        let source = std::fs::read_to_string(folder.join(format!("{name}.gbnf"))).unwrap();
        check(&Spec::Grammar(source), &[good], &[bad]);
    }
}

#[test]
fn a_bad_grammar_is_refused_with_its_fault() {
    for (spec, fault) in [
        (Spec::Regex("a(b".into()), "unclosed group"),
        (Spec::Regex(r"a\bc".into()), "regex cannot be used"),
        (Spec::Regex("[a&&b]".into()), "regex cannot be used"),
        (grammar("start: missing"), "missing"),
        (grammar("start: \"a\" )"), "1(12)"),
        (grammar("start: text\ntext[stop=\"x\"]: /.*/"), "`stop`"),
        (grammar("start: <|end|>"), "<|end|>"),
        (grammar("root ::= \"a\"\nb ::= (\"c\""), "line 2: expected `)`"),
        (grammar("root ::= other"), "`other`, which is not defined"),
        (grammar("main ::= \"a\""), "no rule named `root`"),
        (grammar("root ::= [z-a]"), "ascending"),
        (grammar("root ::= root"), "no text matches"),
        (grammar(" \n"), "no rules"),
        (Spec::Choice(Vec::new()), "empty"),
        (Spec::QuoteFrom(String::new()), "0 bytes"),
    ] {
        let message = BYTES.refusal(&spec);
        assert!(message.contains(fault), "{spec:?}: {message}");
    }
}
