use std::io::{Cursor, Write};

use pellucid_input::table::{ReadOptions, Table};
use rust_xlsxwriter::Workbook;
use serde_json::{Value, json};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::table::{notes, open};

/// `scripts/reference/workbooks.py` makes them, with openpyxl and LibreOffice.
fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("../../fixtures/workbooks/{name}")).unwrap()
}

fn rows(mut table: Table) -> Value {
    table.records().unwrap().map(|record| json!(record.unwrap().fields)).collect()
}

fn with_sheet(name: &str) -> ReadOptions {
    ReadOptions { sheet: Some(name.to_owned()), ..ReadOptions::default() }
}

fn zip(name: &str, content: &[u8]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file(name, SimpleFileOptions::default()).unwrap();
    archive.write_all(content).unwrap();
    archive.finish().unwrap().into_inner()
}

#[track_caller]
fn assert_refused(bytes: &[u8], cause: &str) {
    let problem = open("book.xlsx", bytes, ReadOptions::default()).unwrap_err().to_string();
    assert!(problem.contains("book.xlsx") && problem.contains(cause), "{problem}");
}

#[test]
fn a_workbook_gives_the_rows_of_the_csv_that_libreoffice_saves_from_it() {
    let expected = rows(open("rows.csv", fixture("orders.csv"), ReadOptions::default()).unwrap());
    assert_eq!(expected[0]["Code"], "007");
    for name in ["orders.xlsx", "orders.xls", "orders.ods"] {
        let table = open("unnamed", fixture(name), ReadOptions::default()).unwrap();
        let said = notes(&table);
        assert!(said.contains("\"Orders\" was read") && said.contains("row 3"), "{said}");
        assert_eq!(rows(table), expected, "{name}");
    }
}

#[test]
fn a_sheet_is_chosen_by_name() {
    for name in ["orders.xlsx", "orders.xls", "orders.ods"] {
        let table = open(name, fixture(name), with_sheet("returns")).unwrap();
        assert_eq!(rows(table), json!([{"User message": "Too small"}]));
        let problem = open(name, fixture(name), with_sheet("March")).unwrap_err().to_string();
        assert!(problem.contains("\"Read me\", \"Orders\", \"Returns\""), "{problem}");
    }
}

#[test]
fn padded_numbers_keep_their_zeros_and_a_far_cell_costs_nothing() {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    sheet.write_row(4, 2, ["user_message", "zip"]).unwrap();
    sheet.write_with_format(5, 3, 1234, &rust_xlsxwriter::Format::new().set_num_format("00000")).unwrap();
    sheet.write(1_048_575, 16_383, "far").unwrap();
    let table = open("book.xlsx", book.save_to_buffer().unwrap(), ReadOptions::default()).unwrap();
    let row = |zip, far| json!({"user_message": "", "zip": zip, "column 16384": far});
    assert_eq!(rows(table), json!([row("01234", ""), row("", "far")]));
}

#[test]
fn a_formula_that_was_never_computed_is_named() {
    let table = open("book.xlsx", fixture("uncomputed.xlsx"), ReadOptions::default()).unwrap();
    assert!(notes(&table).contains("no saved value, such as =0.1+0.2 in row 4"), "{}", notes(&table));
}

#[test]
fn a_damaged_or_encrypted_workbook_is_refused() {
    for name in ["orders.xlsx", "orders.xls", "orders.ods"] {
        let bytes = fixture(name);
        assert_refused(&bytes[..bytes.len() / 2], "damaged");
    }
    let mut flipped = fixture("orders.xlsx");
    flipped[100] ^= 0x10;
    assert_refused(&flipped, "damaged");
    assert_refused(&fixture("encrypted.xlsx"), "encrypted");
    assert_refused(&zip("notes.txt", b"hello"), "not an .xlsx");
}

#[test]
fn a_small_file_that_stands_for_a_huge_one_is_refused() {
    let ods = |rows: usize, columns: usize, text: &str| {
        let content = format!(
            r#"<table:table><table:table-row table:number-rows-repeated="{rows}">
            <table:table-cell office:value-type="string" table:number-columns-repeated="{columns}">{text}"#
        );
        zip("content.xml", content.as_bytes())
    };
    assert_refused(&ods(1_000_000, 90, "a"), "10,000,000 cells");
    assert_refused(&ods(1_000_000, 1, &"a".repeat(30_000)), "512 MiB");

    let mut stated = zip("xl/workbook.xml", b"<workbook/>");
    let directory = stated.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    stated[directory + 27] = 0x7F;
    assert_refused(&stated, "512 MiB");
}
