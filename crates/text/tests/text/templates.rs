use std::path::Path;

use pellucid_checkpoint::Checkpoint;
use pellucid_text::{Chat, ChatTemplate, Encode, ThinkingSyntax, Tokenizer};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{controls, data, message, read, read_json, render, tiny, within};

const CONTROLS: &[&str] = &[
    "<|im_start|>",
    "<|im_end|>",
    "<|start_header_id|>",
    "<|end_header_id|>",
    "<|eot_id|>",
    "<start_of_turn>",
    "<end_of_turn>",
    "<|system|>",
    "<|user|>",
    "<|assistant|>",
    "[INST]",
    "[/INST]",
    "[AVAILABLE_TOOLS]",
    "<｜User｜>",
    "<｜Assistant｜>",
    "<｜end▁of▁sentence｜>",
];

fn chat(fields: &Value) -> Chat<'_> {
    Chat {
        messages: fields["messages"].as_array().unwrap(),
        tools: fields["tools"].as_array().map_or(&[], |tools| tools),
        kwargs: fields["kwargs"].as_object(),
        continue_final_message: fields["continue_final_message"] == true,
        ..Chat::default()
    }
}

fn assert_renders_as_transformers(folder: &Path) {
    let (chats, recorded, tokenizer) =
        (read_json("chats.json"), read_json("renderings.json"), tiny("split", CONTROLS));
    for file in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let template = ChatTemplate::new(&read(file.path()), &tokenizer).unwrap();
        let render = |name: &str| template.render(&chat(&chats[name]), &tokenizer);
        for (name, expected) in recorded[file.file_name().to_str().unwrap()].as_object().unwrap() {
            let case = format!("{}, {name}", file.file_name().display());
            if expected.is_null() {
                // A call with null content is the one thing that we accept and transformers does not.
                assert!(render(name).is_err() || name == "a call", "{case}");
                continue;
            }
            let prompt = render(name).unwrap_or_else(|error| panic!("{case}: {error}"));
            let hash: String =
                Sha256::digest(&prompt.text)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
            assert_eq!(&hash, expected, "{case}:\n{}", prompt.text);
            if name == "typed markers" {
                assert_eq!(
                    controls(&prompt, &tokenizer),
                    controls(&render("tools").unwrap(), &tokenizer),
                    "{case}"
                );
            } else {
                let parsed = tokenizer.encode_with(&prompt.text, Encode { specials: true, bos: false });
                assert_eq!(prompt.ids, parsed, "{case}");
            }
        }
    }
}

#[test]
fn our_templates_render_as_in_transformers() {
    assert_renders_as_transformers(&data("templates"));
}

#[test]
#[ignore = "needs PELLUCID_TEST_DATA"]
fn public_data_templates_render_as_in_transformers() {
    let folder = within("PELLUCID_TEST_DATA", "templates");
    assert_renders_as_transformers(&folder);
}

#[test]
#[ignore = "needs PELLUCID_TEST_DATA"]
fn public_data_templates_say_what_they_support() {
    let folder = within("PELLUCID_TEST_DATA", "templates");
    let tokenizer = tiny("split", CONTROLS);
    for (name, tools, format, thinks) in [
        ("Qwen-Qwen2.5-7B-Instruct", true, Some("hermes"), false),
        ("Qwen-Qwen3-0.6B", true, Some("hermes"), true),
        ("meta-llama-Llama-3.2-3B-Instruct", true, Some("llama3"), false),
        ("mistralai-Mistral-Nemo-Instruct-2407", true, Some("mistral_list"), false),
        ("deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", false, Some("deepseek_r1"), true),
        ("google-gemma-2-2b-it", false, None, false),
    ] {
        let template = ChatTemplate::new(&read(folder.join(format!("{name}.jinja"))), &tokenizer).unwrap();
        let dialect = template.dialect().map(|dialect| dialect.name);
        let found = (template.supports_tools(), dialect, template.thinks(&ThinkingSyntax::THINK));
        assert_eq!(found, (tools, format, thinks), "{name}");
    }
}

