//! Decides which tokens the next pass computes. It sees token ids, counts and pages, never a tensor.

use std::collections::VecDeque;

use pellucid_model::{Span, StateSpan};

use super::memory::{Memory, Past};
use super::pages::common_prefix;
use super::{Need, Stats, Task, no_room};
use crate::{Error, Result};

/// Sequences that hold pages at one time; others wait their turn.
const MAX_RUNNING: usize = 64;
/// Rows of logits in one pass. With a large vocabulary they would otherwise outweigh the model.
const MAX_LOGIT_ROWS: usize = 2 * MAX_RUNNING;
/// The prefill chunk while any sequence is decoding, and so waiting on each pass for its next token.
const CHUNK_BESIDE_STREAMS: usize = 64;
/// Drafts fill a pass up to this many rows. Beyond it a row costs nearly as much as it could save.
const MAX_ROWS_WITH_DRAFTS: usize = 16;
/// A newcomer waits for another sequence that is about to compute this many of its tokens.
const WORTH_WAITING_FOR: usize = 16;

pub(crate) struct Slot {
    pub task: Box<dyn Task>,
    /// Set once the task is over; it is retired after the pass.
    pub outcome: Option<Result<()>>,
    past: Past,
    /// The pass that last served it. Prompts take turns, so a short one does not wait out a long one.
    served: u64,
    /// After a pass that failed, it runs alone up to where that would have ended.
    alone_until: Option<usize>,
}

impl Slot {
    fn missing(&self) -> usize {
        self.task.need().required() - self.past.len()
    }

    fn next_mark(&self) -> Option<usize> {
        self.past.state.as_ref()?.next_mark()
    }

    fn state_span(&self, share: &Share) -> StateSpan {
        let (end, required) = (share.start + share.count, self.task.need().required());
        self.past
            .state
            .as_ref()
            .map(|state| state.span(end, required, self.task.may_rewind()))
            .unwrap_or_default()
    }
}

/// One running sequence's part in a pass.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    pub slot: usize,
    pub start: usize,
    pub count: usize,
    pub logit_rows: usize,
}

impl Share {
    fn new(slot: usize, need: &Need<'_>, start: usize, count: usize) -> Self {
        let logit_rows = (start + count).saturating_sub(need.logits_from).min(count);
        Self { slot, start, count, logit_rows }
    }
}

pub(super) struct Scheduler {
    pub memory: Memory,
    /// Oldest first, so the last is the first to be preempted.
    pub running: Vec<Slot>,
    waiting: VecDeque<Slot>,
    /// The counters that only ever grow.
    totals: Stats,
    prefill_chunk: usize,
}

impl Scheduler {
    pub fn new(memory: Memory, prefill_chunk: usize) -> Self {
        let (running, waiting) = Default::default();
        Self { memory, running, waiting, totals: Stats::default(), prefill_chunk }
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty() && self.waiting.is_empty()
    }

    pub fn report(&self, stats: &mut Stats) {
        *stats = Stats {
            queued: stats.queued,
            waiting: self.waiting.len(),
            running: self.running.len(),
            kv_pages_total: stats.kv_pages_total,
            ..self.totals
        };
        self.memory.report(stats);
    }

    pub fn add(&mut self, task: Box<dyn Task>) {
        self.waiting.push_back(Slot {
            task,
            outcome: None,
            past: Past::default(),
            alone_until: None,
            served: self.totals.passes,
        });
    }

    /// Removes the tasks that are over or cancelled, and takes their pages back.
    pub fn retire(&mut self) -> Vec<Slot> {
        let is_over = |slot: &Slot| slot.outcome.is_some() || slot.task.is_cancelled();
        let mut over: Vec<Slot> = self.running.extract_if(.., |slot| is_over(slot)).collect();
        over.iter_mut().for_each(|slot| self.memory.release(&mut slot.past));
        if self.waiting.iter().any(is_over) {
            let (gone, left): (VecDeque<_>, _) = self.waiting.drain(..).partition(is_over);
            over.extend(gone);
            self.waiting = left;
        }
        over
    }

    /// The next pass. Every share has the pages that it will write.
    pub fn plan(&mut self) -> Vec<Share> {
        self.make_room();
        self.admit();
        self.memory.pages.trim();
        let mut shares = self.plan_decoding();
        self.plan_prefill(&mut shares);
        self.add_drafts(&mut shares);
        self.totals.passes += u64::from(!shares.is_empty());
        shares
    }

