use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::Anchored;
use aho_corasick::automaton::{Automaton, StateID};
use aho_corasick::nfa::noncontiguous::NFA;

use crate::{Error, Result};

/// Looks for a request's stop strings in a growing reply. Clones share the compiled strings.
#[derive(Clone, Debug)]
pub struct StopStrings {
    searcher: Arc<Searcher>,
    /// The state before the first byte, and after each.
    states: Vec<StateID>,
    /// Each match that starts earlier than all that ended before it.
    found: Vec<Range<usize>>,
}

#[derive(Debug)]
struct Searcher {
    automaton: NFA,
    /// How many bytes of a stop string each state has seen.
    depths: HashMap<StateID, usize>,
}

impl StopStrings {
    /// Compiles `stops`, of which there may be none. An empty one is refused.
    pub fn new(stops: &[impl AsRef<[u8]>]) -> Result<Self> {
        if stops.iter().any(|stop| stop.as_ref().is_empty()) {
            return Err(Error::Stop(
                "an empty stop string would end every reply at once\n  remove it".into(),
            ));
        }
        let automaton = NFA::builder()
            .prefilter(false)
            .build(stops)
            .map_err(|error| Error::Stop(format!("the stop strings are too long: {error}")))?;
        let start = automaton.start_state(Anchored::No).expect("an NFA supports every search");
        let mut depths = HashMap::from([(start, 0)]);
        for stop in stops {
            let mut state = start;
            for (depth, &byte) in (1..).zip(stop.as_ref()) {
                state = automaton.next_state(Anchored::No, state, byte);
                depths.insert(state, depth);
            }
        }
        Ok(Self {
            searcher: Arc::new(Searcher { automaton, depths }),
            states: vec![start],
            found: Vec::new(),
        })
    }

    /// Reads more of the reply, and returns [`Self::found`].
    pub fn push(&mut self, bytes: &[u8]) -> Option<Range<usize>> {
        let automaton = &self.searcher.automaton;
        for &byte in bytes {
            let end = self.states.len();
            let state = automaton.next_state(Anchored::No, self.states[end - 1], byte);
            self.states.push(state);
            if automaton.is_match(state) {
                // A state lists its own string first, and then those that are suffixes of it.
                let start = end - automaton.pattern_len(automaton.match_pattern(state, 0));
                if self.found.last().is_none_or(|earliest| start < earliest.start) {
                    self.found.push(start..end);
                }
            }
        }
        self.found()
    }

    /// Where in the reply the stop string that starts earliest is. The text ends at its start.
    pub fn found(&self) -> Option<Range<usize>> {
        self.found.last().cloned()
    }

    /// How many of the last bytes must not be shown: they are, or may become, a stop string.
    pub fn held(&self) -> usize {
        let len = self.states.len() - 1;
        self.found().map_or_else(|| self.searcher.depths[&self.states[len]], |found| len - found.start)
    }

    /// Forgets all but the first `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.states.truncate(len.saturating_add(1));
        self.found.truncate(self.found.partition_point(|found| found.end <= len));
    }
}
