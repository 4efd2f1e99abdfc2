//! Where a byte stands in a JSON document, and the rules that a context-free grammar cannot hold.
//!
//! The parser checks the syntax. This refuses a key that its object already has, a key spelled with needless
//! escapes (which would pass for another key), a number that overflows a double, and nesting past the limit.

use crate::limits;

/// What the next byte is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// A value comes next, or the end of an empty array.
    BeforeValue,
    /// A key comes next, or the end of an empty object.
    BeforeKey,
    BeforeColon,
    AfterValue,
    Key(Escape),
    String(Escape),
    Number(Number),
    /// The rest of `true`, `false` or `null`.
    Literal(&'static [u8]),
}

impl Mode {
    /// False for `-0`, which most parsers read as a float and so not as the integer that it may have to be.
    pub fn can_end(self) -> bool {
        let Self::Number(number) = self else { return true };
        !number.is_negative || number.is_nonzero || number.in_fraction || number.exponent.is_some()
    }
}

/// The most digits that a number may have: in all, and before its point.
#[derive(Clone, Copy)]
pub(crate) struct Digits {
    pub total: u16,
    pub whole: u16,
}

impl Digits {
    pub const USUAL: Self = Self { total: 100, whole: 100 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Escape {
    None,
    Backslash,
    Unicode { digits: u8, code: u32 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Number {
    digits: u16,
    whole_digits: u16,
    in_fraction: bool,
    is_negative: bool,
    is_nonzero: bool,
    /// Whether the exponent is negative, and its size so far.
    exponent: Option<(bool, u16)>,
}

/// A point in a document. It is a plain value, so going back to one costs nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub mode: Mode,
    pub depth: u8,
    pub in_object: bool,
    /// How many keys the innermost object has.
    pub keys: u32,
    /// The length and hash of the key being written, without its opening quote.
    pub key: (usize, u64),
    /// The last entry that is still open, and the number of entries, in the [`Document`].
    top: usize,
    entries: usize,
}

impl Place {
    pub const START: Self = Self {
        mode: Mode::BeforeValue,
        depth: 0,
        in_object: false,
        keys: 0,
        key: (0, 0),
        top: 0,
        entries: 0,
    };

    /// Whether the document is over. A bare number never is, because another digit might follow.
    pub fn is_end(&self) -> bool {
        self.depth == 0 && self.mode == Mode::AfterValue
    }
}

/// The brackets and keys that places refer to. Stepping from a place forgets all that came after it.
#[derive(Clone)]
pub(crate) struct Document {
    /// Each with the index of the entry under it.
    entries: Vec<(Entry, usize)>,
    most_digits: Digits,
}

#[derive(Clone, Copy)]
enum Entry {
    /// An open bracket, with what is known of the container around it.
    Bracket {
        in_object: bool,
        keys: u32,
    },
    Key {
        hash: u64,
    },
}

impl Document {
    pub fn new(most_digits: Digits) -> Self {
        Self { entries: Vec::new(), most_digits }
    }

    /// The place after `byte`, unless that breaks a rule.
    pub fn step(&mut self, mut place: Place, byte: u8) -> Option<Place> {
        place.mode = match place.mode {
            Mode::String(Escape::None) if byte == b'"' => Mode::AfterValue,
            Mode::String(escape) => Mode::String(escape.after(byte)?),
            Mode::Key(Escape::None) if byte == b'"' => return self.end_key(place),
            Mode::Key(escape) => {
                place.key = (place.key.0 + 1, hash_bytes(place.key.1, &[byte]));
                Mode::Key(escape.after_in_key(byte)?)
            }
            Mode::Literal([_]) => Mode::AfterValue,
            Mode::Literal(rest) => Mode::Literal(rest.get(1..)?),
            Mode::Number(number) if b"0123456789.eE+-".contains(&byte) => {
                Mode::Number(number.after(byte, self.most_digits)?)
            }
            Mode::Number(_) if !place.mode.can_end() => return None,
            Mode::Number(_) => return self.step(Place { mode: Mode::AfterValue, ..place }, byte),
            between => match byte {
                b' ' | b'\t' | b'\r' | b'\n' => between,
                b'{' | b'[' => return self.open(place, byte == b'{'),
                b'}' | b']' => return self.close(place),
                b',' if place.in_object => Mode::BeforeKey,
                b',' | b':' => Mode::BeforeValue,
                b'"' if between == Mode::BeforeKey => {
                    place.key = (0, 0);
                    Mode::Key(Escape::None)
                }
                b'"' => Mode::String(Escape::None),
                b't' => Mode::Literal(b"rue"),
                b'f' => Mode::Literal(b"alse"),
                b'n' => Mode::Literal(b"ull"),
                _ => Mode::Number(Number::default().after(byte, self.most_digits)?),
            },
        };
        Some(place)
    }

    fn open(&mut self, place: Place, is_object: bool) -> Option<Place> {
        (place.depth < limits::DOCUMENT_DEPTH).then(|| Place {
            mode: if is_object { Mode::BeforeKey } else { Mode::BeforeValue },
            depth: place.depth + 1,
            in_object: is_object,
            keys: 0,
            ..self.add(place, Entry::Bracket { in_object: place.in_object, keys: place.keys })
        })
    }

    fn close(&self, place: Place) -> Option<Place> {
        let depth = place.depth.checked_sub(1)?;
        self.innermost(place).find_map(|(entry, top)| match entry {
            Entry::Bracket { in_object, keys } => {
                Some(Place { mode: Mode::AfterValue, depth, in_object, keys, top, ..place })
            }
            Entry::Key { .. } => None,
        })
    }

    fn end_key(&mut self, place: Place) -> Option<Place> {
        let new = place.key.1;
        if self.innermost(place).any(|(entry, _)| matches!(entry, Entry::Key { hash } if hash == new)) {
            return None;
        }
        let added = self.add(place, Entry::Key { hash: new });
        Some(Place { mode: Mode::BeforeColon, keys: place.keys + 1, ..added })
    }

    /// The innermost container's keys, from the last back, and then its bracket.
    fn innermost(&self, place: Place) -> impl Iterator<Item = (Entry, usize)> {
        let first = self.entries.get(place.top).copied();
        std::iter::successors(first, |&(_, under)| self.entries.get(under).copied())
            .take(place.keys as usize + 1)
    }

    fn add(&mut self, place: Place, entry: Entry) -> Place {
        self.entries.truncate(place.entries);
        self.entries.push((entry, place.top));
        Place { top: place.entries, entries: place.entries + 1, ..place }
    }
}

impl Escape {
    pub fn after(self, byte: u8) -> Option<Self> {
        Some(match (self, byte) {
            (Self::None, b'\\') => Self::Backslash,
            (Self::Backslash, b'u') => Self::Unicode { digits: 0, code: 0 },
            (Self::None | Self::Backslash | Self::Unicode { digits: 3, .. }, _) => Self::None,
            (Self::Unicode { digits, code }, _) => {
                Self::Unicode { digits: digits + 1, code: code << 4 | char::from(byte).to_digit(16)? }
            }
        })
    }

    /// In a key, `\u` is only for the control characters that have no other spelling, and is in lower case.
    fn after_in_key(self, byte: u8) -> Option<Self> {
        let is_needed = match self {
            Self::Unicode { digits: 0 | 1, .. } => byte == b'0',
            Self::Unicode { digits: 2, .. } => b"01".contains(&byte),
            Self::Unicode { code: 0, .. } => b"01234567bef".contains(&byte),
            Self::Unicode { .. } => b"0123456789abcdef".contains(&byte),
            Self::None | Self::Backslash => true,
        };
        self.after(byte).filter(|_| is_needed)
    }
}

impl Number {
    fn after(mut self, byte: u8, most: Digits) -> Option<Self> {
        match (byte, &mut self.exponent) {
            (b'0'..=b'9', None) => {
                self.digits += 1;
                self.is_nonzero |= byte != b'0';
                self.whole_digits += u16::from(!self.in_fraction);
            }
            (b'0'..=b'9', Some((_, size))) => *size = *size * 10 + u16::from(byte - b'0'),
            (b'-', Some((is_negative, _))) => *is_negative = true,
            (b'e' | b'E', _) => self.exponent = Some((false, 0)),
            (b'.', _) if self.digits < most.total => self.in_fraction = true,
            (b'-', None) => self.is_negative = true,
            (b'+', _) => {}
            _ => return None,
        }
        let magnitude = match self.exponent {
            Some((true, size)) => size,
            Some((false, size)) => size + self.whole_digits,
            None => 0,
        };
        let is_short = self.digits <= most.total && self.whole_digits <= most.whole;
        (is_short && magnitude <= f64::MAX_10_EXP as u16).then_some(self)
    }
}

/// Extends a hash that starts from 0. Where two texts collide a token is refused needlessly, and no worse.
pub(crate) fn hash_bytes(hash: u64, bytes: &[u8]) -> u64 {
    let mix = |hash: u64, &byte: &u8| {
        (hash.rotate_left(23) ^ (u64::from(byte) + 1)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    bytes.iter().fold(hash, mix)
}