    pub fn span(&self, share: &Share) -> Span<'_> {
        let slot = &self.running[share.slot];
        let need = slot.task.need();
        Span {
            tokens: &need.tokens[share.start..][..share.count],
            start: share.start,
            pages: slot.past.pages(),
            state: slot.state_span(share),
            logit_rows: share.logit_rows,
            taps: need.taps,
        }
    }

    /// Notes that a share's keys and values are now in its pages.
    pub fn record(&mut self, share: &Share) {
        let slot = &mut self.running[share.slot];
        let (need, end, commit) =
            (slot.task.need(), share.start + share.count, slot.state_span(share).commit);
        self.memory.record(&mut slot.past, &need.tokens[share.start..end], commit);
        slot.alone_until = slot.alone_until.filter(|&until| end < until.min(need.required()));
        slot.served = self.totals.passes;
        self.totals.computed_tokens += share.count as u64;
    }

    /// Alone, the sequences of a failed pass give the same bits, and the one at fault shows itself.
    pub fn fail(&mut self, plan: &[Share], error: Error) {
        for share in plan {
            let slot = &mut self.running[share.slot];
            self.memory.lose_state(&mut slot.past);
            slot.alone_until = Some(share.start + share.count);
        }
        if let [only] = plan {
            self.running[only.slot].outcome = Some(Err(error));
        }
    }

    /// Follows each sequence's tokens with its pages, preempting the youngest while memory is short.
    fn make_room(&mut self) {
        let mut index = 0;
        while let Some(slot) = self.running.get_mut(index) {
            if self.memory.follow(&mut slot.past, &slot.task.need()) {
                index += 1;
            } else if let Some(mut youngest) = self.running.pop() {
                self.memory.release(&mut youngest.past);
                self.waiting.push_front(youngest);
                self.totals.preemptions += 1;
            }
        }
    }

    fn admit(&mut self) {
        let mut index = 0;
        while self.running.len() < MAX_RUNNING
            && index < MAX_RUNNING
            && let Some(slot) = self.waiting.get_mut(index)
        {
            let need = slot.task.need();
            let (cached, pages) = self.memory.peek(&need);
            if wait_for_prefix(&mut self.running, need.reusable(), cached) {
                index += 1;
                continue;
            }
            // A spare page keeps a newcomer from being preempted by the very next token.
            let spare = usize::from(!self.running.is_empty());
            if pages + spare > self.memory.room() || !self.memory.follow(&mut slot.past, &need) {
                if !slot.past.pages().is_empty() {
                    self.memory.release(&mut slot.past);
                }
                if self.running.is_empty() {
                    slot.outcome = Some(Err(no_room(need.required(), self.memory.longest())));
                }
                return;
            }
            self.running.extend(self.waiting.remove(index));
        }
    }

    /// The running sequences that may join the next pass.
    fn ready(&self) -> impl Iterator<Item = (usize, &Slot)> {
        let alone = self.running.iter().position(|slot| slot.alone_until.is_some());
        self.running.iter().enumerate().filter(move |&(index, _)| alone.is_none_or(|alone| alone == index))
    }

    fn plan_decoding(&self) -> Vec<Share> {
        let decoding = self.ready().filter(|(_, slot)| slot.missing() == 1);
        decoding.map(|(index, slot)| Share::new(index, &slot.task.need(), slot.past.len(), 1)).collect()
    }

    fn plan_prefill(&self, shares: &mut Vec<Share>) {
        let mut tokens = self.prefill_chunk;
        if !shares.is_empty() {
            tokens = tokens.min(CHUNK_BESIDE_STREAMS);
        }
        let mut rows = MAX_LOGIT_ROWS - shares.len();
        let mut prompts: Vec<_> = self.ready().filter(|(_, slot)| slot.missing() > 1).collect();
        prompts.sort_by_key(|(_, slot)| slot.served);
        for (index, slot) in prompts {
            let (need, start) = (slot.task.need(), slot.past.len());
            let count = slot.missing().min(tokens).min(need.logits_from.saturating_sub(start) + rows);
            let count = slot.next_mark().map_or(count, |mark| count.min(mark - start));
            if count > 0 {
                let share = Share::new(index, &need, start, count);
                tokens -= count;
                rows -= share.logit_rows;
                shares.push(share);
            }
        }
    }

    fn add_drafts(&mut self, shares: &mut [Share]) {
        let spare = MAX_ROWS_WITH_DRAFTS.saturating_sub(shares.iter().map(|share| share.count).sum());
        let each = spare / shares.len().max(1);
        for share in shares {
            let slot = &mut self.running[share.slot];
            let need = slot.task.need();
            let (end, extra) = (share.start + share.count, need.drafted.min(each));
            if end == need.required()
                && slot.next_mark().is_none()
                && self.memory.reserve(&mut slot.past, end + extra)
            {
                *share = Share::new(share.slot, &need, share.start, share.count + extra);
                self.totals.drafted_tokens += extra as u64;
            }
        }
    }
}

/// Whether a running sequence is about to compute enough of `tokens` past `cached`. If so, it is asked to keep its
/// state where the two part.
fn wait_for_prefix(running: &mut [Slot], tokens: &[u32], cached: usize) -> bool {
    running.iter_mut().filter(|slot| slot.missing() > 1).any(|slot| {
        let (need, done) = (slot.task.need(), slot.past.len());
        let shared = common_prefix(&need.tokens[..need.required()], tokens);
        let is_worthwhile = shared >= cached + WORTH_WAITING_FOR;
        match &mut slot.past.state {
            Some(state) if is_worthwhile && shared > done => state.mark(shared, done, need.required()),
            Some(_) => return false,
            None => {}
        }
        is_worthwhile
    })
}