#[test]
#[ignore = "needs PELLUCID_TEST_DATA"]
fn public_data_templates_render_a_null_content_where_transformers_fails() {
    let folder = within("PELLUCID_TEST_DATA", "templates");
    let tokenizer = tiny("split", CONTROLS);
    for (name, turn) in [
        ("Qwen-Qwen3-0.6B", "<|im_start|>assistant\n<tool_call>\n{\"name\": \"get_weather\""),
        ("deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", "<｜end▁of▁sentence｜><｜tool▁outputs▁begin｜>"),
    ] {
        let template = ChatTemplate::new(&read(folder.join(format!("{name}.jinja"))), &tokenizer).unwrap();
        let text = template.render(&chat(&read_json("chats.json")["a call"]), &tokenizer).unwrap().text;
        assert!(text.contains(turn) && !text.contains("None"), "{text}");
        assert_eq!(
            text.matches("<|im_start|>assistant\n<").chain(text.matches("<｜Assistant｜>")).count(),
            1,
            "{text}"
        );
    }
}

#[test]
fn earlier_arguments_reach_the_template_as_an_object() {
    let source = "{{ messages[0].tool_calls[0].function.arguments | tojson }}";
    for (arguments, expected) in [(r#"{"x":1}"#, r#"{"x": 1}"#), ("", "{}"), ("{cut", r#""{cut""#)] {
        let call = json!({"role": "assistant", "content": null, "tool_calls": [{"function": {"arguments": arguments}}]});
        assert_eq!(render(source, &[call], &tiny("split", &[])).unwrap().text, expected);
    }
}

#[test]
fn a_failing_template_names_the_cause() {
    let tokenizer = Tokenizer::bytes_only(&[]);
    for (source, cause) in [
        ("{{ raise_exception('No system role') }}", "refuses this input: No system role"),
        ("{% macro m() %}{{ raise_exception('Deep') }}{% endmacro %}{{ m() }}", "refuses this input: Deep"),
        ("{% if %}", "not valid Jinja"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "too much work"),
        ("{% set s = 'x' * 1000000 %}{% for a in range(70) %}{{ s }}{% endfor %}", "more than 64 MiB"),
        ("{{ [[1]] | tojson(indent=1000000000000) }}", "at most 64 MiB"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "recursion"),
    ] {
        let error = render(source, &[message("user", "Hi")], &tokenizer).unwrap_err().to_string();
        assert!(error.contains(cause), "{source}: {error}");
    }
    let template = ChatTemplate::new("", &tokenizer).unwrap();
    let error = |fields| template.render(&chat(&fields), &tokenizer).unwrap_err().to_string();
    let messages = [message("assistant", "Hi")];
    assert!(error(json!({"messages": []})).contains("no messages"));
    assert!(error(json!({"messages": messages, "kwargs": {"tools": 1}})).contains("`tools`"));
    assert!(error(json!({"messages": messages, "continue_final_message": true})).contains("leaves out"));
}

#[test]
fn a_template_is_found_wherever_transformers_keeps_it() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text: String| std::fs::write(folder.path().join(name), text).unwrap();
    write("tokenizer.json", read(data("tokenizers/split.json")));
    let rendered = |tools: &[Value]| {
        let checkpoint = Checkpoint::open_without_weights(&folder).unwrap();
        let tokenizer = Tokenizer::load(&checkpoint).unwrap();
        let chat = Chat { messages: &[message("user", "Hi")], tools, ..Chat::default() };
        Some(ChatTemplate::load(&checkpoint, &tokenizer).unwrap()?.render(&chat, &tokenizer).unwrap().text)
    };
    assert_eq!(rendered(&[]), None);

    write(
        "tokenizer_config.json",
        json!({"chat_template": "one{{ eos_token }}", "eos_token": "</s>"}).to_string(),
    );
    assert_eq!(rendered(&[]).unwrap(), "one</s>");

    let list = json!([{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]);
    write("tokenizer_config.json", json!({"chat_template": list}).to_string());
    assert_eq!([rendered(&[]).unwrap(), rendered(&[json!({})]).unwrap()], ["plain", "tools"]);

    write("chat_template.jinja", "\u{feff}{% if true %}\r\nits\r\nown{% endif %}\r\n".into());
    assert_eq!(rendered(&[]).unwrap(), "its\nown");
}
