//! The bytes of every token, and the way back from bytes to tokens.

use std::sync::OnceLock;

/// What a token is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    /// One byte of a character that has no token.
    Byte,
    /// A control token, or an id with no text at all.
    Special,
}

#[derive(Default)]
pub(super) struct Vocabulary {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    kinds: Vec<Kind>,
    /// The ids that are not special, in the order of their bytes.
    sorted: OnceLock<Vec<u32>>,
}

impl Vocabulary {
    pub fn push(&mut self, bytes: &[u8], kind: Kind) {
        self.bytes.extend_from_slice(bytes);
        self.ends.push(self.bytes.len());
        self.kinds.push(if bytes.is_empty() { Kind::Special } else { kind });
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self, id: u32) -> &[u8] {
        let id = id as usize;
        let Some(&end) = self.ends.get(id) else { return &[] };
        &self.bytes[id.checked_sub(1).map_or(0, |previous| self.ends[previous])..end]
    }

    pub fn kind(&self, id: u32) -> Kind {
        self.kinds.get(id as usize).copied().unwrap_or(Kind::Special)
    }

    /// The longest token that `text` starts with. Of two with the same bytes, a byte token comes last.
    pub fn longest_prefix(&self, text: &[u8]) -> Option<u32> {
        let mut candidates = &self.sorted.get_or_init(|| {
            let mut ids: Vec<u32> =
                (0..self.len() as u32).filter(|&id| self.kind(id) != Kind::Special).collect();
            ids.sort_by_key(|&id| (self.bytes(id), self.kind(id) == Kind::Byte));
            ids
        })[..];
        let mut longest = None;
        for (index, byte) in text.iter().enumerate() {
            let start = candidates.partition_point(|&id| self.bytes(id).get(index) < Some(byte));
            let end = candidates.partition_point(|&id| self.bytes(id).get(index) <= Some(byte));
            candidates = &candidates[start..end];
            let Some(&shortest) = candidates.first() else { break };
            if self.bytes(shortest).len() == index + 1 {
                longest = Some(shortest);
            }
        }
        longest
    }

    /// Appends the longest token again and again, leaving out a byte that starts none.
    pub fn encode_greedily(&self, mut text: &[u8], ids: &mut Vec<u32>) {
        while !text.is_empty() {
            let id = self.longest_prefix(text);
            ids.extend(id);
            text = &text[id.map_or(1, |id| self.bytes(id).len())..];
        }
    }
}
