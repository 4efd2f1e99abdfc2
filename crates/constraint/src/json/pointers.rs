//! Which value each token of a JSON reply helped to choose.

use super::syntax::{Digits, Document, Escape, Mode, Place};

/// For each token, the JSON Pointers of the values that it carries content for.
///
/// Keys, punctuation and whitespace carry none, with two exceptions that are choices of a value: the quote
/// or bracket at one of the sorted offsets in `null_refused`, and the quote that leaves a string empty.
pub(crate) fn value_pointers<'a>(
    tokens: impl Iterator<Item = &'a [u8]>,
    null_refused: &[usize],
) -> Vec<Vec<String>> {
    let mut reader = Reader {
        document: Document::new(Digits::USUAL),
        place: Place::START,
        path: Vec::new(),
        key: Vec::new(),
        string_is_empty: true,
    };
    let mut offset = 0;
    let mut pointers_of = |token: &[u8]| {
        let mut pointers: Vec<String> = Vec::new();
        for &byte in token {
            if let Some(pointer) = reader.push(byte, null_refused.binary_search(&offset).is_ok())
                && pointers.last() != Some(&pointer)
            {
                pointers.push(pointer);
            }
            offset += 1;
        }
        pointers
    };
    tokens.map(&mut pointers_of).collect()
}

/// A key as a JSON Pointer spells it.
pub(crate) fn pointer_segment(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

enum Segment {
    Index(usize),
    /// Escaped for a pointer.
    Key(String),
}

struct Reader {
    document: Document,
    place: Place,
    path: Vec<Segment>,
    /// The key being read, as written.
    key: Vec<u8>,
    string_is_empty: bool,
}

impl Reader {
    /// Returns the pointer that `byte` is content for.
    fn push(&mut self, byte: u8, refuses_null: bool) -> Option<String> {
        let before = self.place;
        self.place = self.document.step(before, byte)?;
        let is_content = match (before.mode, self.place.mode) {
            (Mode::String(Escape::None), Mode::AfterValue) => self.string_is_empty,
            (Mode::String(_) | Mode::Literal(_), _) | (_, Mode::Number(_) | Mode::Literal(_)) => true,
            _ => refuses_null,
        };
        let pointer = is_content.then(|| self.pointer());
        self.string_is_empty = !matches!(before.mode, Mode::String(_));
        self.follow(before, byte);
        pointer
    }

    fn follow(&mut self, before: Place, byte: u8) {
        self.path.resize_with(usize::from(self.place.depth), || Segment::Index(0));
        match (before.mode, self.place.mode, self.path.last_mut()) {
            (_, Mode::Key(_), _) => self.key.push(byte),
            (Mode::Key(_), _, Some(segment)) => {
                self.key.push(byte);
                let name: String = serde_json::from_slice(&std::mem::take(&mut self.key)).unwrap_or_default();
                *segment = Segment::Key(pointer_segment(&name));
            }
            (_, Mode::BeforeValue, Some(Segment::Index(index))) if byte == b',' => *index += 1,
            _ => {}
        }
    }

    fn pointer(&self) -> String {
        let spell = |segment: &Segment| match segment {
            Segment::Index(index) => format!("/{index}"),
            Segment::Key(name) => format!("/{name}"),
        };
        self.path.iter().map(spell).collect()
    }
}
