//! Looks for banned text in a reply as its bytes arrive.

use super::{Automaton, Bans, Progress};
use crate::json::{Decoded, Unescaper, hash_bytes};

/// A banned text has been found. It starts at this byte of the reply.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Found(pub usize);

/// The state of the search after some bytes. It is small, and is kept for every token to rewind to.
#[derive(Clone, Default)]
pub(crate) struct Scanner {
    /// How many bytes have come.
    offset: usize,
    /// The bytes of an unfinished character, and their number.
    partial: ([u8; 4], usize),
    written: Candidates,
    /// Inside JSON, the same search over the decoded keys and values.
    decoded: Option<(Unescaper, Candidates)>,
}

impl Scanner {
    /// After a find the scanner is spent.
    pub fn push(&mut self, bans: &Bans, bytes: &[u8]) -> Result<(), Found> {
        if !bans.covers_text() {
            self.offset += bytes.len();
            return Ok(());
        }
        bytes.iter().try_for_each(|&byte| self.push_byte(bans, byte))
    }

    /// Checks the text as if it ended here.
    pub fn check_end(&self, bans: &Bans) -> Result<(), Found> {
        if self.partial.1 == 0 {
            return self.written.check_end(bans);
        }
        let mut flushed = self.clone();
        flushed.replace_partial(bans)?;
        flushed.written.check_end(bans)
    }

    /// The offset of the first byte that may yet turn out to be part of a banned text.
    pub fn held_from(&self) -> usize {
        let escape = self.decoded.as_ref().and_then(|(unescaper, _)| unescaper.pending());
        self.candidates()
            .map(|candidate| candidate.start)
            .chain(escape)
            .fold(self.offset - self.partial.1, usize::min)
    }

    /// Marks a boundary between sections, such as the end of thinking. The two sides may be shown joined or apart, so matches go
    /// on across it and may also begin there as at the start of a text.
    pub fn mark_boundary(&mut self) {
        self.written.at_boundary = true;
    }

    pub fn start_json(&mut self) {
        self.decoded = Some(Default::default());
    }

    /// Carries on from `outer`, the state from before an inset such as a tool call, so that a banned text
    /// cannot be split around one.
    pub fn resume(&mut self, outer: &Self) {
        self.written.alive.extend(&outer.written.alive);
        self.decoded = None;
        self.mark_boundary();
    }

    /// Equal for scanners whose candidates are in the same states.
    pub fn fingerprint(&self) -> u64 {
        let partial = hash_bytes(0, &self.partial.0[..self.partial.1]);
        self.candidates().fold(partial, |hash, candidate| hash_bytes(hash, &candidate.state.to_le_bytes()))
    }

    fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        self.written.alive.iter().chain(self.decoded.iter().flat_map(|(_, decoded)| &decoded.alive))
    }

    /// Decodes as `String::from_utf8_lossy` does, which is how the reply will be shown.
    fn push_byte(&mut self, bans: &Bans, byte: u8) -> Result<(), Found> {
        let (mut bytes, held) = self.partial;
        bytes[held] = byte;
        let char = match std::str::from_utf8(&bytes[..=held]) {
            Ok(text) => text.chars().next(),
            Err(error) if error.error_len().is_none() => None,
            Err(_) if held == 0 => Some(char::REPLACEMENT_CHARACTER),
            Err(_) => return self.replace_partial(bans).and_then(|()| self.push_byte(bans, byte)),
        };
        let start = self.offset - held;
        self.offset += 1;
        self.partial = (bytes, if char.is_some() { 0 } else { held + 1 });
        char.map_or(Ok(()), |char| self.push_char(bans, char, start))
    }

    fn replace_partial(&mut self, bans: &Bans) -> Result<(), Found> {
        let start = self.offset - std::mem::take(&mut self.partial.1);
        self.push_char(bans, char::REPLACEMENT_CHARACTER, start)
    }

    fn push_char(&mut self, bans: &Bans, char: char, start: usize) -> Result<(), Found> {
        self.written.push(bans, char, start)?;
        let Some((unescaper, decoded)) = &mut self.decoded else { return Ok(()) };
        match unescaper.push(char, start) {
            Decoded::Nothing => Ok(()),
            Decoded::Char(char, start) => decoded.push(bans, char, start),
            Decoded::EndOfString => std::mem::take(decoded).check_end(bans),
        }
    }
}

/// The matches that have begun in one text and may still be completed.
#[derive(Clone, Default)]
struct Candidates {
    alive: Vec<Candidate>,
    /// The text's last character, for `\b` and `^`.
    previous: Option<char>,
    at_boundary: bool,
}

#[derive(Clone, Copy)]
struct Candidate {
    automaton: usize,
    state: u32,
    /// Where it began in the reply, and how many bytes the automaton has seen of it.
    start: usize,
    length: usize,
}

impl Candidates {
    fn push(&mut self, bans: &Bans, char: char, start: usize) -> Result<(), Found> {
        let mut earliest: Option<usize> = None;
        let mut buffer = [0; 6];
        for (index, automaton) in bans.automata.iter().enumerate() {
            let mut begin = |state| self.alive.push(Candidate { automaton: index, state, start, length: 0 });
            let bytes = match &**automaton {
                Automaton::Strings(strings) => {
                    begin(strings.start);
                    strings.spelling(char).encode_utf8(&mut buffer).as_bytes()
                }
                Automaton::Regexes(regexes) => {
                    begin(regexes.start(self.previous));
                    if self.at_boundary {
                        begin(regexes.start(None));
                    }
                    regexes.spelling.of(char, &mut buffer)
                }
            };
            self.alive.retain_mut(|candidate| {
                if candidate.automaton != index {
                    return true;
                }
                candidate.length += bytes.len();
                let progress = match &**automaton {
                    Automaton::Strings(strings) => strings.step(candidate.state, bytes, candidate.length),
                    Automaton::Regexes(regexes) => regexes.step(candidate.state, bytes),
                };
                match progress {
                    Progress::Alive(state) => candidate.state = state,
                    Progress::Matched => earliest = Some(candidate.start.min(earliest.unwrap_or(usize::MAX))),
                    Progress::Died => return false,
                }
                true
            });
        }
        self.previous = Some(char);
        self.at_boundary = false;
        earliest.map_or(Ok(()), |start| Err(Found(start)))
    }

    fn check_end(&self, bans: &Bans) -> Result<(), Found> {
        let matches = self.alive.iter().filter(|candidate| match &*bans.automata[candidate.automaton] {
            Automaton::Strings(_) => false,
            Automaton::Regexes(regexes) => regexes.matches_at_end(candidate.state),
        });
        matches.map(|candidate| candidate.start).min().map_or(Ok(()), |start| Err(Found(start)))
    }
}
