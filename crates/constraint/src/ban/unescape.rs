//! Reads the strings of a JSON document as a program that parses it will see them.

/// What a character of the document means for the decoded strings.
pub(super) enum Decoded {
    Nothing,
    /// A character of a key or value, and the offset at which its spelling began.
    Char(char, usize),
    EndOfString,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Unescaper {
    #[default]
    Outside,
    Inside,
    /// `\` has come, at `start`. `code` gathers the hexadecimal digits of one `\u`, or of a surrogate pair.
    Escape {
        start: usize,
        digits: Option<u8>,
        code: u32,
    },
}

impl Unescaper {
    pub fn push(&mut self, char: char, offset: usize) -> Decoded {
        let escape = |start, digits, code| (Self::Escape { start, digits, code }, Decoded::Nothing);
        let decoded = |char, start| (Self::Inside, Decoded::Char(char, start));
        let meaning;
        (*self, meaning) = match (*self, char) {
            (Self::Outside, '"') => (Self::Inside, Decoded::Nothing),
            (Self::Outside, _) => (Self::Outside, Decoded::Nothing),
            (Self::Inside, '"') => (Self::Outside, Decoded::EndOfString),
            (Self::Inside, '\\') => escape(offset, None, 0),
            (Self::Inside, _) => decoded(char, offset),
            (Self::Escape { start, digits: None, .. }, 'u') => escape(start, Some(0), 0),
            (Self::Escape { start, digits: None, .. }, _) => decoded(short_escape(char), start),
            (Self::Escape { start, digits: Some(digits), code }, _) => match char.to_digit(16) {
                // The `\u` in the middle of a pair.
                None => escape(start, Some(digits), code),
                Some(digit) => match (digits + 1, code << 4 | digit) {
                    (4, code) if !(0xd800..0xdc00).contains(&code) => {
                        decoded(from_units(&[code as u16]), start)
                    }
                    (8, code) => decoded(from_units(&[(code >> 16) as u16, code as u16]), start),
                    (digits, code) => escape(start, Some(digits), code),
                },
            },
        };
        meaning
    }

    /// Where an unfinished escape began.
    pub fn pending(&self) -> Option<usize> {
        match self {
            Self::Escape { start, .. } => Some(*start),
            _ => None,
        }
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

fn from_units(units: &[u16]) -> char {
    char::decode_utf16(units.iter().copied())
        .next()
        .and_then(Result::ok)
        .unwrap_or(char::REPLACEMENT_CHARACTER)
}
