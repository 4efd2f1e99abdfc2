//! All that the model keeps of sequences, within one budget: their pages and, if it has recurrent layers, their states.

use pellucid_model::{Cache, PAGE_TOKENS, PageId, Shape, StateSpan};

use super::pages::{Footprint, PageOp, Pages, Table, common_prefix};
use super::states::{State, StateOp, States};
use super::{Capacity, Need, Stats, Variant};

/// What one sequence holds.
#[derive(Debug)]
pub(super) struct Past {
    table: Table,
    pub state: Option<State>,
}

impl Past {
    pub fn new(variant: Variant) -> Self {
        Self { table: Table::new(variant), state: None }
    }

    pub fn variant(&self) -> Variant {
        self.table.variant()
    }

    /// How many positions are computed.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn pages(&self) -> &[PageId] {
        self.table.pages()
    }

    /// How many of the first `tokens` it holds.
    pub fn shared_with(&self, tokens: &[u32]) -> usize {
        common_prefix(self.table.tokens(), tokens)
    }

    /// Where the next pass must stop at the latest, for a snapshot.
    pub fn next_mark(&self) -> Option<usize> {
        self.state.as_ref()?.next_mark()
    }

    /// As [`State::span`].
    pub fn state_span(&self, end: usize, required: usize, rewind: usize) -> StateSpan {
        self.state.as_ref().map(|state| state.span(end, required, rewind)).unwrap_or_default()
    }
}

pub(super) struct Memory {
    pub pages: Pages,
    states: States,
}

impl Memory {
    /// `turn_ends` are the tokens that close a message, near which states are worth keeping.
    pub fn within(capacity: &Capacity, shape: &Shape, turn_ends: &[u32]) -> Self {
        let &Capacity { kv_pages, idle_pages, prefill_chunk, .. } = capacity;
        let state_pages = shape.state_bytes.div_ceil(shape.page_bytes.max(1));
        Self {
            pages: Pages::new(kv_pages, idle_pages, Footprint::new(shape, prefill_chunk)),
            states: States::new(state_pages, kv_pages, idle_pages, turn_ends.to_vec()),
        }
    }

    pub fn report(&self, stats: &mut Stats) {
        stats.kv_pages_used = self.pages.held() + self.pages.lent() - self.snapshot_pages();
        stats.kv_pages_cached = self.pages.idle() + self.snapshot_pages();
        (stats.snapshots, stats.evicted_snapshots) = (self.states.snapshots(), self.states.evictions);
    }

    /// Pages that a newcomer could have for its tokens, without taking any from a sequence.
    pub fn room(&self) -> usize {
        (self.pages.available() + self.snapshot_pages()).saturating_sub(self.states.pages_each)
    }

    /// The most pages that a newcomer could come to have.
    pub fn longest(&self) -> usize {
        self.pages.footprint().longest_within(self.room())
    }

    /// How many of a newcomer's tokens need not be computed, and how much of the room it would take.
    pub fn peek(&self, past: &Past, need: &Need<'_>) -> (usize, usize) {
        let (cached, shared_pages) = self.pages.peek(past.variant(), need.reusable());
        let pages = need.required().div_ceil(PAGE_TOKENS);
        let resumable = self.states.resumable(past.variant(), &need.reusable()[..cached]);
        (resumable, self.pages.footprint().whole_pages(pages, shared_pages.min(resumable / PAGE_TOKENS)))
    }

    /// Leaves `past` holding as much of what `need` may reuse as can be had, with room for the rest. False if
    /// that would take memory from another sequence.
    pub fn follow(&mut self, past: &mut Past, need: &Need<'_>) -> bool {
        if !self.states.are_kept() {
            self.pages.seek(&mut past.table, need.reusable());
            return self.reserve(past, need.required());
        }
        while !self.follow_with_state(past, need) {
            if !self.states.evict(&mut self.pages) {
                return false;
            }
        }
        true
    }

    fn follow_with_state(&mut self, past: &mut Past, need: &Need<'_>) -> bool {
        let tokens = need.reusable();
        let agreed = past.shared_with(tokens);
        if let Some(committed) = past.state.as_ref().map(|state| state.committed).filter(|&at| at <= agreed) {
            if agreed < past.len() {
                self.pages.seek(&mut past.table, &tokens[..agreed]);
                past.state.iter_mut().for_each(State::clear_marks);
            }
            return past.len() >= committed && self.reserve(past, need.required());
        }
        self.lose_state(past);
        let (cached, _) = self.pages.peek(past.variant(), tokens);
        let resumable = self.states.resumable(past.variant(), &tokens[..cached]);
        self.pages.seek(&mut past.table, &tokens[..resumable]);
        if past.len() == resumable && self.reserve(past, need.required()) {
            past.state = self.states.start(
                &mut self.pages,
                past.variant(),
                resumable,
                cached,
                &need.tokens[..need.required()],
            );
        }
        past.state.is_some()
    }

    /// Gives `past` room for `length` positions, or changes nothing if there is not enough.
    pub fn reserve(&mut self, past: &mut Past, length: usize) -> bool {
        self.pages.reserve(&mut past.table, length)
    }

    /// Notes that a pass has computed `tokens` at the end of `past`, and committed its state up to `commit`.
    pub fn record(&mut self, past: &mut Past, tokens: &[u32], commit: usize) {
        self.pages.record(&mut past.table, tokens);
        if let Some(state) = &mut past.state {
            self.states.record(&mut self.pages, state, commit, past.table.tokens());
        }
    }

    /// Empties `past`. What it held stays cached.
    pub fn release(&mut self, past: &mut Past) {
        if let Some(state) = past.state.take() {
            self.states.keep(&mut self.pages, state, past.table.tokens());
        }
        self.pages.release(&mut past.table);
    }

    /// Forgets a state that is of no more use, which leaves the sequence to start from a snapshot.
    pub fn lose_state(&mut self, past: &mut Past) {
        if let Some(state) = past.state.take() {
            self.states.discard(&mut self.pages, state);
        }
        if self.states.are_kept() {
            self.pages.release(&mut past.table);
        }
    }

    /// Brings the model's memory up to date.
    pub fn update(&mut self, cache: Option<&mut dyn Cache>) {
        let (page_ops, state_ops) = (self.pages.take_ops(), self.states.take_ops());
        let Some(cache) = cache else { return };
        page_ops.for_each(|op| match op {
            PageOp::Copy { from, to } => cache.copy_page(from, to),
            PageOp::Release(page) => cache.release_page(page),
            PageOp::ReleaseWindow(page) => cache.release_window(page),
        });
        state_ops.for_each(|op| match op {
            StateOp::Copy { from, to } => cache.copy_state(from, to),
            StateOp::Release(state) => cache.release_state(state),
        });
    }

    fn snapshot_pages(&self) -> usize {
        self.states.snapshots() * self.states.pages_each
    }
}
