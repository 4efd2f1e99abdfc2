//! Which encoding a file is in. `chardetng` decides, but for UTF-32 and unmarked UTF-16, which it does not know.

use std::fmt::Display;
use std::io::{self, Read};
use std::str::FromStr;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use pellucid_problem::Problem;

use super::next_chunk;
use crate::refusal;

const OTHER_FORMATS: [(&[u8], &str); 4] = [
    (b"PK\x03\x04", "it is an Excel workbook or another zip file"),
    (b"\xD0\xCF\x11\xE0", "it is an Excel 97 workbook"),
    (b"\x1F\x8B", "it is compressed with gzip"),
    (b"PAR1\x15", "it is a Parquet file"),
];

/// How a file's bytes stand for characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// One of the WHATWG Encoding Standard's.
    Standard(&'static encoding_rs::Encoding),
    /// UTF-32, little-endian.
    Utf32Le,
    /// UTF-32, big-endian.
    Utf32Be,
}

impl Encoding {
    /// UTF-8.
    pub const UTF_8: Self = Self::Standard(UTF_8);

    /// Reads up to the first text that is not ASCII, and a little further.
    pub(crate) fn detect(mut bytes: impl Read) -> io::Result<Self> {
        let mut chunk = next_chunk(&mut bytes)?;
        if let Some(unicode) = Self::of_start(&chunk)? {
            return Ok(unicode);
        }
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        while !chunk.is_empty() && !detector.feed(&chunk, false) {
            chunk = next_chunk(&mut bytes)?;
        }
        let chunk = next_chunk(&mut bytes)?;
        detector.feed(&chunk, chunk.is_empty());
        // A Western domain makes Windows-1252 the answer where a few letters fit several encodings.
        Ok(Self::Standard(detector.guess(Some(b"fr"), Utf8Detection::Allow)))
    }

    /// The encoding that a file's first bytes show, if they show one. It refuses what is not text.
    pub(crate) fn of_start(start: &[u8]) -> io::Result<Option<Self>> {
        let refuse = |why: &str| Err(refusal(why, "save it as text, in UTF-8"));
        if let Some((_, what)) = OTHER_FORMATS.iter().find(|(magic, _)| start.starts_with(magic)) {
            return refuse(what);
        }
        let marked = encoding_rs::Encoding::for_bom(start).map(|(encoding, _)| encoding);
        match (start, marked.or_else(|| unmarked_utf16(start))) {
            ([0xFF, 0xFE, 0, 0, ..], _) => Ok(Some(Self::Utf32Le)),
            ([0, 0, 0xFE, 0xFF, ..], _) => Ok(Some(Self::Utf32Be)),
            (_, None) if is_binary(start) => refuse("it is binary data, not text"),
            (_, found) => Ok(found.map(Self::Standard)),
        }
    }

    /// What to tell the user if this was detected for the file `name`. Only Unicode is more than a guess.
    pub(crate) fn as_guess(self, name: impl Display) -> Option<Problem> {
        let is_unicode = self.name().starts_with("UTF");
        (!is_unicode).then(|| format!("{name} is not UTF-8, and was read as {}", self.name()).into())
    }

    /// Such as `UTF-16LE` or `windows-1252`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Standard(encoding) => encoding.name(),
            Self::Utf32Le => "UTF-32LE",
            Self::Utf32Be => "UTF-32BE",
        }
    }
}

impl FromStr for Encoding {
    type Err = Problem;

    /// Takes the Encoding Standard's labels, and Python's spellings of them.
    fn from_str(name: &str) -> Result<Self, Problem> {
        let name = name.trim().to_lowercase().replace('_', "-");
        let label = match name.replace('-', "").as_str() {
            "utf32" | "utf32le" => return Ok(Self::Utf32Le),
            "utf32be" => return Ok(Self::Utf32Be),
            "utf8sig" => "utf-8",
            "macroman" => "macintosh",
            "latin1" => "latin1",
            "cp932" => "shift_jis",
            _ => &name,
        };
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Self::Standard).ok_or_else(
            || {
                Problem::new("it is not a known encoding")
                    .remedy("name one such as utf-8, windows-1250 or macintosh")
            },
        )
    }
}

/// Spaces, digits and line ends put UTF-16's zero bytes on one side of each pair.
fn unmarked_utf16(start: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    let zeros = |side| start.iter().skip(side).step_by(2).filter(|&&byte| byte == 0).count();
    let (even, odd) = (zeros(0), zeros(1));
    // A stray NUL in ASCII must not turn all of it into Chinese characters.
    let bytes_per_zero = if start.is_ascii() && !is_binary(start) { 4 } else { 32 };
    let is_utf16 = even.max(odd) > 4 * even.min(odd) && even.max(odd) * bytes_per_zero >= start.len();
    is_utf16.then_some(if odd > even { UTF_16LE } else { UTF_16BE })
}

/// Escape is common in saved terminal output.
fn is_binary(start: &[u8]) -> bool {
    let controls =
        start.iter().filter(|byte| byte.is_ascii_control() && !b"\t\n\x0c\r\x1b".contains(byte)).count();
    controls >= 4 && 12 * controls > start.len()
}
