use serde_json::{Value, json};

use super::{Folder, column};
use crate::support::{assert_has, fixture};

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
fn the_rows_that_got_worse_and_better_are_named_with_both_outputs() {
    let folder = set();
    let job = "tune set.csv --grid choice=no,yes --report report.html";
    let found = folder.run(job).json();
    let [baseline, other] = [&found["results"][0], &found["results"][1]];
    assert_eq!((&baseline["regressed"], &baseline["improved"]), (&json!([]), &json!([])));
    assert_eq!((&other["regressed"], &other["improved"]), (&(31..=40).collect(), &(1..=30).collect()));
    assert_eq!(
        other["regressions"][0],
        json!({"id": 31, "expected": "no", "scores": [1.0, 0.0], "outputs": ["no", "yes"]})
    );
    assert_has(
        &folder.run(job).exits(0).stdout,
        &["10 rows worse than the baseline, 30 better", "worse: 31, 32"],
    );
    assert_has(
        &folder.read("report.html"),
        &["Worse than the baseline: 10 rows", "Better than the baseline: 30 rows"],
    );
}

#[test]
fn each_setting_of_a_grid_runs_as_its_flags_would() {
    let folder = Folder::with("set.csv", "id,a,b,expected\n1,one,uno,x\n2,two,dos,x\n");
    folder.write("a.jinja", "A: {{ a }}\n");
    folder.write("b.jinja", "B: {{ b }}\n");
    let job = "set.csv --max-tokens 3 --store s.db";
    let grid = "--grid template_file=a.jinja,b.jinja --grid quantize=none,q8_0 --quantize q4_0 --grid kv=f32";
    let found = folder.run(&format!("tune {job} {grid} --grid")).arg(r#"system="","Yes, be brief""#).json();
    assert_eq!(found["generated"], 16);
    let results = found["results"].as_array().unwrap();
    assert!(results.iter().all(|result| result["speed"]["replies_per_s"].as_f64().unwrap() > 0.0));
    for (index, flags) in [(0, "--template-file a.jinja"), (7, "--template-file b.jinja --quantize q8_0")] {
        let mut batch = folder.run(&format!("batch {job} -o out.jsonl --kv f32 {flags}"));
        if index == 7 {
            batch = batch.arg("--system=Yes, be brief");
        }
        assert_eq!(batch.json()["cached"], 2);
        assert_eq!(
            folder.rows("out.jsonl")[0]["response"]["system_fingerprint"],
            results[index]["system_fingerprint"]
        );
    }
    folder.write("c.jinja", "{{ c }}");
    folder.run(&format!("tune {job} --grid template_file=a.jinja,c.jinja")).fails(2, &["\"c\""]);
    folder.run(&format!("tune {job} --grid template_file=a.jinja,gone")).fails(2, &["gone"]);
}

#[test]
fn a_grid_over_models_ignores_the_default_one_and_saves_request_fields_only() {
    let folder = set();
    let model = fixture("models/tiny-chat").display().to_string();
    let job = folder.run("tune set.csv -m no/such --save best.json --grid choice=no,yes --grid");
    assert_has(&job.arg(format!("model={model}")).exits(0).stderr, &["with --model"]);
    assert_eq!(serde_json::from_str::<Value>(&folder.read("best.json")).unwrap(), json!({"choice": ["yes"]}));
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

#[test]
fn a_saved_calibration_gives_the_replies_that_tune_reported() {
    let folder = set();
    let job = "tune set.csv --labels yes --labels no --calibrate --save best.json --report report.html";
    let found = folder.run(job).json();
    let result = &found["results"][0];
    assert_eq!(found["held_out"], 12);
    assert_has(&folder.read("report.html"), &["Before calibrating", "expected ↓ answered →"]);
    assert_has(&folder.run(job).exits(0).stdout, &["before calibrating", "expected ↓ answered →"]);

    let again = folder.run("tune set.csv --settings best.json --holdout 0.3").json();
    let figures = &again["results"][0]["labels"];
    assert_eq!(figures["confusion"], result["labels"]["confusion"]);
    let error = |figures: &Value| figures["calibration_error"].as_f64().unwrap();
    assert!((error(figures) - error(&result["labels"])).abs() < 1e-9);
    assert!(error(figures) < error(&result["uncalibrated"]), "{result}");

    // A correction that was given is replaced, and not stacked on.
    let refitted = folder.run("tune set.csv --settings best.json --calibrate").json();
    let bias = |found: &Value| found["results"][0]["label_calibration"]["bias"]["yes"].as_f64().unwrap();
    assert!((bias(&refitted) - bias(&found)).abs() < 1e-4);
}

#[test]
fn calibrating_needs_labels_that_the_rows_expect() {
    set().run("tune set.csv --calibrate").fails(2, &["--calibrate", "--labels"]);
    set().run("tune set.csv --calibrate --labels up --labels down").fails(2, &["no row expects"]);
}
