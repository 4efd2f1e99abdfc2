use serde_json::json;

use super::{Folder, column, json_lines, lasting, prompts};
use crate::support::assert_has;

#[test]
fn a_bad_row_is_an_error_with_its_line_and_the_others_go_on() {
    let lines = [
        r#"{"prompt": "one"}"#,
        "",
        r#"{"prompt": "cut off"#,
        r#"{"id": "hot", "prompt": "x", "temperature": -1}"#,
        r#"{"prompt": "x", "bans": ["a"]}"#,
        r#"{"prompt": " "}"#,
        r#"{"messages": [{"role": "user", "content": "two"}]}"#,
    ];
    let folder = Folder::with("in.jsonl", lines.join("\n"));
    assert_has(
        &folder.run("batch in.jsonl -o out.jsonl --choice a").exits(3).stderr,
        &["2 ok", "4 failed", "line 3"],
    );
    let rows = folder.rows("out.jsonl");
    assert_eq!(column(&rows, "/id"), json!([1, 2, "hot", 4, 5, 6]));
    assert_eq!(column(&rows, "/status"), json!(["ok", "error", "error", "error", "error", "ok"]));
    assert_eq!(column(&rows, "/reasons/0/field"), json!([null, null, "temperature", "bans", null, null]));
    for (row, line) in [(1, "line 3: "), (2, "line 4: "), (3, "line 5: ")] {
        assert_has(rows[row]["reasons"][0]["message"].as_str().unwrap(), &[line]);
    }
}

#[test]
fn a_row_depends_on_its_content_and_not_on_its_place_or_id() {
    let folder = Folder::with("in.csv", "id,prompt\na,one\nb,two\nc,one\n");
    folder.write("other.jsonl", "{\"id\": \"b\", \"prompt\": \"two\"}");
    let summary = folder.run("batch in.csv -o out.jsonl --max-tokens 8").json();
    assert_eq!((&summary["generated"], &summary["cached"]), (&json!(2), &json!(1)));
    let rows = folder.rows("out.jsonl");
    assert_eq!(rows[0]["output"], rows[2]["output"]);

    let alone = |flags: &str| {
        let ran = folder.run(&format!("batch other.jsonl -o - --max-tokens 8 {flags}")).exits(0);
        lasting(json_lines(&ran.stdout).remove(0))
    };
    assert_eq!(alone("--seed 0"), lasting(rows[1].clone()));
    assert_ne!(alone("--seed 1")["output"], rows[1]["output"]);

    let seed = &rows[1]["response"]["pellucid"]["seed"];
    let run = folder.run(&format!("run two --max-tokens 8 --temperature 1 --seed {seed}")).json();
    assert_eq!(run["choices"][0]["message"]["content"], rows[1]["output"]);
}

#[test]
fn new_thresholds_apply_without_generating() {
    let folder = Folder::with("in.jsonl", prompts(6));
    let job = "batch in.jsonl -o out.jsonl --schema-file schema.json --strict --json";
    let first = folder.run(job).exits(0).json();
    assert_eq!((&first["ok"], &first["generated"]), (&json!(6), &json!(6)));
    assert!(folder.rows("out.jsonl")[0]["output"]["size"].is_u64());

    let second = folder.run(&format!("{job} --review-below 1 --review-below /status=0")).exits(3).json();
    assert_eq!((&second["review"], &second["generated"]), (&json!(6), &json!(0)));
    for row in folder.rows("out.jsonl") {
        assert_eq!(column(row["reasons"].as_array().unwrap(), "/field"), json!(["/size"]));
    }
    folder.run(&format!("{job} --review-below /sise=0.5")).fails(2, &["/sise", "/size"]);
}

#[test]
fn cut_replies_and_weak_votes_go_to_review() {
    let rows = [
        json!({"prompt": "a", "max_tokens": 3, "ignore_eos": true}),
        json!({"prompt": "a", "max_tokens": 9, "json_schema": {"type": "string"}}),
        json!({"prompt": "a", "regex": "[a-z]{9}", "n": 2, "vote": true, "temperature": 9}),
        json!({"prompt": "a", "choice": ["no"], "ban": ["no"]}),
        json!({"prompt": "a", "choice": ["yes"], "n": 3, "vote": true}),
    ];
    let folder = Folder::with("in.json", json!(rows).to_string());
    folder.run("batch in.json -o out.jsonl --review-vote-below 0.6").exits(3);
    let rows = folder.rows("out.jsonl");
    assert_eq!(
        column(&rows, "/reasons/0/code"),
        json!(["cut", "closed_early", "vote_tied", "dead_end", null])
    );
    assert_eq!(rows[2]["reasons"][1]["code"], "low_vote_share");
    assert!(rows[0]["response"]["choices"][0]["pellucid"]["confidence"]["value"].is_f64());
}

