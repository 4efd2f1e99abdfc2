//! Bytes as UTF-8 with LF line ends, a chunk at a time.
//!
//! Bytes that are not text stay invalid UTF-8, so that in a table they spoil their own row and no other.

use std::io::{self, BufRead, Cursor, Read};

use encoding_rs::DecoderResult;

use super::{CHUNK_BYTES, Encoding, next_chunk};

const NOT_UTF8: u8 = 0xFF;

/// The text of `source`, which keeps its BOM.
pub(crate) struct Decoder<R> {
    source: R,
    encoding: Encoding,
    decoder: Option<encoding_rs::Decoder>,
    buffer: Cursor<Vec<u8>>,
    after_cr: bool,
    ended: bool,
}

impl<R: Read> Decoder<R> {
    pub fn new(source: R, encoding: Encoding) -> Self {
        Self { source, encoding, decoder: None, buffer: Cursor::default(), after_cr: false, ended: false }
    }

    fn refill(&mut self) -> io::Result<()> {
        let bytes = next_chunk(&mut self.source)?;
        self.ended = bytes.len() < CHUNK_BYTES;
        let mut text = match self.encoding {
            encoding if encoding == Encoding::UTF_8 => bytes,
            Encoding::Standard(encoding) => {
                let decoder = self.decoder.get_or_insert_with(|| encoding.new_decoder_without_bom_handling());
                decode(decoder, &bytes, self.ended)
            }
            Encoding::Utf32Le => decode_utf32(u32::from_le_bytes, &bytes),
            Encoding::Utf32Be => decode_utf32(u32::from_be_bytes, &bytes),
        };
        if self.after_cr || text.contains(&b'\r') {
            text.retain_mut(|byte| {
                let after_cr = std::mem::replace(&mut self.after_cr, *byte == b'\r');
                let keep = !(after_cr && *byte == b'\n');
                if *byte == b'\r' {
                    *byte = b'\n';
                }
                keep
            });
        }
        self.buffer = Cursor::new(text);
        Ok(())
    }
}

fn decode(decoder: &mut encoding_rs::Decoder, mut bytes: &[u8], last: bool) -> Vec<u8> {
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

fn decode_utf32(unit: fn([u8; 4]) -> u32, bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    for bytes in bytes.chunks(4) {
        match bytes.try_into().ok().map(unit).and_then(char::from_u32) {
            Some(character) => text.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            None => text.push(NOT_UTF8),
        }
    }
    text
}

impl<R: Read> Read for Decoder<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.buffer.fill_buf()?.is_empty() && !self.ended {
            self.refill()?;
        }
        self.buffer.read(into)
    }
}
