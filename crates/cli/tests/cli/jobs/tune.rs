use serde_json::{Value, json};

use super::{Folder, column};
use crate::support::assert_has;

/// Forty rows, of which thirty expect `yes`. A `choice` of one word then has a known score.
fn set() -> Folder {
    let row = |index: usize| format!("q{index},{}\n", if index < 30 { "yes" } else { "no" });
    Folder::with("set.csv", "prompt,expected\n".to_owned() + &(0..40).map(row).collect::<String>())
}

fn assert_near(interval: &Value, expected: [f64; 2]) {
    assert!((0..2).all(|end| (interval[end].as_f64().unwrap() - expected[end]).abs() < 1e-6), "{interval}");
}

#[test]
fn identical_settings_have_no_winner() {
    let folder = set();
    let job =
        "tune set.csv --choice yes --choice no --grid temperature=1,1 --repeat 3 --save best.json --no-store";
    let found = folder.run(job).json();
    assert_eq!(found["winner"], Value::Null);
    assert_eq!(found["results"][1]["difference"], json!({"mean": 0.0, "interval": [0.0, 0.0]}));
    assert_has(&folder.run(job).exits(0).stdout, &["no clear winner"]);
    assert!(!folder.path("best.json").exists());
}

#[test]
fn the_better_setting_wins_with_scipys_intervals_and_can_be_used() {
    let folder = set();
    let found = folder.run("tune set.csv --grid choice=no,yes --top-k 5 --save best.json").json();
    assert_eq!(column(found["results"].as_array().unwrap(), "/score"), json!([0.25, 0.75]));
    assert_near(&found["results"][1]["interval"], [0.5980604, 0.8581288]);
    assert_near(&found["results"][1]["difference"]["interval"], [0.2195032, 0.7804968]);
    assert_eq!(found["winner"], json!({"choice": ["yes"]}));

    let reply = folder.run("run Hi --settings best.json").json();
    assert_eq!(
        (&reply["choices"][0]["message"]["content"], &reply["pellucid"]["settings"]["top_k"]),
        (&json!("yes"), &json!(5))
    );
    assert_eq!(
        folder.run("tune set.csv --grid choice=no,yes,maybe --top-k 5 --save best.json").json()["generated"],
        40
    );
}

#[test]
fn a_holdout_is_reported_on_and_not_chosen_on() {
    let found = set().run("tune set.csv --grid choice=no,yes --holdout 0.3").json();
    let figure = |name: &str| found["results"][1][name].as_f64().unwrap();
    assert_eq!(found["held_out"], 12);
    assert!((12.0 * figure("score") + 28.0 * figure("selection_score") - 30.0).abs() < 1e-9);
}

#[test]
fn the_expected_value_can_be_computed_and_a_bad_row_is_named() {
    let rows =
        [0, 1, 0, 7].map(|gold| json!({"query": "Which?", "choices": ["a", "b"], "gold": gold}).to_string());
    let folder = Folder::with("set.jsonl", rows.join("\n"));
    let job = "tune set.jsonl --template {{query}} --choice a --json --expected";
    let found = folder.run(job).arg("choices[gold]").exits(3).json();
    assert_eq!(found["results"][0]["score"], 2.0 / 3.0);
    assert_has(found["errors"][0]["message"].as_str().unwrap(), &["line 4"]);
    folder.run(job).arg("{'a': glod}").fails(2, &["glod"]);
}

#[cfg(unix)]
#[test]
fn a_command_can_score_and_its_faults_are_named() {
    let folder = set();
    let score =
        |program: &str| folder.run("tune set.csv --choice yes --scorer").arg(format!("command:{program}"));
    let found = score(r#"sed 's/.*"output":"yes","expected":"no".*/0.5/; s/^{.*/{"score": 1}/'"#).json();
    assert_eq!(found["results"][0]["score"], 0.875);
    score("echo 1").fails(1, &["1 scores for 40"]);
    score("echo good").fails(1, &["\"good\""]);
    score("exit 4").fails(1, &["failed"]);
}

#[test]
fn text_in_the_report_stays_text() {
    let folder = Folder::with("set.csv", "id,prompt,expected\n<i>,a,<script>\n2,b,<b>\n<u>,c,\n");
    folder.run("tune set.csv --grid choice=<b>,<img> --report report.html --price-in 1").exits(3);
    let page = folder.read("report.html");
    assert_has(&page, &["<svg", "&lt;script&gt;", "&lt;img&gt;", "&lt;i&gt;", "no clear winner"]);
    assert!(["<script", "<img", "<i>", "<b>", "src=", "href="].iter().all(|markup| !page.contains(markup)));
}
