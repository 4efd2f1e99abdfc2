//! How a vocabulary file spells bytes.

/// SentencePiece's spelling of a space.
pub(super) const SPACE_MARK: char = '▁';

/// The way in which the pieces of a vocabulary stand for bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Alphabet {
    /// GPT-2's: each byte is one printable character.
    ByteLevel,
    /// SentencePiece's: text with `▁` for a space, and `<0x0A>` for a lone byte.
    SentencePiece,
}

/// Printable Latin-1 bytes stand for themselves, and the rest are numbered from U+0100.
const CHAR_OF_BYTE: [u16; 256] = {
    let (mut table, mut next, mut byte) = ([0; 256], 256, 0);
    while byte < 256 {
        if matches!(byte, 0x21..=0x7e | 0xa1..=0xac | 0xae..=0xff) {
            table[byte] = byte as u16;
        } else {
            table[byte] = next;
            next += 1;
        }
        byte += 1;
    }
    table
};

const BYTE_OF_CHAR: [Option<u8>; 324] = {
    let (mut table, mut byte) = ([None; 324], 0);
    while byte < 256 {
        table[CHAR_OF_BYTE[byte] as usize] = Some(byte as u8);
        byte += 1;
    }
    table
};

impl Alphabet {
    /// The bytes that `piece` stands for.
    pub fn read(self, piece: &str) -> Vec<u8> {
        match self {
            Self::ByteLevel => piece
                .chars()
                .map(|c| BYTE_OF_CHAR.get(c as usize).copied().flatten())
                .collect::<Option<_>>()
                .unwrap_or_else(|| piece.into()),
            Self::SentencePiece => match fallback_byte(piece) {
                Some(byte) => vec![byte],
                None => piece.replace(SPACE_MARK, " ").into_bytes(),
            },
        }
    }

    /// `bytes` as the vocabulary would spell them.
    pub fn spell(self, bytes: &[u8]) -> String {
        match self {
            Self::ByteLevel => {
                bytes.iter().filter_map(|&byte| char::from_u32(CHAR_OF_BYTE[byte as usize].into())).collect()
            }
            Self::SentencePiece => String::from_utf8_lossy(bytes).replace(' ', "▁"),
        }
    }
}

/// The byte that a piece such as `<0x0A>` stands for.
pub(super) fn fallback_byte(piece: &str) -> Option<u8> {
    let hex = piece.strip_prefix("<0x")?.strip_suffix('>').filter(|hex| hex.len() == 2)?;
    u8::from_str_radix(hex, 16).ok()
}
