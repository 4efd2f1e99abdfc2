use std::fs;

use pellucid_input::Result;
use pellucid_input::text::{read, read_file};

fn decode_text(bytes: &[u8]) -> Result<String> {
    read(bytes, "the input").map(|text| text.content)
}

#[track_caller]
fn assert_says(result: Result<impl std::fmt::Debug>, words: &str) {
    let problem = result.unwrap_err().to_string();
    assert!(problem.contains(words), "{problem}");
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[test]
fn every_unicode_form_and_line_end_gives_the_same_text() {
    for clean in ["a", "café 🦀\n\nnext\tline\n", "Почему небо синее?\n", "空はなぜ青いの?\n"]
    {
        for saved in [clean.into(), clean.replace('\n', "\r\n"), clean.replace('\n', "\r")] {
            let marked = format!("\u{feff}{saved}");
            let mut forms = vec![
                marked.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect(),
                marked.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect(),
            ];
            for text in [saved, marked] {
                forms.extend([
                    utf16(&text, u16::to_le_bytes),
                    utf16(&text, u16::to_be_bytes),
                    text.into_bytes(),
                ]);
            }
            for bytes in forms {
                assert_eq!(decode_text(&bytes).unwrap(), clean, "{bytes:?}");
            }
        }
    }
}

#[test]
fn windows_1252_is_read_however_little_of_it_there_is() {
    let texts =
        ["café “Grüße” €5", "é", "naïve", "£5", "año", "São João", "Ærø", "20°", "it’s", "Þórður", "½"];
    for text in texts {
        assert_eq!(decode_text(&encoding_rs::WINDOWS_1252.encode(text).0).unwrap(), text);
    }
}

#[test]
fn other_legacy_encodings_are_detected() {
    for (encoding, text) in [
        (encoding_rs::WINDOWS_1251, "Почему небо синее?"),
        (encoding_rs::SHIFT_JIS, "空はなぜ青いのですか。"),
    ] {
        let read = read(&encoding.encode(text).0[..], "it").unwrap();
        assert_eq!(read.content, text);
        assert!(read.warning.unwrap().text().contains(encoding.name()));
    }
}

#[test]
fn empty_text_and_terminal_output_are_text() {
    for text in ["", "\x1b[1ma\x1b[0m\x1b[2mb\x1b[0m\x07"] {
        assert_eq!(decode_text(text.as_bytes()).unwrap(), text);
    }
}

#[test]
fn what_would_be_garbled_is_refused() {
    let weights = fs::read("../../fixtures/models/tiny-chat/model.safetensors").unwrap();
    for (bytes, cause) in [
        (&weights[..], "binary"),
        (&weights[weights.len() - 4000..], "binary"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        (b"one stray\0 in a line", "binary"),
        (&utf16("Почему", u16::to_le_bytes), "binary"),
        (b"\xEF\xBB\xBFcaf\xC3\xA9\nna\xC3", "line 2"),
        (b"\xFF\xFEa\0b", "UTF-16LE"),
    ] {
        assert_says(decode_text(bytes), cause);
    }
}

#[test]
fn a_files_errors_name_it() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("prompt.txt"), [0; 8]).unwrap();
    assert_says(read_file(folder.path().join("prompt.txt")), "prompt.txt: it is binary");
    assert_says(read_file(folder.path().join("absent.txt")), "absent.txt");
    let huge = folder.path().join("huge.txt");
    fs::File::create(&huge).unwrap().set_len((1 << 30) + 1).unwrap();
    assert_says(read_file(huge), "1 GiB");
}
