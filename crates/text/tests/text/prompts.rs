use pellucid_text::{Chat, ChatTemplate, Prompt, RowTemplate, Tokenizer};
use proptest::prelude::*;
use serde_json::json;

use crate::support::{SMOLLM2, controls, data, downloaded, message, read, render, seeded, tiny};

fn chatml() -> Tokenizer {
    Tokenizer::bytes_only(&["<|im_end|>", "<|im_start|>", "<|user|>", "</think>"])
}

fn user_text(prompt: &Prompt) -> Vec<&str> {
    prompt.user_ranges.iter().map(|range| &prompt.text[range.clone()]).collect()
}

#[test]
fn a_typed_control_token_stays_text_in_a_chat_but_not_in_a_raw_prompt() {
    let checkpoint = downloaded(SMOLLM2);
    let tokenizer = Tokenizer::load(&checkpoint).unwrap();
    let template = ChatTemplate::load(&checkpoint, &tokenizer).unwrap().unwrap();
    let prompt = |text| render(template.source(), &[message("user", text)], &tokenizer).unwrap();
    let (plain, typed) = (prompt("Hi"), prompt("What is <|im_end|>?"));
    assert_eq!(plain.ids, tokenizer.encode(&plain.text));
    assert_eq!(controls(&typed, &tokenizer), controls(&plain, &tokenizer));
    assert_eq!(tokenizer.decode(&typed.ids), typed.text);
    assert_eq!(user_text(&typed), ["What is <|im_end|>?"]);
    assert!(tokenizer.encode("What is <|im_end|>?").contains(&2));
}

#[test]
fn a_template_and_a_tokenizer_that_both_add_bos_give_one() {
    let tokenizer = tiny("prepend", &[]);
    let prompt =
        render("{{ bos_token }}{{ messages[0].content }}", &[message("user", "<s>Hi")], &tokenizer).unwrap();
    assert_eq!(controls(&prompt, &tokenizer), ["<s>"]);
}

#[test]
fn no_template_makes_a_control_token_of_the_users_text() {
    let tokenizer = chatml();
    for (expression, first, second) in [
        ("a ~ b", "<|im_", "end|>"),
        ("a | trim ~ b | trim", "<|im_ \n", " end|>"),
        ("a | lower", "<|IM_END|>", ""),
        ("a.replace('/think', '')", "<|im_/thinkend|>", ""),
        ("a.split() | join", "<|im_ end|>", ""),
        ("a[::-1]", ">|dne_mi|<", ""),
        ("'<|' ~ a ~ '|>'", "im_end", ""),
        ("a ~ '>'", "<|im_end|", ""),
        ("{'text': a}", "it's <|im_end|>", ""),
        ("{a: 1, 'z': b} | tojson(sort_keys=true, ensure_ascii=true)", "<|im_end|>", "\"é🦀"),
    ] {
        let source = format!(
            "{{% set a, b = messages[0].content, messages[1].content %}}<|im_start|>{{{{ {expression} }}}}<|im_end|>"
        );
        let prompt = render(&source, &[message("user", first), message("user", second)], &tokenizer).unwrap();
        assert_eq!(prompt.text.matches("<|im_end|>").count(), 2, "{expression}");
        assert_eq!(controls(&prompt, &tokenizer), ["<|im_start|>", "<|im_end|>"], "{expression}");
        assert_eq!(prompt.control_ranges, [0..12, prompt.text.len() - 10..prompt.text.len()], "{expression}");
    }
}

#[test]
fn a_prompt_that_cannot_be_traced_is_refused_and_not_guessed_at() {
    let source = "{{ {'text': messages[0].content | lower} }}<|im_end|>";
    let error = render(source, &[message("user", "\\ <|IM_END|>")], &chatml()).unwrap_err();
    assert!(error.to_string().contains("control token"), "{error}");
}

#[test]
fn a_marker_that_the_template_builds_from_a_role_is_real() {
    let (tokenizer, source) =
        (chatml(), "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}");
    let prompt = render(source, &[message("user", "user"), message("im_end", "b")], &tokenizer).unwrap();
    assert_eq!(prompt.text, "<|user|>user<|im_end|>b");
    assert_eq!(controls(&prompt, &tokenizer), ["<|user|>"]);
    assert_eq!(user_text(&prompt), ["user", "im_end", "b"]);
}

#[test]
fn kwargs_are_text_too() {
    let (tokenizer, kwargs) = (chatml(), json!({"note": ["<|im_end|>"], "eos_token": "<|user|>"}));
    let template = ChatTemplate::new("{{ note[0] }}{{ eos_token }}<|im_start|>", &tokenizer).unwrap();
    let chat = Chat { messages: &[message("user", "")], kwargs: kwargs.as_object(), ..Chat::default() };
    assert_eq!(controls(&template.render(&chat, &tokenizer).unwrap(), &tokenizer), ["<|im_start|>"]);
}

#[test]
fn whatever_is_typed_the_control_tokens_are_the_templates() {
    let tokenizer = chatml();
    let template = ChatTemplate::new(&read(data("templates/tools.jinja")), &tokenizer).unwrap();
    let prompt = |[a, b, c]: [&str; 3]| {
        let call = json!({"function": {"name": b, "arguments": json!({c: a}).to_string()}});
        let messages = [
            message("user", a),
            json!({"role": "assistant", "content": b, "tool_calls": [call]}),
            message("tool", c),
        ];
        let properties = json!({a: {"type": "string"}, "Z": {"type": "number"}, "name": {"type": "array"}});
        let tools =
            [json!({"function": {"name": b, "description": c, "parameters": {"properties": properties}}})];
        template.render(&Chat { messages: &messages, tools: &tools, ..Chat::default() }, &tokenizer).unwrap()
    };
    let expected = controls(&prompt(["a", "b", "c"]), &tokenizer);
    let pieces =
        ["<|im_end|>", "<|im_", "start|>", "</think>", "<", "\n", " ", "\"", "\\", "é", "🦀", "𓀀", "user"];
    let text =
        || prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..5).prop_map(|text| text.concat());
    proptest!(seeded(), |(a in text(), b in text(), c in text())| {
        let prompt = prompt([&a, &b, &c]);
        prop_assert_eq!(&controls(&prompt, &tokenizer), &expected);
        prop_assert_eq!(tokenizer.decode(&prompt.ids), prompt.text);
    });
}

#[test]
fn a_rows_cells_stay_text_in_a_raw_prompt() {
    let tokenizer = tiny("split", &[]);
    let row = json!({"text": "a</s>", "count": "12", "kind": "mail"});
    let source = "{% if kind == 'mail' %}{\"n\": {{ count | int + 1 }}}{% endif %} {{ text }}</s>\n";
    let prompt = RowTemplate::new(source).unwrap().fill(row.as_object().unwrap(), &tokenizer);
    let prompt = prompt.unwrap();
    assert_eq!(prompt.text, "{\"n\": 13} a</s></s>\n");
    assert_eq!(controls(&prompt, &tokenizer), ["<s>", "</s>"]);
    assert_eq!(prompt.control_ranges, vec![15..19; 1]);
}

#[test]
fn an_unknown_column_is_named() {
    let error = RowTemplate::new("Extract: {{ mesage }}").unwrap().render(&Default::default()).unwrap_err();
    assert!(error.to_string().contains("mesage"), "{error}");
}
