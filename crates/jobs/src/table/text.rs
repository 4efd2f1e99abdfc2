//! A file's bytes as UTF-8 with LF line ends, a buffer at a time.
//!
//! Bytes that are not text stay invalid UTF-8, so that they spoil their own row and no other.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

const BUFFER: usize = 64 << 10;
const NOT_UTF8: u8 = 0xFF;

const OTHER_FORMATS: [(&[u8], &str); 6] = [
    (b"PK\x03\x04", "it is an Excel workbook or another zip file"),
    (b"\xD0\xCF\x11\xE0", "it is an Excel 97 workbook"),
    (b"\x1F\x8B", "it is compressed with gzip"),
    (b"PAR1\x15", "it is a Parquet file"),
    (b"\xFF\xFE\0\0", "it is UTF-32"),
    (b"\0\0\xFE\xFF", "it is UTF-32"),
];

/// Finds the encoding by [`pellucid_engine::decode_text`]'s rules, without holding the file in memory.
pub(super) fn detect(mut file: &File) -> io::Result<&'static Encoding> {
    let refuse = |why: &str| io::Error::other(format!("{why}\n  save it as CSV or JSON Lines, in UTF-8"));
    let mut head = Vec::new();
    file.rewind()?;
    file.take(BUFFER as u64).read_to_end(&mut head)?;
    if let Some((_, what)) = OTHER_FORMATS.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(refuse(what));
    }
    if let Some((encoding, _)) = Encoding::for_bom(&head) {
        return Ok(encoding);
    }
    let zeros = |side| head.iter().skip(side).step_by(2).filter(|&&byte| byte == 0).count();
    let (even, odd) = (zeros(0), zeros(1));
    if even.max(odd) > 4 * even.min(odd) && 16 * even.max(odd) > head.len() {
        return Ok(if odd > even { UTF_16LE } else { UTF_16BE });
    }
    let controls =
        head.iter().filter(|byte| byte.is_ascii_control() && !b"\t\n\r\x1b".contains(byte)).count();
    if controls >= 4 && 12 * controls > head.len() {
        return Err(refuse("it is binary data, not text"));
    }

    let sample = non_ascii_sample(file)?;
    let (mut whole, mut broken) = (0, 0);
    for chunk in sample.utf8_chunks() {
        whole += chunk.valid().chars().filter(|character| !character.is_ascii()).count();
        broken += usize::from(!chunk.invalid().is_empty());
    }
    match whole >= broken {
        true => Ok(UTF_8),
        false if pellucid_engine::decode_text(&sample).is_ok() => Ok(WINDOWS_1252),
        false => Err(refuse("it is not UTF-8, UTF-16 or Windows-1252")),
    }
}

/// The first runs of bytes above ASCII, wherever in the file they are, with a space after each.
fn non_ascii_sample(mut file: &File) -> io::Result<Vec<u8>> {
    file.rewind()?;
    let mut sample = vec![b' '];
    for byte in io::BufReader::new(file).bytes() {
        let byte = byte?;
        if !byte.is_ascii() {
            sample.push(byte);
        } else if sample.len() >= BUFFER {
            break;
        } else if sample.last() != Some(&b' ') {
            sample.push(b' ');
        }
        if sample.len() >= 16 * BUFFER {
            break;
        }
    }
    Ok(sample)
}

/// The decoded text of a file, from its start.
pub(super) struct Text<'a> {
    file: &'a File,
    /// None for UTF-8, which passes through.
    decoder: Option<Decoder>,
    buffer: Vec<u8>,
    consumed: usize,
    after_cr: bool,
    ended: bool,
}

impl<'a> Text<'a> {
    pub fn new(mut file: &'a File, encoding: &'static Encoding) -> io::Result<Self> {
        let mut head = Vec::new();
        file.rewind()?;
        file.take(3).read_to_end(&mut head)?;
        let bom = Encoding::for_bom(&head).map_or(0, |(_, length)| length);
        file.seek(io::SeekFrom::Start(bom as u64))?;
        let decoder = (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling());
        Ok(Self { file, decoder, buffer: Vec::new(), consumed: 0, after_cr: false, ended: false })
    }

    fn refill(&mut self) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(BUFFER);
        self.ended = self.file.take(BUFFER as u64).read_to_end(&mut bytes)? < BUFFER;
        if let Some(decoder) = &mut self.decoder {
            bytes = decode(decoder, &bytes, self.ended);
        }
        bytes.retain_mut(|byte| {
            let after_cr = std::mem::replace(&mut self.after_cr, *byte == b'\r');
            let keep = !(after_cr && *byte == b'\n');
            if *byte == b'\r' {
                *byte = b'\n';
            }
            keep
        });
        (self.buffer, self.consumed) = (bytes, 0);
        Ok(())
    }
}

fn decode(decoder: &mut Decoder, mut bytes: &[u8], last: bool) -> Vec<u8> {
    let (mut text, mut piece) = (Vec::new(), [0; 4096]);
    loop {
        let (result, read, written) = decoder.decode_to_utf8_without_replacement(bytes, &mut piece, last);
        text.extend_from_slice(&piece[..written]);
        bytes = &bytes[read..];
        match result {
            DecoderResult::InputEmpty => return text,
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(..) => text.push(NOT_UTF8),
        }
    }
}

impl Read for Text<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Text<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.consumed == self.buffer.len() && !self.ended {
            self.refill()?;
        }
        Ok(&self.buffer[self.consumed..])
    }

    fn consume(&mut self, count: usize) {
        self.consumed += count;
    }
}
