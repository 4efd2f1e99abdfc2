//! The moves from a point in a document, those likeliest to end it soon first.

use llguidance::derivre::StateID;
use toktrie::Recognizer;

use super::{Cursor, Move};
use crate::json::{Mode, hash_bytes};

/// Whether a move only closes or separates. Where one is allowed, no other is worth trying.
pub(super) fn is_punctuation(bytes: &[u8]) -> bool {
    matches!(bytes, [b'}' | b']' | b',' | b':'])
}

impl Cursor<'_, '_> {
    /// Up to `wanted` moves, each of which can be made.
    pub(super) fn moves(&mut self, wanted: usize) -> Vec<Move> {
        let mut moves = match self.at.place.mode {
            Mode::BeforeValue => {
                let mut moves = Vec::from_iter(self.sought_item());
                moves.extend(self.single_bytes(b"]0123456789-\"tnf[{", wanted - moves.len()));
                moves
            }
            Mode::BeforeKey => self.single_bytes(b"}\"", wanted),
            Mode::BeforeColon => self.single_bytes(b":", wanted),
            Mode::AfterValue => self.single_bytes(b"}],", wanted),
            Mode::Literal(rest) => self.probe(rest).map(|_| rest.to_vec()).into_iter().collect(),
            Mode::Key(_) => return self.keys(wanted),
            Mode::String(_) => return self.completions(wanted),
            Mode::Number(_) => match self.single_bytes(b"}],", wanted) {
                none if none.is_empty() => self.completions(wanted),
                punctuation => punctuation,
            },
        };
        // A space can part two bytes that are banned together, and `\r` needs its `\n`.
        if moves.is_empty() {
            moves = self.single_bytes(b" \n", 1);
        }
        moves
    }

    /// An array that may not end yet could be waiting for an item that no first move would ever write.
    fn sought_item(&mut self) -> Option<Move> {
        let (items, place) = (&self.schema.sought_items, self.at.place);
        if items.is_empty() || place.depth == 0 || place.in_object || self.recognizer.byte_allowed(b']') {
            return None;
        }
        let fitting: Vec<_> = items.iter().filter(|item| self.probe(item).is_some()).collect();
        self.items_offered += 1;
        fitting.get(self.items_offered % fitting.len().max(1)).map(|&item| item.clone())
    }

    fn single_bytes(&mut self, bytes: &[u8], wanted: usize) -> Vec<Move> {
        let mut moves = Vec::new();
        let mut after_digits = Vec::new();
        for &byte in bytes {
            if moves.len() == wanted {
                break;
            }
            // There are other digits to take for one that no token spells.
            let is_spelled = || !byte.is_ascii_digit() || self.search.alphabet.contains(&byte);
            if !self.recognizer.byte_allowed(byte) || !is_spelled() {
                continue;
            }
            let Some(state) = self.probe(&[byte]) else { continue };
            // Digits that leave the lexer in one state are one move, and a few leave room for other types.
            if byte.is_ascii_digit() {
                if after_digits.contains(&state) || after_digits.len() == 3 {
                    continue;
                }
                after_digits.push(state);
            }
            moves.push(vec![byte]);
        }
        moves
    }

    /// Ways to finish a key: as a required name, or else as soon as possible.
    fn keys(&mut self, wanted: usize) -> Vec<Move> {
        let (written, hash) = self.at.place.key;
        let start = self.recognizer.lexer_state();
        // A declared name leaves the lexer in a state of its own, and all the undeclared ones share one.
        let mut named: Vec<(StateID, &[u8], usize)> = Vec::new();
        for name in self.schema.required_keys.iter().filter(|name| name.len() > written) {
            let (begun, rest) = name.split_at(written);
            if hash_bytes(0, begun) == hash
                && let Some(state) = rest.iter().try_fold(start, |state, &byte| self.lex(state, byte))
            {
                match named.iter_mut().find(|(known, ..)| *known == state) {
                    Some((.., sharers)) => *sharers += 1,
                    None => named.push((state, rest, 1)),
                }
            }
        }
        let declared = named.into_iter().filter(|&(.., sharers)| sharers == 1).map(|(_, rest, _)| rest);
        let mut moves: Vec<Move> =
            declared.filter(|rest| self.probe(rest).is_some()).take(wanted).map(<[u8]>::to_vec).collect();
        if moves.len() < wanted {
            let shortest = self.completions(wanted - moves.len());
            moves.extend(shortest.into_iter().filter(|key| !moves.contains(key)).collect::<Vec<_>>());
        }
        moves
    }
}
