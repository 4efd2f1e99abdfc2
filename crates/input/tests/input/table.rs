use pellucid_input::Result;
use pellucid_input::table::{ReadOptions, Record, Table};
use proptest::prelude::*;
use serde_json::{Value, json};

pub fn open(name: &str, bytes: impl AsRef<[u8]>, options: ReadOptions) -> Result<Table> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    Table::open(&path, &ReadOptions { wanted: vec!["user_message".to_owned()], ..options })
}

fn read(name: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<Record>> {
    open(name, bytes, ReadOptions::default())?.records()?.collect()
}

pub fn notes(table: &Table) -> String {
    table.notes().iter().map(ToString::to_string).collect()
}

/// Each row's id and message, or the line of a bad one.
fn content(name: &str, bytes: impl AsRef<[u8]>) -> Value {
    let row = |record: &Record| match record.problem {
        Some(_) => json!(record.line),
        None => json!([record.id(), record.get("user_message").unwrap()]),
    };
    read(name, bytes).unwrap().iter().map(row).collect()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn files_as_people_save_them_read_as_the_clean_one() {
    const CLEAN: &str = "id,user_message\n007,\"Café, \"\"open\"\"\nlate\"\n2,a;b\n";
    let (first, rows) = ("\"Café, \"\"open\"\"\nlate\"", CLEAN.split_once('\n').unwrap().1);
    let expected = json!([["007", "Café, \"open\"\nlate"], ["2", "a;b"]]);
    let (one, two) =
        (json!({"id": "007", "user_message": expected[0][1]}), json!({"ID": "2", "userMessage": "a;b"}));
    let texts = [
        CLEAN.to_owned(),
        CLEAN.replace('\n', "\r"),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        format!("sep=;\nid;user_message\n007;{first}\n2;\"a;b\""),
        format!("id\tuser_message\n007\t{first}\n\n\t\n2\ta;b\n \n"),
        format!("Inbox, March\n,\n ID ,User Message\n{rows}"),
        format!("User message,\n# exported today\nid,user_message\n{rows}"),
        format!("id, user_message\n007, {first}\n2, a;b\n"),
        format!("id,user_message,\n007,{first},\nid,user_message,\n2,a;b,\n"),
        format!("```csv\n{CLEAN}```\n"),
        format!("{one}\n\n{two}"),
        format!("// note\n{one:#}\n{two:#}\n"),
        format!("[{one},{two}]"),
        format!("\u{feff}[\r\n{one:#},\r\n{two:#},\r\n]\r\n"),
    ];
    for text in texts {
        assert_eq!(content("rows", &text), expected, "{text}");
    }
    let encoded = [
        encoding_rs::WINDOWS_1252.encode(CLEAN).0.into(),
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes),
        utf16(CLEAN, u16::to_le_bytes),
    ];
    for bytes in encoded {
        assert_eq!(content("rows.csv", bytes), expected);
    }
}

#[test]
fn an_encoding_is_found_however_late_it_shows() {
    let text = format!("id,user_message\n{}2,café\r\n", "1,plain\r\n".repeat(20_000));
    for bytes in [encoding_rs::WINDOWS_1252.encode(&text).0.into(), utf16(&text, u16::to_le_bytes)] {
        let last = read("rows.csv", bytes).unwrap().pop().unwrap();
        assert_eq!((last.line, &last.fields["user_message"]), (Some(20_002), &json!("café")));
    }
}

#[test]
fn in_a_file_of_one_column_a_comma_is_text() {
    let expected = json!([[1, "Hi, there; you"], [2, "a, b"], [3, "\"Yes\" she said"]]);
    assert_eq!(content("rows.csv", "user_message\nHi, there; you\n\"a, b\"\n\"Yes\" she said\n"), expected);
}

#[test]
fn a_bad_row_spoils_no_other() {
    let table = b"\xEF\xBB\xBFid,user_message\n1,\"never closed\n2,\xC3\xA9\xC3\xA9\n3,too,wide\n4,\"b\"\n5,\xFF\n6,\"open\n7,c\n";
    assert_eq!(content("rows.csv", table), json!([2, ["2", "éé"], 4, ["4", "b"], 6, 7, ["7", "c"]]));
    let lines = "{\"a\": 1,\n{\"user_message\": \"a\"}\n[1]\n{\"a\": \"cut\n{\"user_message\": \"b\"}";
    assert_eq!(content("rows.jsonl", lines), json!([1, [2, "a"], 3, 4, [5, "b"]]));
    assert_eq!(
        content("rows.json", "[{\"a\": nope},\n7,\n{\"user_message\": \"],\"}]"),
        json!([1, 2, [3, "],"]])
    );
}

#[test]
fn a_stray_quote_is_text_between_tabs_and_a_warning_between_commas() {
    let tsv = "id\tuser_message\n1\t\"Go on.\n2\tSecond\n3\tA screen of 27\"\n4\t\"Last\n";
    let expected = json!([["1", "\"Go on."], ["2", "Second"], ["3", "A screen of 27\""], ["4", "\"Last"]]);
    assert_eq!(content("rows.tsv", tsv), expected);
    for text in [tsv.to_owned(), tsv.replace('\t', ",")] {
        assert!(notes(&open("rows", text, ReadOptions::default()).unwrap()).starts_with("line 2"));
    }
}

#[test]
fn pythons_nan_is_null() {
    let row = r#"{"a": NaN, "b": [-Infinity], "user_message": "NaN"}"#;
    for text in [row.to_owned(), format!("[{row}]")] {
        let fields = read("rows", text).unwrap().remove(0).fields;
        assert_eq!(json!(fields), json!({"a": null, "b": ["-Infinity"], "user_message": "NaN"}));
    }
}

#[test]
fn an_encoding_that_was_assumed_is_named_and_can_be_set() {
    let bytes = encoding_rs::MACINTOSH.encode("user_message\nCrème brûlée\n").0;
    assert!(notes(&open("rows", &bytes, ReadOptions::default()).unwrap()).contains("was read as"));
    let options = ReadOptions { encoding: Some("mac_roman".parse().unwrap()), ..ReadOptions::default() };
    let mut table = open("rows", &bytes, options).unwrap();
    assert_eq!(notes(&table), "");
    assert_eq!(table.records().unwrap().next().unwrap().unwrap().fields["user_message"], "Crème brûlée");
}

#[test]
fn the_rows_stay_as_they_were_when_the_file_is_overwritten() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "a,b\n1,2\n3,4\n").unwrap();
    let mut table = Table::open(file.path(), &ReadOptions::default()).unwrap();
    std::fs::write(&file, "a,b\n9").unwrap();
    let cells: Value = table.records().unwrap().map(|record| record.unwrap().fields["b"].clone()).collect();
    assert_eq!(cells, json!(["2", "4"]));
}

