//! JSON closes in time: a token is taken only if a known ending still fits in the budget after it.

use std::sync::Arc;

use pellucid_text::Reading;

use super::Guard;
use super::constrained::Constrained;
use super::notation::Written;
use crate::ban::Bans;
use crate::compiler::Kind;
use crate::ending::{Cursor, shortest_document};
use crate::json::{Mode, Place};
use crate::vocabulary::Vocabulary;
use crate::{Constraint, Error};

/// How many tokens may fail to lead to an ending at one point before the ending's own token is taken.
const MOST_DEAD_TOKENS: usize = 32;

/// Where a JSON value stands between two tokens.
#[derive(Clone)]
pub(super) struct JsonPoint {
    pub place: Place,
    /// A valid ending that is clear of the bans. It is missing only at the start, if they leave no value.
    pub ending: Option<Arc<[u8]>>,
    /// Under a notation.
    pub written: Option<Written>,
    steering: Steering,
    /// Tokens that the grammar allows here, but that break our own rules or lead to no ending.
    pub dead_tokens: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Steering {
    Off,
    OneToken,
    ToTheEnd,
}

impl JsonPoint {
    pub fn is_over(&self) -> bool {
        self.place.is_end() || (self.steering == Steering::ToTheEnd && self.ending.as_deref() == Some(&[]))
    }

    /// Whether this is inside a string that is a value.
    pub fn is_in_string(&self) -> bool {
        matches!(self.place.mode, Mode::String(_))
    }

    pub fn is_impossible(&self) -> bool {
        self.ending.is_none()
    }

    /// Has the next token come from the ending, unless that has been tried.
    pub fn steer_one_token(&mut self) -> bool {
        let can_steer = self.steering == Steering::Off && self.ending.is_some();
        if can_steer {
            self.steering = Steering::OneToken;
        }
        can_steer
    }
}

/// What the search found after a token.
pub(super) enum Lookahead {
    Fits { place: Place, ending: Arc<[u8]>, written: Option<Written> },
    TooLong,
    NoEnding,
}

impl Guard {
    /// The budget that `constraint` needs if it starts here: 0 unless it is JSON, and `None` if the bans
    /// leave no valid value, in which case the reply will be a dead end.
    pub fn tokens_needed(&self, constraint: &Constraint) -> Result<Option<usize>, Error> {
        if !constraint.is_json() {
            return Ok(Some(0));
        }
        let ending = self.first_ending(constraint)?;
        Ok(ending
            .and_then(|ending| constraint.vocabulary.split(&ending, &self.bans.usable))
            .map(|all| all.len()))
    }

    /// Steers an unfinished JSON value to its end from here on, as when the reply has fallen into a loop.
    pub fn close(&mut self) {
        let here = self.here_mut();
        if let Some(json) = here.json.as_mut().filter(|json| !json.place.is_end()) {
            json.steering = Steering::ToTheEnd;
            here.closed_early = true;
            self.floor = self.len();
        }
    }

    /// Whether a JSON value was steered shut, by the budget or by [`close`](Self::close).
    pub fn closed_early(&self) -> bool {
        self.here().closed_early
    }

    pub(super) fn start_json(&mut self, constraint: &Constraint) -> Result<(), Error> {
        let ending = self.first_ending(constraint)?;
        self.json_tokens = self.len()..usize::MAX;
        self.null_refused.clear();
        let here = self.here_mut();
        here.scanner.start_json();
        here.json = Some(JsonPoint {
            place: Place::START,
            ending,
            written: None,
            steering: Steering::Off,
            dead_tokens: Vec::new(),
        });
        Ok(())
    }

    /// The text before a value can make a ban of the short one that its budget was reserved for. If only
    /// values that do not fit are left, then the bans leave none.
    pub(super) fn rule_out_unless_it_fits(&mut self, left: usize) {
        let starts_here = self.constrained.as_ref().is_some_and(|it| it.first_token == self.len());
        let may_be_long = self.bans.covers_text() || self.written().is_some();
        if starts_here && !self.is_empty() && may_be_long {
            let fits = self.ending_tokens().is_some_and(|tokens| tokens.len() <= left);
            if let Some(json) = self.here_mut().json.as_mut().filter(|_| !fits) {
                json.ending = None;
            }
        }
    }

    /// The rest of the ending in tokens, while it is being followed.
    pub(super) fn closing_tokens(&self) -> Option<Vec<u32>> {
        self.here().json.as_ref().filter(|json| json.steering != Steering::Off)?;
        self.ending_tokens()
    }

    pub(super) fn ending_tokens(&self) -> Option<Vec<u32>> {
        let ending = self.here().json.as_ref()?.ending.as_ref()?;
        match self.written() {
            Some(written) => self.spell(&written.ending),
            None => self.constrained.as_ref()?.constraint.vocabulary.split(ending, &self.bans.usable),
        }
    }

