//! Makes an ending valid where the grammar allows more than the schema does, as under `uniqueItems`.
//!
//! The validator names the first value at fault. We try its other spellings, those with the fewest changes
//! first: change one byte, and take the first moves from there to the end. Every spelling comes up once, so
//! the last unused member of an `enum` is found, and the search ends when there is none.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use toktrie::Recognizer;

use super::Cursor;
use crate::json::{Mode, hash_bytes};
use crate::limits;
use crate::schema::Fault;

/// How many endings may be tried without getting past a fault, and the work for all of them.
const TRIES_FOR_A_FAULT: usize = 300;
const WORK_TO_REPAIR: usize = 4_000_000;
/// With this many plain bytes to choose from, escapes and other scripts are not tried.
const ENOUGH_BYTES: usize = 16;

/// A byte of an ending, and what else may stand there.
struct Change {
    ending: Rc<[u8]>,
    at: usize,
    /// Found when they are first needed.
    untried: Option<Vec<u8>>,
}

/// Changes by their cost, and then in the order in which they came.
#[derive(Default)]
struct Queue {
    changes: BTreeMap<(usize, usize), Change>,
    added: usize,
}

impl Queue {
    fn push(&mut self, cost: usize, change: Change) {
        self.added += 1;
        self.changes.insert((cost, self.added), change);
    }

    /// Adds a change for each byte of the value at fault, from `first` on.
    fn push_value(&mut self, cost: usize, ending: &Rc<[u8]>, first: usize, written: &[u8], fault: &Fault) {
        let Some(last) = fault.bytes.end.checked_sub(1) else { return };
        // A number can also go on.
        let is_number =
            written.get(last).or_else(|| ending.get(last - written.len())).is_some_and(u8::is_ascii_digit);
        let [start, end] = [fault.bytes.start, fault.bytes.end + usize::from(is_number)]
            .map(|at| at.saturating_sub(written.len()));
        for at in start.max(first)..end {
            self.push(cost, Change { ending: Rc::clone(ending), at, untried: None });
        }
    }
}

impl Cursor<'_, '_> {
    /// What is wrong with the document that `written` and `ending` make, if the grammar cannot vouch for it.
    pub(super) fn fault(&self, written: &[u8], ending: &[u8]) -> Option<Fault> {
        self.schema.needs_validator.then(|| self.schema.validator.fault(&[written, ending].concat()))?
    }

    /// `ending` if it is valid, or else one like it that is. The cursor stays where it is.
    pub(super) fn repair(&mut self, written: &[u8], ending: Vec<u8>) -> Option<Vec<u8>> {
        let Some(mut fault) = self.fault(written, &ending) else { return Some(ending) };
        self.work_left = WORK_TO_REPAIR;
        let mut seen = HashSet::from([hash_bytes(0, &ending)]);
        let mut queue = Queue::default();
        queue.push_value(0, &ending.into(), 0, written, &fault);

        let (mut furthest, mut passed, mut tries) = (fault.bytes.start, 0, 0);
        while tries < TRIES_FOR_A_FAULT && self.work_left > 0 {
            let ((cost, _), mut change) = queue.changes.pop_first()?;
            let (at, changed) = (change.at, self.try_change(&mut change, passed));
            if change.untried.as_ref().is_some_and(|untried| !untried.is_empty()) {
                queue.push(cost + 1, change);
            }
            let Some(changed) = changed.filter(|changed| seen.insert(hash_bytes(0, changed))) else {
                continue;
            };
            let Some(next) = self.fault(written, &changed) else { return Some(changed) };
            tries += 1;
            if next.bytes.start > furthest {
                (furthest, passed, tries) = (next.bytes.start, passed + 1, 0);
                queue.changes.clear();
            }
            if next.bytes.start == fault.bytes.start && next.errors >= fault.errors {
                queue.push_value(cost + 1, &changed.into(), at + 1, written, &next);
            } else {
                queue.push_value(0, &changed.into(), 0, written, &next);
                fault = next;
            }
        }
        None
    }

    /// The ending with the next untried byte. Each `turn` starts at another, so that items soon differ.
    fn try_change(&mut self, change: &mut Change, turn: usize) -> Option<Vec<u8>> {
        let start = self.mark();
        let kept = &change.ending[..change.at];
        self.push_all(kept);
        let untried = change.untried.get_or_insert_with(|| {
            let mut others = self.allowed_bytes();
            others.retain(|byte| Some(byte) != change.ending.get(change.at));
            let first = turn % others.len().max(1);
            others.rotate_left(first);
            others.reverse();
            others
        });
        let byte = untried.pop().filter(|&byte| self.push_all(&[byte]));
        let changed = byte.and_then(|byte| {
            Some([kept, &[byte], &self.walk(limits::ENDING_BYTES, None)?.concat()].concat())
        });
        self.go_back(&start);
        changed
    }

    fn allowed_bytes(&mut self) -> Vec<u8> {
        let in_text = matches!(self.at.place.mode, Mode::String(_) | Mode::Key(_));
        let mut bytes = self.search.alphabet.clone();
        self.spend(bytes.len());
        bytes.retain(|&byte| (in_text || byte != b' ') && self.recognizer.byte_allowed(byte));
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'"';
        if bytes.iter().filter(|byte| is_plain(byte)).count() >= ENOUGH_BYTES {
            bytes.retain(|byte| byte.is_ascii_graphic() && *byte != b'\\');
        }
        bytes
    }
}
