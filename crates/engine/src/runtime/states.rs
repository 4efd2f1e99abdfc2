//! The states of a model with recurrent layers: one for each running sequence, and snapshots to start from.
//!
//! Pages can be reused down to any token, but a state exists only where it was kept. So a sequence starts from
//! the last snapshot within its cached pages, and computes the rest again, with the same bits. Snapshots are
//! taken where later requests are likely to part from this one. They borrow their memory from the pages' budget.

use std::collections::BTreeSet;

use pellucid_model::{MOST_UNCOMMITTED, StateId, StateSpan};

use super::Variant;
use super::pages::Pages;

/// A long last message is likely to be a document and a question, which starts within this many tokens of the end.
const QUESTION_TOKENS: usize = 256;
const FEWEST_SNAPSHOTS: usize = 8;
const MOST_SNAPSHOTS: usize = 128;

/// What the model must do to its states, in this order, before the next pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StateOp {
    Copy { from: StateId, to: StateId },
    Release(StateId),
}

/// A running sequence's state. It can go on from any position from `committed` to the end of its table.
#[derive(Debug)]
pub(super) struct State {
    id: StateId,
    variant: Variant,
    pub committed: usize,
    /// The positions ahead at which a snapshot is to be taken.
    marks: BTreeSet<usize>,
}

impl State {
    /// Asks for a snapshot that serves `position`, in a prompt that is computed up to `done` and ends at `end`.
    pub fn mark(&mut self, position: usize, done: usize, end: usize) {
        // A snapshot serves the positions just before it too, and those just after it are cheap.
        let position = if position + MOST_UNCOMMITTED >= end { end } else { position };
        let mut near =
            self.marks.range(position.saturating_sub(MOST_UNCOMMITTED)..=position + MOST_UNCOMMITTED);
        if position > done && near.next().is_none() {
            self.marks.insert(position);
        }
    }

    pub fn clear_marks(&mut self) {
        self.marks.clear();
    }

    /// Where the next pass must stop at the latest.
    pub fn next_mark(&self) -> Option<usize> {
        self.marks.first().copied()
    }

    /// For a pass up to `end`, in a sequence that needs `required` positions and may go back by `rewind`.
    pub fn span(&self, end: usize, required: usize, rewind: usize) -> StateSpan {
        let lowest = end.saturating_sub(MOST_UNCOMMITTED).max(self.committed);
        let wanted = match self.next_mark() {
            Some(mark) if mark == end => lowest,
            _ if end < required => required.saturating_sub(MOST_UNCOMMITTED).min(end),
            _ => required.saturating_sub(rewind),
        };
        StateSpan { id: self.id, commit: wanted.max(lowest) }
    }
}

#[derive(Debug)]
struct Snapshot {
    id: StateId,
    variant: Variant,
    tokens: Vec<u32>,
    committed: usize,
    /// It is where a sequence ended, so one that continues it may take it over.
    is_end: bool,
    was_used: bool,
}

impl Snapshot {
    fn shared(&self, variant: Variant, tokens: &[u32]) -> usize {
        Variant::shared((self.variant, &self.tokens), (variant, tokens))
    }
}

#[derive(Debug, Default)]
pub(super) struct States {
    /// The pages' worth of memory that one takes.
    pub pages_each: usize,
    limit: usize,
    /// The tokens that close a message.
    turn_ends: Vec<u32>,
    /// The least recently used first.
    snapshots: Vec<Snapshot>,
    ids: BTreeSet<StateId>,
    ops: Vec<StateOp>,
    pub evictions: u64,
}

impl States {
    /// Snapshots take at most half of the budget, and about half as much as idle pages may.
    pub fn new(pages_each: usize, budget: usize, idle_pages: usize, turn_ends: Vec<u32>) -> Self {
        let within = |pages: usize| pages / 2 / pages_each.max(1);
        let limit = within(idle_pages).clamp(FEWEST_SNAPSHOTS, MOST_SNAPSHOTS).min(within(budget).max(1));
        Self { pages_each, limit, turn_ends, ..Self::default() }
    }

    /// Whether the model keeps any.
    pub fn are_kept(&self) -> bool {
        self.pages_each > 0
    }

    pub fn snapshots(&self) -> usize {
        self.snapshots.len()
    }

    pub fn take_ops(&mut self) -> impl Iterator<Item = StateOp> {
        self.ops.drain(..)
    }

    /// How many of `tokens`, which the pages hold, need not be computed again.
    pub fn resumable(&self, variant: Variant, tokens: &[u32]) -> usize {
        if self.are_kept() {
            self.best(variant, tokens).map_or(0, |(_, position)| position)
        } else {
            tokens.len()
        }
    }

