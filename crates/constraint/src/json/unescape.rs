//! Reads the strings of a JSON document as a program that parses it will see them.

use super::syntax::Escape;

/// What a character of the document means for the decoded strings.
pub(crate) enum Decoded {
    Nothing,
    /// A character of a key or value, and the offset at which its spelling began.
    Char(char, usize),
    EndOfString,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Unescaper {
    /// `None` outside a string.
    escape: Option<Escape>,
    /// Where the spelling of the latest character began.
    start: usize,
    /// The first half of a surrogate pair.
    high: Option<u16>,
}

impl Unescaper {
    pub fn push(&mut self, char: char, offset: usize) -> Decoded {
        self.start = self.pending().unwrap_or(offset);
        let before = self.escape;
        self.escape = before.and_then(|escape| escape.after(u8::try_from(char).unwrap_or(0)));
        match (before, char) {
            (None, '"') => self.escape = Some(Escape::None),
            (Some(Escape::None), '"') => {
                *self = Self::default();
                return Decoded::EndOfString;
            }
            _ if self.escape != Some(Escape::None) => {}
            (Some(Escape::Backslash), _) => return Decoded::Char(short_escape(char), self.start),
            (Some(Escape::Unicode { code, .. }), _) => {
                let unit = (code << 4 | char.to_digit(16).unwrap_or(0)) as u16;
                match char::decode_utf16(self.high.take().into_iter().chain([unit])).next() {
                    Some(Ok(char)) => return Decoded::Char(char, self.start),
                    _ => self.high = Some(unit),
                }
            }
            _ => return Decoded::Char(char, offset),
        }
        Decoded::Nothing
    }

    /// Where an unfinished escape began.
    pub fn pending(&self) -> Option<usize> {
        (self.high.is_some() || self.escape.is_some_and(|escape| escape != Escape::None))
            .then_some(self.start)
    }
}

fn short_escape(letter: char) -> char {
    match letter {
        'b' => '\u{8}',
        'f' => '\u{c}',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        other => other,
    }
}