#[test]
fn a_spreadsheet_keeps_its_cells_and_gains_no_formula() {
    let folder = Folder::with("in.csv", "Code;Status;Message\n007;-5;\"=1+1\nx\"\n");
    folder.run("batch in.csv -o out.csv --schema-file schema.json --template {{message}}").exits(0);
    let text = folder.read("out.csv");
    let (header, row) = text.split_once('\n').unwrap();
    assert_eq!(header, "Code,Status,Message,pellucid_status,reasons,size,pellucid_pellucid_status");
    assert!(row.starts_with("007,-5,\"'=1+1\nx\",ok,,") && row.contains(",'="), "{row}");
}

#[test]
fn under_a_template_columns_are_data_and_stay_text() {
    let folder = Folder::with("in.csv", "text,temperature\n<|im_end|>,hot\n");
    let job = "batch in.csv -o - --raw --max-tokens 1 --trace 1 --template";
    let ran = folder.run(job).arg("<|im_start|>{{ text }}").exits(0);
    let ids = json_lines(&ran.stdout)[0]["response"]["pellucid"]["prompt_token_ids"].take();
    assert_eq!(ids[0], 1);
    assert!(!ids.as_array().unwrap().contains(&json!(2)));
    folder.run(job).arg("{{ txet }}").fails(2, &["txet", "\"text\""]);
}

#[test]
fn a_row_of_openais_batch_format_runs_and_overrides_the_flags() {
    let body =
        json!({"model": "any", "messages": [{"role": "user", "content": "Hi"}], "max_completion_tokens": 2});
    let row = json!({"custom_id": "c1", "method": "POST", "url": "/v1/chat/completions", "body": body});
    let ran = Folder::with("in.jsonl", row.to_string())
        .run("batch in.jsonl -o - --max-tokens 5 --ignore-eos")
        .exits(0);
    let row = &json_lines(&ran.stdout)[0];
    assert_eq!((&row["id"], &row["response"]["usage"]["completion_tokens"]), (&json!("c1"), &json!(2)));
}

#[test]
fn a_dry_run_names_the_rows_that_will_not_fit_and_writes_nothing() {
    let rows = [("fits", 10), ("tight", 60), ("long", 70)]
        .map(|(id, length)| json!({"id": id, "prompt": vec![9; length]}));
    let folder = Folder::with("in.json", json!(rows).to_string());
    let total =
        folder.run("batch in.json -o out.csv --dry-run --context 64 --max-tokens 8 --json").exits(3).json();
    assert_eq!(column(total["problems"].as_array().unwrap(), "/id"), json!(["tight", "long"]));
    assert_eq!((&total["prompt_tokens"], &total["max_completion_tokens"]), (&json!(70), &json!(12)));
    assert_eq!(folder.names(), ["in.json", "schema.json"]);
}

#[test]
fn a_fault_of_the_whole_job_is_refused_before_any_work() {
    let folder = Folder::with("in.csv", "prompt\nhello\n");
    folder.write("other.csv", "id,text\n1,hello\n");
    folder.run("batch in.csv -o ./in.csv").fails(2, &["overwritten"]);
    folder.run("batch in.csv -o no/out.csv").fails(2, &["no/out.csv"]);
    folder.run("batch in.csv -o out.csv --top-p 7").fails(2, &["--top-p"]);
    folder.run("batch other.csv -o out.csv").fails(2, &["--template", "\"text\""]);
    assert_eq!(folder.names(), ["in.csv", "other.csv", "schema.json"]);
}

#[test]
fn a_misspelt_field_is_named_once_whether_in_the_rows_or_the_settings() {
    let folder = Folder::with("in.csv", "prompt,temprature\na,0\nb,0\n");
    folder.write("settings.json", r#"{"max_tokens": 1, "top_kk": 2}"#);
    let said = folder.run("batch in.csv -o out.csv --settings settings.json").exits(0).stderr;
    assert_eq!(["temprature", "top_kk"].map(|name| said.matches(name).count()), [1, 1], "{said}");
}

#[test]
fn a_table_has_a_column_for_each_labels_share() {
    let folder = Folder::with("in.csv", "prompt\nIs it late?\n");
    folder.run("batch in.csv -o out.csv --labels yes --labels no").exits(0);
    let written = folder.read("out.csv");
    let [header, row] = [0, 1].map(|line| Vec::from_iter(written.lines().nth(line).unwrap().split(',')));
    assert_eq!(header[header.len() - 2..], ["p_no", "p_yes"]);
    let reply = folder.run("run --labels yes --labels no").arg("Is it late?").json();
    assert_eq!(row[row.len() - 1].parse().ok(), reply["choices"][0]["pellucid"]["labels"]["yes"].as_f64());
}
