//! Rows as other programs write them.

use serde_json::{Value, json};

use super::{Folder, column, json_lines};
use crate::support::assert_has;

fn prompts(folder: &Folder, name: &str, template: &str) -> Value {
    let job = folder.run(&format!("batch {name} -o - --raw --max-tokens 1 --trace 1 --template"));
    column(&json_lines(&job.arg(template).exits(0).stdout), "/response/pellucid/prompt")
}

#[test]
fn null_and_nan_are_blank_and_false_unless_the_template_has_a_default() {
    let folder =
        Folder::with("in.jsonl", r#"{"a": "x", "b": null}"#.to_owned() + "\n" + r#"{"a": "y", "b": NaN}"#);
    assert_eq!(prompts(&folder, "in.jsonl", "{{ a }}{{ b }}{% if b %}!{% endif %}"), json!(["x", "y"]));
    assert_eq!(prompts(&folder, "in.jsonl", "{{ a }}{{ b | default('?') }}"), json!(["x?", "y?"]));
}

#[test]
fn a_template_names_columns_in_any_script() {
    let folder = Folder::with("in.csv", "Descripción,件名,Тема письма,संदेश\na,b,c,d\n");
    assert_eq!(
        prompts(&folder, "in.csv", "{{ Descripción }}{{ 件名 }}{{ тема_письма }}{{ संदेश }}"),
        json!(["abcd"])
    );
}

#[test]
fn a_guessed_encoding_is_named_and_can_be_set() {
    let folder = Folder::with("in.csv", b"prompt,n\nZa\xBF\xF3\xB3\xE6,1\n");
    let job = "batch in.csv -o out.csv --choice a";
    assert_has(&folder.run(job).exits(0).stderr, &["was read as windows-125", "--encoding"]);
    folder.run(&format!("{job} --encoding cp1250")).exits(0);
    assert_has(&folder.read("out.csv"), &["Zażółć"]);
}

#[test]
fn a_decimal_comma_is_read_in_settings_and_expected_values() {
    let folder = Folder::with("in.csv", "prompt;temperature;expected\na;0,7;1,5\nb;0,25;1.234,5\n");
    let rows = json_lines(&folder.run("batch in.csv -o - --choice a").exits(0).stdout);
    assert_eq!(column(&rows, "/response/pellucid/settings/temperature"), json!([0.7, 0.25]));
    let found = folder.run("tune in.csv --scorer number --grid choice=1.5,1234.5,15").json();
    assert_eq!(column(found["results"].as_array().unwrap(), "/score"), json!([0.5, 0.5, 0.0]));
}

#[test]
fn a_passage_named_context_and_a_url_without_its_version_run() {
    let body = json!({"messages": [{"role": "user", "content": "Hi"}]});
    let rows = json!([{"prompt": "Hi", "context": "A passage"}, {"url": "/chat/completions", "body": body}]);
    let ran = Folder::with("in.json", rows.to_string()).run("batch in.json -o - --choice a").exits(0);
    assert_has(&ran.stderr, &["2 ok", "context", "was ignored"]);
}

#[test]
fn a_spreadsheet_has_the_declared_columns_only_and_loses_no_other_key() {
    let folder = Folder::with("in.csv", "prompt\nHi\n");
    let schema = json!({"type": "object", "properties": {"a": {"const": 1}}, "required": ["a", "b"],
        "additionalProperties": {"const": 2}, "maxProperties": 2});
    folder.write("open.json", schema.to_string());
    folder.run("batch in.csv -o out.csv --schema-file open.json --temperature 0").exits(0);
    let text = folder.read("out.csv");
    assert_eq!(text, "prompt,status,reasons,output,a\nHi,ok,,\"{\"\"a\"\":1,\"\"b\"\":2}\",1\n");
}
