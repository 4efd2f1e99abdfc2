//! Finds bytes that finish a JSON document: valid under its schema, clear of the bans, and short.
//!
//! llguidance says what may come next, but not how to get to the end. So we walk: at each point we take the
//! first of a few *moves* (a bracket, a comma, the rest of a key or string), ordered so that the first
//! nearly always leads to the end. If it does not, as when a schema's first option is recursive, seeded
//! random walks try the others. When an ending has to be shorter, each of its moves in turn is swapped for
//! the alternatives. The result is always a true ending, and usually but not provably the shortest.

mod cursor;
mod lexeme;
mod moves;
mod repair;

pub(crate) use cursor::{Cursor, Search};

use crate::ban::{Bans, Scanner};
use crate::json::{Place, hash_bytes};
use crate::parser::Parser;
use crate::schema::Schema;
use crate::vocabulary::Vocabulary;
use crate::{Error, limits};

/// How many moves are considered at a point where the first will not do.
const ALTERNATIVES: usize = 8;
const RANDOM_WALKS: u64 = 48;
/// Bytes tried on the parser or its lexer: to find an ending at all, and then to shorten it.
const WORK_TO_FIND: usize = 4_000_000;
const WORK_TO_SHORTEN: usize = 1_000_000;

type Move = Vec<u8>;

/// A short document for a parser at its start, that may follow the text which `scanner` has read.
pub(crate) fn shortest_document(
    parser: &mut Parser,
    schema: &Schema,
    vocabulary: &Vocabulary,
    bans: &Bans,
    scanner: Scanner,
) -> Result<Option<Vec<u8>>, Error> {
    let mut search = Search::new(schema, vocabulary, bans);
    parser.look_ahead(|recognizer| {
        Cursor::new(recognizer, &mut search, schema, bans, Place::START, scanner).ending(&[], |_| false)
    })
}

impl Cursor<'_, '_> {
    /// An ending for `written`, the document up to here. It is shortened unless it `is_short_enough`. The cursor
    /// stays where it is.
    pub fn ending(&mut self, written: &[u8], is_short_enough: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
        self.work_left = WORK_TO_FIND;
        let moves = self.walk(limits::ENDING_BYTES, None).or_else(|| self.best_random_walk())?;
        let ending = self.repair(written, moves.concat())?;
        if is_short_enough(&ending) {
            return Some(ending);
        }
        self.work_left = WORK_TO_SHORTEN;
        let shortened = self.shorten(moves).concat();
        Some(
            self.repair(written, shortened)
                .filter(|shortened| shortened.len() <= ending.len())
                .unwrap_or(ending),
        )
    }

    /// Whether `ending` finishes `written`, the document up to here. The cursor stays where it is.
    pub fn is_ending(&mut self, written: &[u8], ending: &[u8]) -> bool {
        let start = self.mark();
        let finishes = self.push_all(ending) && self.is_at_end();
        self.go_back(&start);
        finishes && self.fault(written, ending).is_none()
    }

    /// Moves to the end in at most `most_bytes`, by first moves or by random ones, and comes back.
    fn walk(&mut self, most_bytes: usize, mut seed: Option<u64>) -> Option<Vec<Move>> {
        let start = self.mark();
        let mut taken = Vec::new();
        let mut length = 0;
        let reached_end = loop {
            if self.is_at_end() {
                break true;
            }
            let mut moves = self.moves(if seed.is_some() { ALTERNATIVES } else { 1 });
            if moves.is_empty() || self.work_left == 0 {
                break false;
            }
            let pick = match &mut seed {
                Some(seed) if !moves::is_punctuation(&moves[0]) => {
                    *seed = hash_bytes(*seed, b"next");
                    (*seed >> 32) as usize % moves.len()
                }
                _ => 0,
            };
            length += moves[pick].len();
            if length > most_bytes || !self.push_all(&moves[pick]) {
                break false;
            }
            taken.push(moves.swap_remove(pick));
        };
        self.go_back(&start);
        reached_end.then_some(taken)
    }

    fn best_random_walk(&mut self) -> Option<Vec<Move>> {
        let mut best: Option<Vec<Move>> = None;
        for seed in 0..RANDOM_WALKS {
            let most_bytes = best.as_ref().map_or(limits::ENDING_BYTES, |best| length(best) - 1);
            best = self.walk(most_bytes, Some(seed)).or(best);
        }
        best
    }

    fn shorten(&mut self, mut best: Vec<Move>) -> Vec<Move> {
        let start = self.mark();
        let mut index = 0;
        while index < best.len() && self.work_left > 0 {
            if !moves::is_punctuation(&best[index]) {
                let (here, tried) = (self.mark(), best[index].clone());
                for other in self.moves(ALTERNATIVES).into_iter().filter(|other| *other != tried) {
                    if let Some(room) = length(&best[index..]).checked_sub(other.len() + 1)
                        && self.push_all(&other)
                        && let Some(rest) = self.walk(room, None)
                    {
                        best.splice(index.., std::iter::once(other).chain(rest));
                    }
                    self.go_back(&here);
                }
            }
            self.push_all(&best[index]);
            index += 1;
        }
        self.go_back(&start);
        best
    }
}

fn length(moves: &[Move]) -> usize {
    moves.iter().map(Vec::len).sum()
}
