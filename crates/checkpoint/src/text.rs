//! Text files as people really save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::tensor::refuse_stand_in;
use crate::{Error, Result};

/// Far above any prompt or tokenizer; it stops `/dev/zero`, or weights named by mistake.
const MAX_TEXT_BYTES: u64 = 1 << 30;

/// Decodes UTF-8, UTF-16 (with or without a BOM), UTF-32 (with one) or Windows-1252.
///
/// The BOM goes, and CRLF and CR become LF. Binary data, damaged Unicode and other legacy
/// encodings are refused, since a guess would hand the model garbled text.
pub fn decode_text(bytes: &[u8]) -> Result<String> {
    decode(bytes, Some(WINDOWS_1252)).map_err(|problem| Error::NotText { name: "the input".into(), problem })
}

/// Reads a user's file of up to 1 GiB as [`decode_text`] does. Errors name the file.
pub fn read_text(path: impl AsRef<Path>) -> Result<String> {
    read(path.as_ref(), Some(WINDOWS_1252))
}

/// A checkpoint's files are always Unicode, so other bytes there are damage, not Windows-1252.
pub(crate) fn read_checkpoint_text(path: &Path) -> Result<String> {
    let text = read(path, None)?;
    refuse_stand_in(path, text.as_bytes())?;
    Ok(text)
}

fn read(path: &Path, legacy: Option<&'static Encoding>) -> Result<String> {
    let file = File::open(path).map_err(Error::io("read", path))?;
    let too_large = || Error::unusable(path, "is larger than the limit of 1 GiB for text", "split it");
    if file.metadata().is_ok_and(|about| about.len() > MAX_TEXT_BYTES) {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    file.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes).map_err(Error::io("read", path))?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        return Err(too_large());
    }
    decode(&bytes, legacy).map_err(|problem| Error::NotText { name: path.display().to_string(), problem })
}

const BINARY: &str = "is binary data, not text: it has NUL or many other control bytes";

fn decode(bytes: &[u8], legacy: Option<&'static Encoding>) -> Result<String, String> {
    let text = match bytes {
        [0xFF, 0xFE, 0, 0, rest @ ..] => utf32(rest, u32::from_le_bytes)?,
        [0, 0, 0xFE, 0xFF, rest @ ..] => utf32(rest, u32::from_be_bytes)?,
        _ => match Encoding::for_bom(bytes) {
            Some((encoding, bom_len)) => strictly(encoding, &bytes[bom_len..])?,
            None if bytes.contains(&0) => unmarked_utf16(bytes).ok_or(BINARY)?,
            None => strictly(UTF_8, bytes).or_else(|problem| match legacy {
                Some(encoding) if looks_western(bytes) => strictly(encoding, bytes),
                _ if is_binary(&String::from_utf8_lossy(bytes)) => Err(BINARY.into()),
                _ => Err(problem),
            })?,
        },
    };
    if is_binary(&text) {
        return Err(BINARY.into());
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

fn strictly(encoding: &'static Encoding, bytes: &[u8]) -> Result<String, String> {
    match encoding.decode_without_bom_handling_and_without_replacement(bytes) {
        Some(text) => Ok(text.into_owned()),
        None if encoding == UTF_8 => {
            let valid = &bytes[..Encoding::utf8_valid_up_to(bytes)];
            let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
            Err(format!("is not valid UTF-8 on line {line}: it is damaged, or in another encoding"))
        }
        None => Err(format!("is not valid {}: it is cut off or damaged", encoding.name())),
    }
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Result<String, String> {
    let (units, rest) = bytes.as_chunks();
    let text: Option<String> = units.iter().map(|&bytes| char::from_u32(unit(bytes))).collect();
    text.filter(|_| rest.is_empty()).ok_or_else(|| "is not valid UTF-32: it is cut off or damaged".into())
}

/// Spaces, digits and line ends put UTF-16's zero bytes on one side of each pair.
fn unmarked_utf16(bytes: &[u8]) -> Option<String> {
    let zeros = |side| bytes.iter().skip(side).step_by(2).filter(|&&byte| byte == 0).count();
    let (first, second) = (zeros(0), zeros(1));
    let (many, few) = (first.max(second), first.min(second));
    // A stray NUL in 8-bit text must not turn all of it into Chinese characters.
    let reads_as_utf8 = str::from_utf8(bytes).is_ok_and(|text| !is_binary(&text.replace('\0', "")));
    let bytes_per_zero = if reads_as_utf8 { 4 } else { 32 };
    if many < 4 * few || many * bytes_per_zero < bytes.len() {
        return None;
    }
    let text = strictly(if second > first { UTF_16LE } else { UTF_16BE }, bytes).ok()?;
    (!text.chars().any(is_odd_control)).then_some(text)
}

/// Western text has lone high bytes. Cyrillic and Asian code pages have long runs of them, and
/// damaged UTF-8 has more whole sequences than broken ones.
fn looks_western(bytes: &[u8]) -> bool {
    let (mut whole, mut broken) = (0, 0);
    for chunk in bytes.utf8_chunks() {
        whole += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        broken += chunk.invalid().len();
    }
    let runs = || bytes.split(u8::is_ascii).map(<[u8]>::len);
    let in_long_runs: usize = runs().filter(|&len| len >= 4).sum();
    whole < broken && in_long_runs * 2 < runs().sum()
}

fn is_binary(text: &str) -> bool {
    let controls = text.chars().filter(|&c| is_odd_control(c)).count();
    text.contains('\0') || (controls >= 4 && controls * 12 > text.len())
}

/// Escape is common in saved terminal output.
fn is_odd_control(c: char) -> bool {
    c.is_control() && !c.is_whitespace() && c != '\x1b'
}
