use pellucid_input::Result;
use pellucid_input::table::{Record, Table};
use proptest::prelude::*;
use serde_json::{Value, json};

fn read(name: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<Record>> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    Table::open(&path, &["user_message".to_owned()])?.records()?.collect()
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
        (b"PK\x03\x04...", "Excel"),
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
        let mut csv = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        csv.write_record(["id", "user_message"]).unwrap();
        messages.iter().for_each(|message| csv.write_record(["x", message]).unwrap());
        let expected: Value = messages.iter().map(|message| json!(["x", message])).collect();
        prop_assert_eq!(content("rows.csv", csv.into_inner().unwrap()), expected);
    }
}
