//! Banned strings, as one trie over their case-folded bytes.

use aho_corasick::Anchored;
use aho_corasick::automaton::{Automaton, StateID};
use aho_corasick::nfa::contiguous::NFA;
use pellucid_problem::Problem;
use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use super::{BanSpec, Progress};
use crate::Error;
use crate::limits::{BAN_BYTES, BAN_LIST_BYTES, BAN_STRINGS};

pub(super) struct Strings {
    trie: NFA,
    pub start: u32,
    case_sensitive: bool,
}

impl Strings {
    pub fn new(spec: &BanSpec) -> Result<Self, Error> {
        check(&spec.strings).map_err(|message| Error::ban("ban", message))?;
        let spell = |char| if spec.case_sensitive { char } else { fold(char) };
        let patterns = spec.strings.iter().map(|string| string.chars().map(spell).collect::<String>());
        let refuse =
            |error: &dyn std::error::Error| Error::ban("ban", format!("the bans cannot be used: {error}"));
        let trie = NFA::builder().prefilter(false).build(patterns).map_err(|error| refuse(&error))?;
        let start = trie.start_state(Anchored::Yes).map_err(|error| refuse(&error))?.as_u32();
        Ok(Self { trie, start, case_sensitive: spec.case_sensitive })
    }

    pub fn bytes(&self) -> usize {
        self.trie.memory_usage()
    }

    /// The character as the trie spells it.
    pub fn spelling(&self, char: char) -> char {
        if self.case_sensitive { char } else { fold(char) }
    }

    /// Follows `bytes`, which bring the candidate to `length` bytes.
    pub fn step(&self, state: u32, bytes: &[u8], length: usize) -> Progress {
        let follow = |state, &byte| self.trie.next_state(Anchored::Yes, state, byte);
        let state = bytes.iter().fold(StateID::new_unchecked(state as usize), follow);
        // A state also lists the strings that match a suffix, and those belong to later candidates.
        let is_whole = |index| self.trie.pattern_len(self.trie.match_pattern(state, index)) == length;
        if self.trie.is_dead(state) {
            Progress::Died
        } else if self.trie.is_match(state) && (0..self.trie.match_len(state)).any(is_whole) {
            Progress::Matched
        } else {
            Progress::Alive(state.as_u32())
        }
    }
}

/// The lowest of the characters that Unicode's simple case folding makes equal to this one.
fn fold(char: char) -> char {
    if char.is_ascii() {
        return char.to_ascii_uppercase();
    }
    let mut equals = ClassUnicode::new([ClassUnicodeRange::new(char, char)]);
    equals.case_fold_simple();
    equals.ranges()[0].start()
}

/// The messages give a string's number and not its text, because a server's list is secret.
fn check(strings: &[String]) -> Result<(), Problem> {
    let (count, bytes) = (strings.len(), strings.iter().map(String::len).sum::<usize>());
    let refuse = |text: String, remedy| Err(Problem::new(text).remedy(remedy));
    if count > BAN_STRINGS || bytes > BAN_LIST_BYTES {
        let found = format!("{count} strings of {bytes} bytes in all are banned");
        let limits = format!("{BAN_STRINGS} strings and {BAN_LIST_BYTES} bytes");
        return refuse(format!("{found}, but the limits are {limits}"), "shorten the list");
    }
    match (1..).zip(strings.iter().map(String::len)).find(|(_, bytes)| !(1..=BAN_BYTES).contains(bytes)) {
        Some((number, 0)) => refuse(
            format!("banned string number {number} is empty, and every reply contains that"),
            "remove it",
        ),
        Some((number, bytes)) => refuse(
            format!("banned string number {number} has {bytes} bytes, but the limit is {BAN_BYTES}"),
            "ban a part of it",
        ),
        None => Ok(()),
    }
}
