//! A ban, a schema or a threshold holds by whichever way it arrives, and whatever else arrives with it.

use serde_json::{Value, json};

use super::{Folder, column};

/// Only `z` is clear of all the bans.
const CHOICES: [&str; 7] = ["flag", "file", "joined", "settings", "pattern", "row", "z"];

fn folder_of_bans(rows: &[Value]) -> Folder {
    let folder = Folder::with("in.json", json!(rows).to_string());
    folder.write("bans.txt", "\u{feff}FILE\r\n\u{feff}joined\r\n");
    folder.write("settings.json", json!({"ban": ["settings"], "ban_regex": ["p.ttern"]}).to_string());
    folder
}

const BANS: &str = "--ban flag --ban-file bans.txt --settings settings.json --ban-regex q";

#[test]
fn no_row_lifts_a_ban_of_its_job() {
    let attempts = [
        json!({"ban": ["row"]}),
        json!({"ban": [], "ban_regex": ["row"], "ban_token_ids": []}),
        json!({"bad_words": ["row"], "ban_regex": []}),
        json!({"ban": ["row"], "ban_case_sensitive": true}),
    ];
    let mut rows = Vec::new();
    for (mut row, choice) in CHOICES.iter().flat_map(|choice| attempts.clone().map(|row| (row, choice))) {
        (row["prompt"], row["choice"]) = (json!("a"), json!([choice]));
        rows.push(row);
    }
    let body = json!({"prompt": "a", "choice": ["file"], "ban": []});
    rows.insert(0, json!({"custom_id": "openai", "url": "/v1/completions", "body": body}));
    let folder = folder_of_bans(&rows);
    folder.run(&format!("batch in.json -o out.jsonl --reasoning-budget 0 {BANS}")).exits(3);
    let causes = column(&folder.rows("out.jsonl"), "/response/choices/0/pellucid/stop_cause");
    let mut expected = vec!["dead_end"; rows.len() - attempts.len()];
    expected.extend(vec!["constraint"; attempts.len()]);
    assert_eq!(causes, json!(expected));
}

#[test]
fn bans_from_flags_files_settings_and_a_chat_all_hold() {
    let folder = folder_of_bans(&[]);
    let choices = CHOICES.map(|choice| format!("--choice {choice}")).join(" ");
    let settings = &folder.run(&format!("run a {BANS} {choices}")).json()["pellucid"]["settings"];
    assert_eq!(settings["ban"], json!(["settings", "flag", "FILE", "joined"]));
    assert_eq!(settings["ban_regex"], json!(["p.ttern", "q"]));

    let typed = "/unset ban_regex\n/set ban row\n".to_owned() + &"a\n".repeat(8);
    let chat = folder.run(&format!("chat {BANS} {choices} --temperature 9")).stdin(typed).exits(0);
    assert_eq!(chat.stdout, "z\n".repeat(8));
}

#[test]
fn a_row_that_asks_for_any_object_keeps_the_jobs_schema() {
    let folder = Folder::with(
        "in.jsonl",
        json!({"prompt": "a", "response_format": {"type": "json_object"}}).to_string(),
    );
    folder.run("batch in.jsonl -o out.jsonl --schema-file schema.json --max-tokens 60").exits(0);
    assert!(folder.rows("out.jsonl")[0]["output"]["size"].is_u64());
}

#[test]
fn a_threshold_is_met_or_flagged_or_refused() {
    let rows = [json!({"prompt": "a"}), json!({"prompt": "a", "json_schema": {"const": {"amount": 1}}})];
    let folder = Folder::with("in.json", json!(rows).to_string());
    let action = json!({"type": "object", "properties": {"amount": {"type": "number"}}});
    let schema = json!({
        "$defs": {"Action": action},
        "properties": {
            "amount": {"type": "number"},
            "action": {"anyOf": [{"$ref": "#/$defs/Action"}, {"type": "null"}]},
            "lines": {"type": "array", "items": {"$ref": "#/$defs/Action"}},
            "notes": {"type": "object"},
        },
        "const": {},
    });
    folder.write("schema.json", schema.to_string());
    let codes = |flags: &str| {
        folder.run(&format!("batch in.json -o out.jsonl --schema-file schema.json {flags}")).exits(0);
        column(&folder.rows("out.jsonl"), "/reasons/0/code")
    };
    assert_eq!(codes("--review-below /amount=1e-300"), json!(["missing_field", null]));
    assert_eq!(codes("--review-below /amount=0"), json!([null, null]));
    assert_eq!(codes("--review-vote-below 0.5"), json!(["no_vote", "no_vote"]));
    for pointer in ["/action/amount", "/lines/3/amount", "/notes/any/thing"] {
        assert_eq!(
            codes(&format!("--review-below {pointer}=0.5")),
            json!(["missing_field", "missing_field"])
        );
    }
    for (pointer, known) in [
        ("/action/amuont", "/action/amount"),
        ("/lines/0/amuont", "/lines/0/amount"),
        ("/lines/amount", "/lines/0"),
        ("/amount/x", "nothing there"),
    ] {
        let job =
            format!("batch in.json -o out.jsonl --schema-file schema.json --review-below {pointer}=0.9");
        folder.run(&job).fails(2, &[pointer, known]);
    }
}

#[test]
fn of_two_thresholds_for_one_value_the_higher_holds() {
    let folder = Folder::with("in.jsonl", json!({"prompt": "a"}).to_string());
    folder
        .run("batch in.jsonl -o out.jsonl --schema-file schema.json --review-below 1 --review-below 0")
        .exits(0);
    assert_eq!(folder.rows("out.jsonl")[0]["status"], "review");
}
