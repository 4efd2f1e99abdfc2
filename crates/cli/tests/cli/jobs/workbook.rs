//! Workbooks in and out. `tests/slow/test_workbooks.py` opens the output in other programs.

use std::fs;

use pellucid_input::table::{CellType, ReadOptions, Record, Table};
use serde_json::{Value, json};

use super::{Folder, column};
use crate::support::{assert_has, fixture};

pub fn records(folder: &Folder, name: &str, sheet: &str) -> Vec<Record> {
    let options = ReadOptions { sheet: Some(sheet.to_owned()), ..ReadOptions::default() };
    Table::open(&folder.path(name), &options).unwrap().records().unwrap().map(Result::unwrap).collect()
}

#[test]
fn a_workbook_comes_back_with_its_cells_nested_fields_and_run_ids() {
    let folder = Folder::with("in.ods", fs::read(fixture("workbooks/orders.ods")).unwrap());
    let price = json!({"properties": {"amount": {"const": 7}, "note": {"const": "=1+1"}}, "required": ["amount", "note"]});
    let schema = json!({"type": "object", "required": ["price"], "$defs": {"price": price},
        "properties": {"price": {"type": "object", "$ref": "#/$defs/price"}}});
    folder.write("nested.json", schema.to_string());
    let job =
        "batch in.ods --template {{user_message}} --id-column code --schema-file nested.json --store s.db";
    assert_has(
        &folder.run(&format!("{job} -o out.xlsx")).exits(0).stderr,
        &["\"Orders\" was read", "--sheet"],
    );
    folder.run(&format!("{job} -o out.jsonl")).exits(0);
    let rows = folder.rows("out.jsonl");
    assert_eq!(column(&rows, "/id"), json!(["007", "12345678901", "1e5"]));

    let first = records(&folder, "out.xlsx", "Rows").remove(0);
    let expected = json!({
        "Code": "007", "User message": "Café, \"open\"\nlate", "Day": "2024-03-01", "Sent": "2024-03-01T09:30:00",
        "At": "09:05:00", "Paid": "12.5", "Total": "0.3", "Gift": "TRUE", "status": "ok", "reasons": "",
        "price.amount": "7", "price.note": "=1+1", "run_id": rows[0]["response"]["pellucid"]["run_id"],
    });
    assert_eq!(Value::from(first.fields), expected);
    let types = [0, 2, 5, 7, 10, 11].map(|column| first.cell_types[column]);
    use CellType::{Bool, Date, Number, Text};
    assert_eq!(types, [Text, Date, Number, Bool, Number, Text]);
}

#[test]
fn a_text_too_long_for_a_cell_goes_on_in_another_sheet() {
    let long = "🦀".repeat(20_000) + &"x".repeat(40_000);
    let rows = [(&long, 1), (&long, u64::MAX)].map(|(text, id)| json!({"id": id, "a": "Hi", "long": text}));
    let folder = Folder::with("in.json", json!(rows).to_string());
    folder.run("batch in.json -o out.xlsx --template {{a}} --choice a").exits(0);
    let row = records(&folder, "out.xlsx", "Rows").remove(1).fields;
    assert_eq!(row["id"], u64::MAX.to_string());
    let (start, _) = row["long"].as_str().unwrap().split_once(" [continued").unwrap();
    let rest = records(&folder, "out.xlsx", "Long texts").remove(0).fields;
    let parts: Vec<_> = rest.values().map(|part| part.as_str().unwrap()).collect();
    assert_eq!(parts[0], "C3");
    assert!(start.to_owned() + &parts[1..].concat() == long);
}

#[test]
fn what_cannot_be_read_or_written_is_refused_in_terms_of_flags() {
    let folder = Folder::with("in.csv", "prompt\nhello\n");
    folder.run("batch in.csv -o out.ods").fails(2, &["out.ods", ".xlsx"]);
    folder.run("batch in.csv -o out.csv --sheet A").fails(2, &["not a workbook", "--sheet"]);
    folder.run("batch in.csv -o out.csv --id-column key").fails(2, &["--id-column", "\"prompt\""]);
    folder.run("batch in.csv -o out.csv --encoding ebcdic").fails(2, &["--encoding", "windows-1250"]);
    folder.run("batch -o out.csv").arg(fixture("workbooks/encrypted.xlsx")).fails(2, &["is encrypted"]);
    assert_eq!(folder.names(), ["in.csv", "schema.json"]);
}