    /// A state after `done`, which is [resumable](Self::resumable), if there is room for one. It is to compute
    /// `prompt`, which parts from what is cached at `parting`.
    pub fn start(
        &mut self,
        pages: &mut Pages,
        variant: Variant,
        done: usize,
        parting: usize,
        prompt: &[u32],
    ) -> Option<State> {
        let (id, committed) = match self.best(variant, &prompt[..done]) {
            None => (self.allocate(pages)?, 0),
            Some((index, _)) => {
                let source = self.snapshots.remove(index);
                let (from, committed) = (source.id, source.committed);
                let continues = source.is_end && source.tokens.len() == done;
                let copy = if continues { None } else { self.allocate(pages) };
                if let Some(to) = copy {
                    self.ops.push(StateOp::Copy { from, to });
                    self.snapshots.push(Snapshot { was_used: true, ..source });
                }
                (copy.unwrap_or(from), committed)
            }
        };
        let (mut state, end) = (State { id, variant, committed, marks: BTreeSet::new() }, prompt.len());
        if end >= done + MOST_UNCOMMITTED {
            let mut closed = (0..end).rev().filter(|&position| self.turn_ends.contains(&prompt[position]));
            let last_message = closed.nth(1).map_or(0, |position| position + 1);
            state.mark(end, done, end);
            state.mark(last_message, done, end);
            state.mark(parting, done + MOST_UNCOMMITTED, end);
            state.mark(end.saturating_sub(QUESTION_TOKENS), done.max(last_message) + QUESTION_TOKENS, end);
        }
        Some(state)
    }

    /// Notes that a pass has brought `state` to the end of `tokens`, and takes a snapshot if one is due.
    pub fn record(&mut self, pages: &mut Pages, state: &mut State, committed: usize, tokens: &[u32]) {
        state.committed = committed;
        if state.marks.remove(&tokens.len()) && !self.has(state.variant, tokens, committed) {
            self.make_way(pages);
            if let Some(id) = self.allocate(pages) {
                self.ops.push(StateOp::Copy { from: state.id, to: id });
                self.snapshots.push(Snapshot {
                    id,
                    variant: state.variant,
                    tokens: tokens.to_vec(),
                    committed,
                    is_end: false,
                    was_used: false,
                });
            }
        }
    }

    /// Keeps the state of a sequence that stops after `tokens`, as a snapshot.
    pub fn keep(&mut self, pages: &mut Pages, State { id, variant, committed, .. }: State, tokens: &[u32]) {
        if tokens.len() < committed.max(1) || self.has(variant, tokens, committed) {
            return self.release(pages, id);
        }
        self.make_way(pages);
        self.snapshots.push(Snapshot {
            id,
            variant,
            tokens: tokens.to_vec(),
            committed,
            is_end: true,
            was_used: false,
        });
    }

    pub fn discard(&mut self, pages: &mut Pages, state: State) {
        self.release(pages, state.id);
    }

    /// Drops a snapshot, if there is one. Most are never used, so a stream of those does not push out one that is.
    pub fn evict(&mut self, pages: &mut Pages) -> bool {
        if self.snapshots.is_empty() {
            return false;
        }
        let unused: Vec<_> =
            (0..self.snapshots.len()).filter(|&index| !self.snapshots[index].was_used).collect();
        let evicted =
            self.snapshots.remove(if 2 * unused.len() > self.snapshots.len() { unused[0] } else { 0 });
        self.release(pages, evicted.id);
        self.evictions += 1;
        true
    }

    /// The snapshot that gets furthest into `tokens`, and how far.
    fn best(&self, variant: Variant, tokens: &[u32]) -> Option<(usize, usize)> {
        let reach = |snapshot: &Snapshot| snapshot.shared(variant, tokens);
        let all = self.snapshots.iter().map(reach).enumerate();
        all.filter(|&(index, reach)| reach >= self.snapshots[index].committed.max(1))
            .max_by_key(|&(_, reach)| reach)
    }

    fn has(&self, variant: Variant, tokens: &[u32], committed: usize) -> bool {
        self.snapshots.iter().any(|snapshot| {
            snapshot.committed <= committed && snapshot.shared(variant, tokens) == tokens.len()
        })
    }

    fn make_way(&mut self, pages: &mut Pages) {
        if self.snapshots.len() >= self.limit {
            self.evict(pages);
        }
    }

    fn allocate(&mut self, pages: &mut Pages) -> Option<StateId> {
        while !pages.lend(self.pages_each) {
            self.evict(pages).then_some(())?;
        }
        (0..).find(|&id| self.ids.insert(id))
    }

    fn release(&mut self, pages: &mut Pages, id: StateId) {
        pages.take_back(self.pages_each);
        self.ids.remove(&id);
        self.ops.push(StateOp::Release(id));
    }
}
