//! A point ahead of the reply, which a byte can pass only if the parser, our own JSON rules and the bans all
//! allow it.

use std::collections::HashMap;

use llguidance::derivre::StateID;
use llguidance::earley::ParserRecognizer;
use toktrie::Recognizer;

use super::Move;
use crate::ban::{Bans, Scanner};
use crate::json::{Document, Mode, Place};
use crate::schema::Schema;
use crate::vocabulary::Vocabulary;

/// The work that a byte counts for when the parser takes it, and not only the lexer.
const PARSER_WORK: usize = 10;

/// What one reply keeps between its searches.
#[derive(Clone)]
pub(crate) struct Search {
    pub(super) document: Document,
    /// The bytes to try inside a string or number, in order: zeros, for one, pack well into tokens.
    pub(super) alphabet: Vec<u8>,
    /// Ways to finish a string or number, by the lexer's state and the number of ways that was wanted.
    pub(super) completions: HashMap<(StateID, usize), Vec<Move>>,
}

impl Search {
    pub fn new(schema: &Schema, vocabulary: &Vocabulary, bans: &Bans) -> Self {
        let mut alphabet: Vec<u8> =
            (b' '..u8::MAX).filter(|&byte| byte == b'"' || vocabulary.spells(byte, &bans.usable)).collect();
        alphabet.sort_by_key(|byte| (*byte != b'"', !byte.is_ascii_digit(), !byte.is_ascii_lowercase()));
        Self { document: Document::new(schema.most_digits), alphabet, completions: HashMap::new() }
    }

    /// Whether `bytes` lead from `place` to the end of the document.
    pub fn ends_with(&mut self, place: Place, bytes: &[u8]) -> bool {
        bytes
            .iter()
            .try_fold(place, |place, &byte| self.document.step(place, byte))
            .is_some_and(|it| it.is_end())
    }
}

pub(crate) struct Cursor<'a, 'parser> {
    pub(super) recognizer: &'a mut ParserRecognizer<'parser>,
    pub(super) search: &'a mut Search,
    pub(super) schema: &'a Schema,
    pub(super) bans: &'a Bans,
    pub(super) at: Mark,
    pub(super) work_left: usize,
    /// How many times a sought item has been offered, so that each sort has its turn.
    pub(super) items_offered: usize,
}

/// A point that a cursor has passed.
#[derive(Clone)]
pub(super) struct Mark {
    pub place: Place,
    pub scanner: Scanner,
    bytes: usize,
}

impl<'a, 'parser> Cursor<'a, 'parser> {
    pub fn new(
        recognizer: &'a mut ParserRecognizer<'parser>,
        search: &'a mut Search,
        schema: &'a Schema,
        bans: &'a Bans,
        place: Place,
        scanner: Scanner,
    ) -> Self {
        Self {
            recognizer,
            search,
            schema,
            bans,
            at: Mark { place, scanner, bytes: 0 },
            work_left: 0,
            items_offered: 0,
        }
    }

    pub fn place(&self) -> Place {
        self.at.place
    }

    /// Whether `null` could stand where a value is about to.
    pub fn allows_null(&mut self) -> bool {
        self.at.place.mode == Mode::BeforeValue && self.recognizer.byte_allowed(b'n')
    }

    /// Stops at the first byte that is refused, after which the cursor has to go back.
    pub fn push_all(&mut self, bytes: &[u8]) -> bool {
        self.spend(bytes.len() * PARSER_WORK);
        for &byte in bytes {
            if !self.recognizer.try_push_byte(byte) {
                return false;
            }
            self.at.bytes += 1;
            let Some(place) = self.search.document.step(self.at.place, byte) else { return false };
            self.at.place = place;
        }
        self.at.scanner.push(self.bans, bytes).is_ok()
    }

    /// The lexer's state after `bytes`, if they can come next. The cursor stays where it is.
    pub(super) fn probe(&mut self, bytes: &[u8]) -> Option<StateID> {
        let here = self.mark();
        let state = self.push_all(bytes).then(|| self.recognizer.lexer_state());
        self.go_back(&here);
        state
    }

    pub(super) fn is_at_end(&mut self) -> bool {
        let is_whole = match self.at.place {
            // The lexer starts afresh as soon as a number can take no more digits.
            Place { depth: 0, mode: Mode::Number(_), .. } => {
                self.ends_lexeme(self.recognizer.lexer_state())
                    || !b"0123456789.+-".iter().any(|&byte| self.recognizer.byte_allowed(byte))
            }
            place => place.is_end(),
        };
        is_whole && self.at.place.mode.can_end() && self.at.scanner.check_end(self.bans).is_ok()
    }

    /// Steps the lexer alone, which is far cheaper than the parser and can start from any state.
    pub(super) fn lex(&mut self, state: StateID, byte: u8) -> Option<StateID> {
        self.spend(1);
        let next = self.recognizer.lexer_mut().transition_start_state(state, Some(byte), &None);
        (!next.is_dead()).then_some(next)
    }

    pub(super) fn ends_lexeme(&mut self, state: StateID) -> bool {
        !self.recognizer.lexer_mut().try_lexeme_end(state).is_error()
    }

    pub(super) fn mark(&self) -> Mark {
        self.at.clone()
    }

    pub(super) fn go_back(&mut self, mark: &Mark) {
        self.recognizer.pop_bytes(self.at.bytes - mark.bytes);
        self.at.clone_from(mark);
    }

    pub(super) fn spend(&mut self, work: usize) {
        self.work_left = self.work_left.saturating_sub(work);
    }
}
