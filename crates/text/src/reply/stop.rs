use std::ops::Range;
use std::sync::Arc;

use crate::{Error, Result};

/// Looks for a request's stop strings in a growing reply. Clones share the strings.
///
/// They are few, so each is compared in turn. An automaton would take 60 times their memory, for every prompt.
#[derive(Clone, Debug)]
pub struct StopStrings {
    stops: Arc<[Box<[u8]>]>,
    reply: Vec<u8>,
    /// After each byte: where the longest end of the reply that begins a stop string starts.
    starts: Vec<usize>,
    /// Each match that starts earlier than all that ended before it.
    found: Vec<Range<usize>>,
}

impl StopStrings {
    /// There may be no `stops`. An empty one is refused.
    pub fn new(stops: &[impl AsRef<[u8]>]) -> Result<Self> {
        if stops.iter().any(|stop| stop.as_ref().is_empty()) {
            return Err(Error::Stop(
                "an empty stop string would end every reply at once\n  remove it".into(),
            ));
        }
        let stops = stops.iter().map(|stop| stop.as_ref().into()).collect();
        Ok(Self { stops, reply: Vec::new(), starts: Vec::new(), found: Vec::new() })
    }

    /// Reads more of the reply, and returns [`Self::found`].
    pub fn push(&mut self, bytes: &[u8]) -> Option<Range<usize>> {
        for &byte in bytes {
            self.reply.push(byte);
            let (end, earliest) = (self.reply.len(), self.start());
            let open = &self.reply[earliest..];
            if let Some(len) = self.stops.iter().filter(|stop| open.ends_with(stop)).map(|it| it.len()).max()
                && self.found.last().is_none_or(|found| end - len < found.start)
            {
                self.found.push(end - len..end);
            }
            let begins =
                |&start: &usize| self.stops.iter().any(|stop| stop.starts_with(&self.reply[start..]));
            self.starts.push((earliest..end).find(begins).unwrap_or(end));
        }
        self.found()
    }

    /// Where in the reply the stop string that starts earliest is. The text ends at its start.
    pub fn found(&self) -> Option<Range<usize>> {
        self.found.last().cloned()
    }

    /// How many of the last bytes must not be shown: they are, or may become, a stop string.
    pub fn held(&self) -> usize {
        self.reply.len() - self.found().map_or_else(|| self.start(), |found| found.start)
    }

    fn start(&self) -> usize {
        self.starts.last().copied().unwrap_or(0)
    }

    /// Forgets all but the first `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.reply.truncate(len);
        self.starts.truncate(len);
        self.found.truncate(self.found.partition_point(|found| found.end <= len));
    }
}
