//! `next`, `score`, `tokens`, `bench`, and the generated pages.

use serde_json::{Value, json};

use crate::support::{assert_has, fixture, pellucid};

fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[track_caller]
fn assert_near(actual: &Value, expected: f64, tolerance: f64) {
    assert!((actual.as_f64().unwrap() - expected).abs() < tolerance, "{actual} is not {expected}");
}

#[test]
fn typed_logits_give_the_softmax_and_need_no_model() {
    let next = |flags| pellucid(&format!("next --logits a=8,b=4.5,c=-2 -m no/such {flags}")).json();
    let step = next("");
    for (index, expected) in [0.970645, 0.029311, 0.000044].into_iter().enumerate() {
        assert_near(&step["candidates"][index]["final_probability"], expected, 1e-6);
    }
    assert_near(&next("--temperature 0.5")["candidates"][0]["final_probability"], 0.999089, 1e-6);
    assert_near(&next("--temperature 1.5")["candidates"][0]["final_probability"], 0.910544, 1e-6);
}

#[test]
fn the_table_names_the_stage_that_removed_each_candidate() {
    let ran = pellucid("next --logits a=8,b=4.5,c=-2 --top-k 2 --top-p 0.9 --seed 1").exits(0);
    let lines: Vec<_> = ran.stdout.lines().collect();
    assert_eq!(lines[1], "▸  \"a\"     0   8.00  97.06%   100%");
    assert!(lines[2].ends_with("removed by top_p") && lines[3].ends_with("removed by top_k"), "{lines:?}");
}

#[test]
fn next_is_the_first_step_of_run() {
    for (next, run) in [("next", "run --raw"), ("next --chat", "run")] {
        let flags = "Once --seed 3 --top-p 0.8 --trace 4";
        let step = pellucid(&format!("{next} {flags}")).json();
        let response = pellucid(&format!("{run} {flags} --max-tokens 1")).json();
        let first = &response["choices"][0]["pellucid"]["trace"][0];
        assert_eq!((&step["candidates"], &step["draw"]), (&first["candidates"], &first["draw"]));
    }
}

#[test]
fn score_gives_the_logprobs_that_generation_reported() {
    let response = pellucid("run --raw Once --max-tokens 6 --ignore-eos --trace 1 --seed 2").json();
    let steps = response["choices"][0]["pellucid"]["trace"].as_array().unwrap();
    let mut ids = response["pellucid"]["prompt_token_ids"].as_array().unwrap().clone();
    let start = ids.len();
    ids.extend(steps.iter().map(|step| step["token"]["id"].clone()));
    let score = pellucid("score --ids ids").file("ids", json!(ids).to_string()).json();
    let logprobs = column(&score["tokens"], "logprob");
    let logprobs = logprobs.as_array().unwrap();
    assert_eq!(logprobs[0], Value::Null);
    assert_eq!(json!(logprobs[start..]), column(&json!(steps), "logprob"));
    let mean = logprobs.iter().filter_map(Value::as_f64).sum::<f64>() / (ids.len() - 1) as f64;
    assert_near(&score["perplexity"], (-mean).exp(), 1e-6);
}

#[test]
fn score_and_tokens_take_a_text_whole_and_parse_special_tokens() {
    let ids = column(&pellucid("tokens").stdin("a<|im_end|>\n").json()[0]["tokens"], "id");
    assert_eq!((ids.as_array().unwrap().len(), &ids[1]), (3, &json!(2)));
    assert_eq!(column(&pellucid("score").stdin("a<|im_end|>\n").json()["tokens"], "id"), ids);
    assert_has(
        &pellucid("score a<|im_end|>").exits(0).stdout,
        &["\"<|im_end|>\"", "perplexity", "over 1 token"],
    );
}

#[test]
fn openai_encodings_give_their_published_ids() {
    let splits = pellucid("tokens -m cl100k_base -m o200k_base").arg("Hello, world!").json();
    assert_eq!(column(&splits[0]["tokens"], "id"), json!([9906, 11, 1917, 0]));
    assert_eq!(column(&splits[1]["tokens"], "id"), json!([13225, 11, 2375, 0]));
    assert_eq!(splits[0]["tokens"][1], json!({"id": 11, "text": ",", "bytes": [44]}));
}

#[test]
fn tokens_needs_no_weights_and_shows_parts_of_characters() {
    let tokenizer = std::fs::read(fixture("models/tiny-chat/tokenizer.json")).unwrap();
    let ran =
        pellucid("tokens 🦀 -m folder --price-in 2.5").file("folder/tokenizer.json", tokenizer).exits(0);
    assert_has(&ran.stdout, &["\"\\xf0\"", "cost as input", "0.0000100"]);
}

#[test]
fn the_limit_fails_only_once_it_is_passed() {
    pellucid("tokens 🦀 --limit 4").exits(0);
    assert_has(&pellucid("tokens 🦀 --limit 3 --count").exits(3).stderr, &["4 tokens", "--limit is 3"]);
}

#[test]
fn bench_reports_the_median_of_its_runs() {
    let report = pellucid("bench --prompt-tokens 8 --gen-tokens 4 --depth 20 --batch 2 --no-limits").json();
    for figure in ["prefill_tokens_per_s", "decode_tokens_per_s"] {
        let mut runs: Vec<f64> = serde_json::from_value(column(&report["runs"], figure)).unwrap();
        runs.sort_by(f64::total_cmp);
        assert!(runs.len() == 3 && runs[0] > 0.0 && report[figure] == runs[1], "{report}");
    }
    assert_eq!(report["machine"], Value::Null);
}

#[test]
fn bench_gives_its_share_of_the_machine() {
    let ran = pellucid("bench --prompt-tokens 8 --gen-tokens 4 --repeat 1").exits(0);
    assert_has(&ran.stdout, &["prefill", "decode", "% of", "GFLOP/s", "GB/s"]);
}

#[test]
fn completions_and_manual_pages_know_the_request_fields() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert_has(&pellucid("shell-completions").arg(shell).exits(0).stdout, &["top-n-sigma"]);
    }
    assert_has(&pellucid("man").exits(0).stdout, &[".TH pellucid 1"]);
    let ran = pellucid("man -o pages").exits(0);
    let page = std::fs::read_to_string(ran.folder.path().join("pages/pellucid-run.1")).unwrap();
    assert_has(&page, &[r"top\-n\-sigma"]);
}
