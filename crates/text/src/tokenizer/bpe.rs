//! Byte-pair encoding: start from characters, and keep joining the best pair of neighbours.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::Merge;

/// Which pair of neighbours is joined first.
pub(super) enum Ranking {
    /// A list of merges, as (left, right) → (rank, joined). The lowest rank goes first.
    Merges(HashMap<(u32, u32), (u32, u32)>),
    /// SentencePiece: any pair that spells a token can be joined, and the highest score goes first.
    Scores(Vec<f32>),
}

pub(super) struct Bpe {
    /// Holds no special token, so no text can be merged into one.
    pub ids: HashMap<Box<str>, u32>,
    pub ranking: Ranking,
    /// The tokens that spell a character which has none of its own.
    pub byte_fallback: [Option<u32>; 256],
    pub unknown: Option<u32>,
    /// A word that is itself a token is taken whole, whatever the merges would make of it.
    pub whole_words: bool,
}

/// A run of the word's characters, linked to its neighbours.
#[derive(Clone, Copy)]
struct Symbol {
    id: Option<u32>,
    start: usize,
    end: usize,
    previous: Option<usize>,
    /// `None` at the end of the word, and once the symbol has been joined to the one before.
    next: Option<usize>,
}

/// Two neighbours that can be joined. The order of the fields breaks ties to the left.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    rank: i64,
    left: usize,
    end: usize,
    joined: u32,
}

impl Bpe {
    /// Appends the tokens of one word.
    pub fn encode(&self, word: &str, ids: &mut Vec<u32>) {
        match self.ids.get(word).filter(|_| self.whole_words) {
            Some(&id) => ids.push(id),
            None => self.merge(word, ids, |_| {}),
        }
    }

    /// Appends what the merges make of `word`, and shows each of them to `observe`.
    pub fn merge(&self, word: &str, ids: &mut Vec<u32>, mut observe: impl FnMut(Merge)) {
        let mut symbols = self.characters(word);
        let mut pairs: BinaryHeap<_> =
            (0..symbols.len()).filter_map(|left| self.pair(word, &symbols, left)).collect();
        while let Some(Reverse(Pair { left, end, joined, .. })) = pairs.pop() {
            // A pair is stale once either side has been joined to something else.
            let Some(right) = symbols[left].next.filter(|&right| symbols[right].end == end) else { continue };
            if let (Some(left), Some(right)) = (symbols[left].id, symbols[right].id) {
                observe(Merge { left, right, joined });
            }
            let next = symbols[right].next.take();
            symbols[left] = Symbol { id: Some(joined), end, next, ..symbols[left] };
            if let Some(next) = next {
                symbols[next].previous = Some(left);
            }
            pairs.extend(symbols[left].previous.and_then(|previous| self.pair(word, &symbols, previous)));
            pairs.extend(self.pair(word, &symbols, left));
        }
        for symbol in std::iter::successors(symbols.first(), |symbol| symbols.get(symbol.next?)) {
            match symbol.id {
                Some(id) => ids.push(id),
                None => self.fall_back(&word[symbol.start..symbol.end], ids),
            }
        }
    }

    fn characters(&self, word: &str) -> Vec<Symbol> {
        // transformers leaves out a character that the vocabulary cannot write, and joins across it.
        let skips = matches!(self.ranking, Ranking::Merges(_))
            && self.unknown.is_none()
            && self.byte_fallback[0].is_none();
        let mut symbols: Vec<Symbol> = Vec::with_capacity(word.len());
        for (start, character) in word.char_indices() {
            let end = start + character.len_utf8();
            let id = self.ids.get(&word[start..end]).copied();
            if id.is_some() || !skips {
                let index = symbols.len();
                symbols.push(Symbol {
                    id,
                    start,
                    end,
                    previous: index.checked_sub(1),
                    next: Some(index + 1),
                });
            }
        }
        if let Some(last) = symbols.last_mut() {
            last.next = None;
        }
        symbols
    }

    fn pair(&self, word: &str, symbols: &[Symbol], left: usize) -> Option<Reverse<Pair>> {
        let (first, second) = (symbols[left], symbols[symbols[left].next?]);
        let (rank, joined) = match &self.ranking {
            Ranking::Merges(merges) => {
                let &(rank, joined) = merges.get(&(first.id?, second.id?))?;
                (rank.into(), joined)
            }
            Ranking::Scores(scores) => {
                let &joined = self.ids.get(&word[first.start..second.end])?;
                (-ordered(scores[joined as usize]), joined)
            }
        };
        Some(Reverse(Pair { rank, left, end: second.end, joined }))
    }

    fn fall_back(&self, character: &str, ids: &mut Vec<u32>) {
        let bytes: Option<Vec<u32>> =
            character.bytes().map(|byte| self.byte_fallback[byte as usize]).collect();
        match bytes {
            Some(bytes) => ids.extend(bytes),
            None => ids.extend(self.unknown),
        }
    }
}

/// An integer that sorts as `score` does.
fn ordered(score: f32) -> i64 {
    let magnitude = i64::from(score.abs().to_bits());
    if score < 0.0 { -magnitude } else { magnitude }
}
