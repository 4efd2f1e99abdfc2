use std::fs;

use pellucid_checkpoint::{decode_text, read_text};

use crate::support::{assert_says, fixture, folder_with};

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
fn windows_1252_is_read() {
    assert_eq!(decode_text(b"caf\xE9 \x93Gr\xFC\xDFe\x94 \x805\r\n").unwrap(), "café “Grüße” €5\n");
}

#[test]
fn empty_text_and_terminal_output_are_text() {
    for text in ["", "\x1b[1ma\x1b[0m\x1b[2mb\x1b[0m\x07"] {
        assert_eq!(decode_text(text.as_bytes()).unwrap(), text);
    }
}

#[test]
fn what_would_be_garbled_is_refused() {
    let weights = fs::read(fixture("models/tiny-chat/model.safetensors")).unwrap();
    for (bytes, cause) in [
        (&weights[..], "binary"),
        (&weights[weights.len() - 4000..], "binary"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        (b"one stray\0 in a line", "binary"),
        (&utf16("Почему", u16::to_le_bytes), "binary"),
        (b"\xCF\xEE\xF7\xE5\xEC\xF3 \xED\xE5\xE1\xEE", "another encoding"),
        (b"caf\xC3\xA9\nna\xC3", "line 2"),
        (b"\xFF\xFEa\0b", "UTF-16LE"),
    ] {
        assert_says(decode_text(bytes), cause);
    }
}

#[test]
fn a_files_errors_name_it() {
    let folder = folder_with([("prompt.txt", [0; 8])]);
    assert_says(read_text(folder.path().join("prompt.txt")), "prompt.txt is binary");
    assert_says(read_text(folder.path().join("absent.txt")), "absent.txt");
    let huge = folder.path().join("huge.txt");
    fs::File::create(&huge).unwrap().set_len((1 << 30) + 1).unwrap();
    assert_says(read_text(huge), "1 GiB");
}