#[test]
fn a_name_matches_however_its_accents_are_composed_but_not_without_them() {
    let record = read("rows", "Descripcio\u{301}n,ข้าว,ข่าว\na,b,c\n").unwrap().remove(0);
    let values = ["descripción", " ข่าว", "descripcion"].map(|name| record.get(name).unwrap());
    assert_eq!(json!(values), json!(["a", "c", null]));
}

#[test]
fn a_comma_is_a_decimal_point_unless_it_could_mark_thousands() {
    let cells = ["0,7", "-1.234,50", "0,125", "1,234", "1,2,3", "1.5,2"];
    let read = |text| cells.map(|cell| read("rows", text).unwrap()[0].with_decimal_point(cell));
    assert_eq!(json!(read("a;b\n1;2")), json!(["0.7", "-1234.50", "0.125", "1.234", null, null]));
    assert_eq!(json!(read("a,b\n1,2")), json!(["0.7", "-1234.50", "0.125", null, null, null]));
}

#[test]
fn a_long_id_keeps_its_digits() {
    assert_eq!(
        content("rows.jsonl", r#"{"id": 123456789012345678901234}"#)[0][0],
        "123456789012345678901234"
    );
}

#[test]
fn a_file_that_cannot_be_trusted_is_refused_with_the_cause() {
    let cases: [(&[u8], &str); 7] = [
        (b"", "no rows"),
        (b"id,user_message\n", "below its header"),
        (b"\x1F\x8B...", "gzip"),
        (&[0; 64], "binary"),
        (b"user_message,user_message\na,b\n", "two columns"),
        (b"[{\"a\": 1},\n{\"a\":", "line 2"),
        (b"[{\"a\": 1}]\n[{\"a\": 2}]", "after the end"),
    ];
    for (bytes, cause) in cases {
        let error = read("rows", bytes).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let record = &read("rows.csv", "User Message,userMessage\na,b\n").unwrap()[0];
    assert!(record.get("user_message").unwrap_err().to_string().contains("could be any"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn what_the_csv_crate_writes_is_read_back(
        messages in prop::collection::vec("[a ,;|\t\"\né]{0,8}", 1..6),
        delimiter in prop::sample::select(b",;\t|".to_vec()),
    ) {
        // A tab in a cell of a TSV can make its quotes look stray.
        let messages: Vec<_> = messages.iter().map(|it| it.replace('\t', if delimiter == b'\t' { "" } else { "\t" })).collect();
        let mut csv = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        csv.write_record(["id", "user_message"]).unwrap();
        messages.iter().for_each(|message| csv.write_record(["x", message]).unwrap());
        let expected: Value = messages.iter().map(|message| json!(["x", message])).collect();
        prop_assert_eq!(content("rows.csv", csv.into_inner().unwrap()), expected);
    }
}
