//! Computes a mask for a grammar that is parsed a character at a time.
//!
//! llguidance limits a mask by the number of Earley items, but the time that a row takes grows with the
//! square of its items. Such grammars need very many small rows, and a limit that allowed those would allow
//! minutes of large ones. So we walk the trie ourselves and count the squares.

use std::sync::atomic::{AtomicBool, Ordering};

use llguidance::earley::{BiasComputer, ParserRecognizer};
use toktrie::{Recognizer, SimpleVob, TokTrie};

const WORK_FOR_A_MASK: usize = 100_000_000;

pub(crate) struct MeteredMask<'a> {
    trie: &'a TokTrie,
    ran_out: AtomicBool,
}

impl<'a> MeteredMask<'a> {
    pub fn new(trie: &'a TokTrie) -> Self {
        Self { trie, ran_out: AtomicBool::new(false) }
    }

    /// Whether the mask was left unfinished.
    pub fn ran_out(&self) -> bool {
        self.ran_out.load(Ordering::Relaxed)
    }
}

impl BiasComputer for MeteredMask<'_> {
    fn compute_bias(&self, recognizer: &mut ParserRecognizer<'_>, start: &[u8]) -> SimpleVob {
        let mut allowed = self.trie.alloc_token_set();
        let mut meter = Meter { recognizer, work_left: WORK_FOR_A_MASK };
        self.trie.add_bias(&mut meter, &mut allowed, start);
        self.ran_out.store(meter.work_left == 0, Ordering::Relaxed);
        allowed
    }

    fn trie(&self) -> &TokTrie {
        self.trie
    }
}

struct Meter<'a, 'parser> {
    recognizer: &'a mut ParserRecognizer<'parser>,
    work_left: usize,
}

impl Recognizer for Meter<'_, '_> {
    fn try_push_byte(&mut self, byte: u8) -> bool {
        let before = self.recognizer.stats_mut().all_items;
        let is_allowed = self.work_left > 0 && self.recognizer.try_push_byte(byte);
        let items = self.recognizer.stats_mut().all_items - before;
        self.work_left = self.work_left.saturating_sub(items * items);
        is_allowed
    }

    fn pop_bytes(&mut self, count: usize) {
        self.recognizer.pop_bytes(count);
    }

    fn collapse(&mut self) {}

    fn trie_started(&mut self, label: &str) {
        self.recognizer.trie_started(label);
    }

    fn trie_finished(&mut self) {
        self.recognizer.trie_finished();
    }
}
