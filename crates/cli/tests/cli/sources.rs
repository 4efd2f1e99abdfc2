//! `embed`, `index`, `search` and `ask`, and jobs with an index.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Pellucid, Ran, assert_has, fixture, pellucid};

/// A folder with `docs` and their `index`.
fn indexed() -> Ran {
    let command = pellucid("index docs -o index -m").arg(fixture("encoders/bert"));
    let command =
        command.file("docs/bridge.md", "# Bridge\n\nIt opened in 1932.\n").file("docs/empty.txt", "");
    command.exits(0)
}

fn over(indexed: &Ran, words: &str) -> Pellucid {
    let command = pellucid(words).arg("--index").arg(indexed.folder.path().join("index"));
    command.arg("--reranker").arg(fixture("encoders/bert-reranker"))
}

#[test]
fn embed_gives_a_vector_for_each_argument_or_line() {
    let embed = |words| pellucid(words).arg("-m").arg(fixture("encoders/bert"));
    let vectors: Vec<Vec<f32>> =
        serde_json::from_value(embed("embed one").arg("").arg("two").json()["vectors"].take()).unwrap();
    let lines = embed("embed").stdin("one\r\n\r\ntwo\r\n").exits(0).stdout;
    let read = |line: &str| Vec::from_iter(line.split(' ').map(|number| number.parse::<f32>().unwrap()));
    assert_eq!((vectors.len(), Vec::from_iter(lines.lines().map(read))), (3, vectors));
    embed("embed").fails(2, &["no text was given"]);
    embed("embed a --dimensions 99").fails(2, &["--dimensions is 99"]);
}

#[test]
fn index_names_what_it_skips_and_remembers_its_embedder() {
    let first = indexed();
    assert_has(&first.stderr, &["empty.txt has no text", "1 document added", "1 skipped"]);
    let [docs, index] = ["docs", "index"].map(|name| first.folder.path().join(name));
    let again = || pellucid("index").arg(&docs).arg("-o").arg(&index);
    let counts = again().json();
    assert_eq!(
        ["added", "changed", "unchanged", "removed", "skipped"].map(|it| &counts[it]),
        [0, 0, 1, 0, 1]
    );
    again().arg("--strict").exits(3);
    again().arg("-m").arg(fixture("encoders/qwen3")).fails(2, &["cannot be compared"]);
    pellucid("index nowhere -o index").fails(2, &["nowhere"]);
    pellucid("search a --index nowhere").fails(2, &["there is no index at nowhere"]);
}

#[test]
fn search_and_ask_print_the_file_and_the_line() {
    let index = indexed();
    assert_has(
        &over(&index, "search opening").exits(0).stdout,
        &["bridge.md:3  0.", "Bridge\n    It opened in 1932.\n"],
    );
    let right = over(&index, "ask When? --decline-below 0 --choice 1932 --strict").exits(0);
    assert_eq!(right.stdout, "1932\n\n[1] bridge.md:3\n    It opened in 1932.\n");
    let invented = over(&index, "ask When? --decline-below 0 --choice 1850 --strict").exits(3);
    assert_has(&invented.stderr, &["warning: support 0.00"]);
    assert_has(&over(&index, "ask When? --decline-below 1").exits(0).stdout, &["do not say", "bridge.md:3"]);
}

#[test]
fn an_answer_is_stored_and_replays() {
    let index = indexed();
    let store = index.folder.path().join("runs.db");
    let ask =
        || over(&index, "ask When? --decline-below 0 --max-tokens 5").env("PELLUCID_STORE", &store).json();
    let (first, second) = (ask(), ask());
    assert_eq!(
        (&second["response"]["pellucid"]["cached"], &second["citations"]),
        (&json!(true), &first["citations"])
    );
    let run = first["response"]["pellucid"]["run_id"].as_str().unwrap();
    pellucid("runs replay").arg(run).env("PELLUCID_STORE", &store).exits(0);
}

#[test]
fn docs_keeps_its_index_in_the_cache_and_up_to_date() {
    let folder = indexed().folder;
    let (docs, cache) = (folder.path().join("docs"), folder.path().join("xdg"));
    let passage = || {
        let ask = pellucid("ask When? --decline-below 1 --docs").arg(&docs).env("XDG_CACHE_HOME", &cache);
        let ask = ask
            .arg("--embedder")
            .arg(fixture("encoders/bert"))
            .arg("--reranker")
            .arg(fixture("encoders/bert-reranker"));
        ask.json()["passages"][0]["text"].take()
    };
    assert_eq!(passage(), "It opened in 1932.");
    fs::write(docs.join("bridge.md"), "It fell in 1940.").unwrap();
    assert_eq!(passage(), "It fell in 1940.");
    assert_eq!([cache.join("pellucid/indexes"), docs].map(|it| it.read_dir().unwrap().count()), [1, 2]);
}

const QUESTIONS: &str = r#"{"id": "a", "prompt": "When?", "choice": ["1932"], "expected": "1932"}
{"id": "b", "prompt": "When?", "choice": ["1850"], "expected": "1932"}"#;

#[test]
fn batch_sends_weak_and_declined_answers_to_review() {
    let index = indexed();
    let batch =
        |words: &str| over(&index, &format!("batch in.jsonl {words}")).file("in.jsonl", QUESTIONS).exits(0);
    let rows = |words| {
        let summary = |row: Value| {
            json!([row["status"], row["output"], row["reasons"][0]["code"], row["citations"][0]["quote"]])
        };
        Value::from_iter(batch(words).stdout.lines().map(|line| summary(serde_json::from_str(line).unwrap())))
    };
    let quote = "It opened in 1932.";
    assert_eq!(
        rows("-o - --decline-below 0"),
        json!([["ok", "1932", null, quote], ["review", "1850", "weak_support", quote]])
    );
    assert_eq!(rows("-o - --decline-below 1")[0], json!(["review", null, "declined", null]));
    let sheet =
        fs::read_to_string(batch("-o out.csv --decline-below 0").folder.path().join("out.csv")).unwrap();
    assert_has(&sheet, &["output,support,citations\n", "ok,,1932,1.0,bridge.md:3: It opened in 1932.\n"]);
    pellucid("batch - -o - --top 2").fails(2, &["need --index"]);
    over(&index, "batch - -o - --top 0").fails(2, &["--top is 0"]);
}

#[test]
fn tune_scores_a_declined_question_as_wrong() {
    let index = indexed();
    for (threshold, score) in [("0", 0.5), ("1", 0.0)] {
        let found =
            over(&index, "tune in.jsonl --decline-below").arg(threshold).file("in.jsonl", QUESTIONS).json();
        assert_eq!((&found["results"][0]["score"], &found["errors"]), (&json!(score), &json!([])));
    }
}