    /// Where the value stands after a token. If the token cannot be taken, this notes what to do instead.
    pub(super) fn json_after(
        &mut self,
        token: u32,
        bytes: &[u8],
        reading: Option<Reading>,
        left: usize,
    ) -> Result<Option<JsonPoint>, Error> {
        let lookahead = match reading {
            Some(at) => self.find_written_ending(token, bytes, at, left.saturating_sub(1))?,
            None => self.find_ending_after(bytes, left.saturating_sub(1))?,
        };
        let Some(json) = &mut self.here_mut().json else { return Ok(None) };
        match lookahead {
            Lookahead::Fits { place, ending, written } => {
                let steering =
                    if json.steering == Steering::ToTheEnd { json.steering } else { Steering::Off };
                return Ok(Some(JsonPoint {
                    place,
                    ending: Some(ending),
                    written,
                    steering,
                    dead_tokens: Vec::new(),
                }));
            }
            _ if json.steering != Steering::Off => {
                return Err(Error::Failed(format!("{left} tokens are too few to finish the JSON value")));
            }
            Lookahead::TooLong => self.close(),
            Lookahead::NoEnding if json.dead_tokens.len() < MOST_DEAD_TOKENS => json.dead_tokens.push(token),
            Lookahead::NoEnding => json.steering = Steering::OneToken,
        }
        Ok(None)
    }

    pub(super) fn find_ending_after(&mut self, bytes: &[u8], budget: usize) -> Result<Lookahead, Error> {
        let offset = self.constrained_text().len();
        let needs_text = self.schema().is_some_and(|schema| schema.needs_validator);
        let written = if needs_text { [self.constrained_text(), bytes].concat() } else { Vec::new() };
        let here = &self.points[self.len()];
        let (Some(json), Some(Constrained { constraint, parser, search: Some(search), .. })) =
            (&here.json, &mut self.constrained)
        else {
            return Ok(Lookahead::NoEnding);
        };
        let (Some(known), Some(schema)) = (&json.ending, constraint.schema()) else {
            return Ok(Lookahead::NoEnding);
        };
        let fits = |ending: &[u8]| fits(ending, budget, &constraint.vocabulary, &self.bans);

        let mut null_refused = Vec::new();
        let lookahead = parser.look_ahead(|recognizer| {
            let mut cursor =
                Cursor::new(recognizer, search, schema, &self.bans, json.place, here.scanner.clone());
            for (index, &byte) in bytes.iter().enumerate() {
                if b"\"[{".contains(&byte) && cursor.allows_null() {
                    null_refused.push(offset + index);
                }
                if !cursor.push_all(&[byte]) {
                    return Lookahead::NoEnding;
                }
            }
            // Most tokens follow the known ending, or lengthen a string and leave it as it was.
            let remainder = known.strip_prefix(bytes).map(Arc::from);
            let unchanged = || Some(Arc::clone(known)).filter(|known| cursor.is_ending(&written, known));
            let reused = remainder.or_else(unchanged);
            let place = cursor.place();
            if let Some(ending) = reused.clone().filter(|ending| fits(ending) == Some(true)) {
                return Lookahead::Fits { place, ending, written: None };
            }
            let found =
                cursor.ending(&written, |ending| fits(ending) == Some(true)).map(Arc::from).or(reused);
            match found.and_then(|ending| Some((fits(&ending)?, ending))) {
                Some((true, ending)) => Lookahead::Fits { place, ending, written: None },
                Some((false, _)) => Lookahead::TooLong,
                None => Lookahead::NoEnding,
            }
        })?;
        if matches!(lookahead, Lookahead::Fits { .. }) {
            self.null_refused.extend(null_refused);
        }
        Ok(lookahead)
    }

    /// A whole document that may follow the text so far.
    fn first_ending(&self, constraint: &Constraint) -> Result<Option<Arc<[u8]>>, Error> {
        let Kind::Json { schema, shortest } = &constraint.kind else { return Ok(None) };
        let can_be_spelled =
            |ending: &Arc<[u8]>| fits(ending, usize::MAX, &constraint.vocabulary, &self.bans).is_some();
        let mut scanner = self.here().scanner.clone();
        scanner.mark_boundary();
        scanner.start_json();

        let mut after = scanner.clone();
        let is_clear = after.push(&self.bans, shortest).and_then(|()| after.check_end(&self.bans)).is_ok();
        if is_clear && can_be_spelled(shortest) {
            return Ok(Some(Arc::clone(shortest)));
        }
        let mut parser = constraint.parser.clone();
        let found = shortest_document(&mut parser, schema, &constraint.vocabulary, &self.bans, scanner)?;
        Ok(found.map(Arc::from).filter(can_be_spelled))
    }
}

/// Whether `ending` takes at most `budget` tokens, or `None` if no tokens can spell it.
fn fits(ending: &[u8], budget: usize, vocabulary: &Vocabulary, bans: &Bans) -> Option<bool> {
    if ending.len() <= budget && ending.iter().all(|&byte| vocabulary.spells(byte, &bans.usable)) {
        return Some(true);
    }
    vocabulary.split(ending, &bans.usable).map(|tokens| tokens.len() <= budget)
}
