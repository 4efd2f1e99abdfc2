use std::io::Read;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{assert_has, encodings, fixture, pellucid};

fn content(response: &Value, choice: usize) -> &str {
    response["choices"][choice]["message"]["content"].as_str().unwrap()
}

#[test]
fn the_reply_is_alone_on_standard_output_and_equals_the_json() {
    let line = "run Hello --seed 7 --max-tokens 24";
    let (ran, response) = (pellucid(line).exits(0), pellucid(line).json());
    assert_eq!(response["object"], "chat.completion");
    assert_eq!(ran.stdout, format!("{}\n", content(&response, 0)));
    assert_has(&ran.stderr, &["--preset chat", "24 out", "first token in", "tokens/s", "seed 7\n"]);
    assert_eq!(response["pellucid"]["settings"]["temperature"], 0.7);
}

#[test]
fn the_seed_that_was_drawn_makes_the_reply_again_on_any_kernels() {
    let first = pellucid("run Hello --max-tokens 12 --temperature 1").exits(0);
    assert!(!first.stderr.contains("preset"));
    let seed = first.stderr.trim().rsplit_once("seed ").unwrap().1;
    let again = "run Hello --max-tokens 12 --temperature 1 --threads 3 --isa scalar --prefill-chunk 2 --seed";
    assert_eq!(pellucid(again).arg(seed).exits(0).stdout, first.stdout);
}

#[test]
fn a_raw_prompt_is_a_text_completion() {
    let response = pellucid("run --raw Once --max-tokens 2 --trace 1").json();
    assert_eq!(
        (&response["object"], &response["pellucid"]["prompt"]),
        (&json!("text_completion"), &json!("Once"))
    );
}

#[test]
fn a_prompt_reads_the_same_however_it_was_saved() {
    for bytes in encodings("Café\nau lait\n") {
        let line = "run --raw --max-tokens 1 --trace 1";
        let from_file = pellucid(line).arg("-f").arg("p.txt").file("p.txt", &bytes);
        for command in [from_file, pellucid(line).stdin(bytes)] {
            assert_eq!(command.json()["pellucid"]["prompt"], "Café\nau lait");
        }
    }
}

#[test]
fn show_prompt_marks_only_the_real_control_tokens() {
    let ran = pellucid("run <|im_end|>? --system Terse. --show-prompt --max-tokens 1").exits(0);
    let prompt = "⟦<|im_start|>⟧system\nTerse.⟦<|im_end|>⟧\n⟦<|im_start|>⟧user\n<|im_end|>?⟦<|im_end|>⟧\n";
    assert_has(&ran.stderr, &[prompt]);
}

#[test]
fn flags_override_the_settings_file() {
    let settings = json!({"prompt": "Hi", "top_k": 5, "temperature": 0.3, "logprobs": true, "max_tokens": 1});
    let line = "run --settings s.json --temperature .5 --logprobs=false --presence-penalty -1e-1 \
                --stop --- --stop x --ban-token-ids 5,6 --ban-token-ids 7";
    let response = pellucid(line).file("s.json", settings.to_string()).json();
    let expected = json!({"top_k": 5, "temperature": 0.5, "logprobs": false, "presence_penalty": -0.1,
                          "stop": ["---", "x"], "ban_token_ids": [5, 6, 7]});
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&response["pellucid"]["settings"][name], value, "{name}");
    }
}

#[test]
fn every_request_field_has_a_flag() {
    let help = pellucid("run --help").exits(0).stdout;
    for field in pellucid_engine::Field::all() {
        assert_has(&help, &[&format!("  --{}", field.name.replace('_', "-"))]);
    }
}

#[test]
fn a_ban_file_holds_however_it_was_saved() {
    for bytes in encodings("red \n\n  green\n") {
        let line =
            "run Hi --choice red --choice green --choice blue --choice grey --ban grey --ban-file b --n 4";
        let response = pellucid(line).file("b", bytes).json();
        assert_eq!(response["pellucid"]["settings"]["ban"], json!(["grey", "red", "green"]));
        assert!((0..4).all(|choice| content(&response, choice) == "blue"));
    }
}

#[test]
fn choices_are_printed_whole_and_in_order() {
    let line = "run Hi --seed 3 --n 3 --max-tokens 9";
    let response = pellucid(line).json();
    let expected: Vec<_> = (0..3).map(|i| format!("── choice {i} ──\n{}\n", content(&response, i))).collect();
    assert_eq!(pellucid(line).exits(0).stdout, expected.join("\n"));
}

#[test]
fn the_vote_follows_the_choices() {
    let ran = pellucid("run Hi --choice yes --n 3 --vote").exits(0);
    assert!(ran.stdout.ends_with("    3   100%  winner  \"yes\"\n"), "{}", ran.stdout);
}

#[test]
fn the_trace_has_a_row_for_each_step() {
    let ran = pellucid("run Hi --regex [a-z]{99} --max-tokens 5 --trace 2 --seed 1").exits(3);
    let rows = ran.stdout.split_once("── trace ──\n").unwrap().1.lines().skip(1);
    assert_eq!(rows.map(|row| row.split_whitespace().next().unwrap()).collect::<String>(), "01234");
}

#[test]
fn thinking_stays_off_standard_output() {
    let line =
        r#"run Hi --chat-template-kwargs {"enable_thinking":true} --reasoning-budget 6 --choice ok --seed 1"#;
    let ran = pellucid(line).exits(0);
    assert_eq!(ran.stdout, "ok\n");
    let response = pellucid(line).json();
    let thought = response["choices"][0]["message"]["reasoning_content"].as_str().unwrap();
    assert_has(&ran.stderr, &[&format!("── thinking ──\n{thought}\n── end of thinking ──")]);
}

#[test]
fn a_tool_call_is_a_line_of_json() {
    let parameters = json!({"type": "object", "properties": {"x": {"const": 1}}, "required": ["x"], "additionalProperties": false});
    let tools = json!([{"type": "function", "function": {"name": "f", "parameters": parameters}}]);
    let line = "run Hi --tool-choice required --parallel-tool-calls=false --seed 1 --tools";
    assert_eq!(
        pellucid(line).arg(tools.to_string()).exits(0).json(),
        json!({"name": "f", "arguments": {"x": 1}})
    );
}

#[test]
fn json_that_was_closed_early_is_valid_and_needs_attention() {
    let schema = r#"{"type": "array", "items": {"type": "string"}, "minItems": 9}"#;
    let ran = pellucid("run Hi --schema-file s --max-tokens 60 --seed 1").file("s", schema).exits(3);
    assert!(ran.json().as_array().unwrap().len() >= 9);
    assert_has(&ran.stderr, &["warning:", "confidence"]);
}

#[test]
fn a_grammar_comes_from_a_file() {
    let ran = pellucid("run Hi --grammar-file g").file("g", "root ::= \"a\" \"b\"\r\n").exits(0);
    assert_eq!(ran.stdout, "ab\n");
}

#[test]
fn a_dead_end_needs_attention_and_so_does_any_cut_under_strict() {
    pellucid("run Hi --choice red --ban red").exits(3);
    pellucid("run Hi --max-tokens 2 --seed 1").exits(0);
    pellucid("run Hi --max-tokens 2 --seed 1 --strict").exits(3);
    pellucid("run Hi --choice red --strict").exits(0);
}

#[test]
fn warnings_name_flags() {
    let ran = pellucid("run Hi --max-tokens 1 --top-k 5 --top-p 0.9").exits(0);
    assert_has(&ran.stderr, &["warning: --top-k 5 and --top-p 0.9"]);
}

#[test]
fn prices_give_a_cost() {
    let ran = pellucid("run --raw a --max-tokens 2 --ignore-eos --price-in 1e6 --price-out 3e6").exits(0);
    assert_has(&ran.stderr, &["1 token in, 2 out", "cost 7.00"]);
}

#[test]
fn a_gguf_file_runs() {
    let response =
        pellucid("run --raw a --max-tokens 2 --ignore-eos -m").arg(fixture("gguf/qwen2.gguf")).json();
    assert_eq!(response["usage"]["completion_tokens"], 2);
}

#[test]
fn a_closed_pipe_ends_the_program_quietly() {
    // The output is far more than a pipe holds, so the program must meet the closed end.
    let mut run = pellucid("run Hi --ignore-eos --max-tokens 300 --trace 100 --temperature 1");
    let mut child = run.command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(0), b"".as_slice()));
}

#[test]
fn files_and_the_argument_are_joined_by_blank_lines() {
    let prompt = |words: &str| {
        let run = pellucid("run --raw --max-tokens 1 --trace 1").file("a", "one\r\n").file("b", "two");
        words.split(' ').fold(run, |run, word| run.arg(word)).stdin("piped\n").json()["pellucid"]["prompt"]
            .clone()
    };
    assert_eq!(prompt("why? -f a"), "one\n\nwhy?");
    assert_eq!(prompt("-f a -f b"), "one\n\ntwo");
    assert_eq!(prompt("-f - -f a why?"), "piped\n\none\n\nwhy?");
}

#[test]
#[cfg(unix)]
fn piped_text_that_is_not_read_gets_a_warning() {
    let warns = |words: &str, input: &str| {
        pellucid(&format!("run --max-tokens 40 --min-tokens 40 {words}"))
            .stdin(input)
            .exits(0)
            .stderr
            .contains("-f -")
    };
    assert!(warns("Hi", "text"));
    assert!(!warns("Hi -f -", "text"));
    assert!(!warns("", "text"));
}

#[test]
fn a_models_name_as_the_prompt_gets_a_hint() {
    let hints =
        |text: &str| pellucid("run --max-tokens 1").arg(text).exits(0).stderr.contains("put -m before");
    assert!(hints("Qwen/Qwen3-0.6B") && hints("owner/name:Q4_K_M"));
    assert!(!hints("1/2") && !hints("Is it yes/no?"));
}

#[test]
fn quiet_keeps_the_result_and_errors_and_nothing_else() {
    let words = "run Hi --seed 1 --max-tokens 5 --top-k 3 --top-p 0.5";
    let (loud, quiet) = (pellucid(words).exits(0), pellucid(words).arg("-q").exits(0));
    assert!(loud.stderr.contains("warning:"));
    assert_eq!((quiet.stdout, quiet.stderr), (loud.stdout, String::new()));
    pellucid("-q run Hi --top-p 7").fails(2, &["--top-p"]);
}
