//! Decides which tokens the next pass computes. It sees token ids, counts and pages, never a tensor.

use pellucid_model::Span;

use super::memory::Memory;
use super::roster::{MAX_RUNNING, Roster};
use super::slot::Slot;
use super::{Need, Stats, Task};
use crate::Error;
use crate::account::Account;

/// Rows of logits in one pass. With a large vocabulary they would otherwise outweigh the model.
const MAX_LOGIT_ROWS: usize = 2 * MAX_RUNNING;
/// The prefill chunk while any sequence is decoding, and so waiting on each pass for its next token.
const CHUNK_BESIDE_STREAMS: usize = 64;
/// Drafts fill a pass up to this many rows. Beyond it a row costs nearly as much as it could save.
pub(super) const MAX_ROWS_WITH_DRAFTS: usize = 16;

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
    pub roster: Roster,
    /// The counters that only ever grow.
    totals: Stats,
    prefill_chunk: usize,
}

impl Scheduler {
    pub fn new(memory: Memory, prefill_chunk: usize) -> Self {
        Self { memory, roster: Roster::default(), totals: Stats::default(), prefill_chunk }
    }

    pub fn report(&self, stats: &mut Stats) {
        *stats = Stats {
            queued: stats.queued,
            waiting: self.roster.waiting(),
            running: self.roster.places_taken(),
            preemptions: self.roster.preemptions,
            kv_pages_total: stats.kv_pages_total,
            ..self.totals
        };
        self.memory.report(stats);
    }

    pub fn add(&mut self, task: Box<dyn Task>, account: Account) {
        self.roster.add(Slot::new(task, account, self.totals.passes));
    }

    /// Settles which sequences run, and gives each the pages for its tokens.
    pub fn admit(&mut self) {
        self.roster.make_room(&mut self.memory);
        self.roster.admit(&mut self.memory);
        self.memory.pages.trim();
    }

    /// The next pass. Every share has the pages that it will write.
    pub fn plan(&mut self) -> Vec<Share> {
        let (decoding, prompts): (Vec<_>, _) =
            self.ready().into_iter().partition(|(_, slot)| slot.missing() == 1);
        let next_token =
            |(index, slot): (usize, &Slot)| Share::new(index, &slot.task.need(), slot.past.len(), 1);
        let mut shares = decoding.into_iter().map(next_token).collect();
        self.plan_prefill(prompts, &mut shares);
        self.add_drafts(&mut shares);
        self.totals.passes += u64::from(!shares.is_empty());
        shares
    }

    pub fn span(&self, share: &Share) -> Span<'_> {
        let slot = &self.roster.running[share.slot];
        let need = slot.task.need();
        Span {
            tokens: &need.tokens[share.start..][..share.count],
            start: share.start,
            pages: slot.past.pages(),
            state: slot.state_span(share.start + share.count),
            logit_rows: share.logit_rows,
            taps: need.taps,
            intervention: slot.task.intervention(),
        }
    }

    /// Notes that a share's keys and values are now in its pages.
    pub fn record(&mut self, share: &Share) {
        let slot = &mut self.roster.running[share.slot];
        let (need, end, commit) =
            (slot.task.need(), share.start + share.count, slot.state_span(share.start + share.count).commit);
        self.memory.record(&mut slot.past, &need.tokens[share.start..end], commit);
        slot.alone_until = slot.alone_until.filter(|&until| end < until.min(need.required()));
        slot.served = self.totals.passes;
        self.totals.computed_tokens += share.count as u64;
    }

    /// Alone, the sequences of a failed pass give the same bits, and the one at fault shows itself.
    pub fn fail(&mut self, plan: &[Share], error: Error) {
        for share in plan {
            let slot = &mut self.roster.running[share.slot];
            self.memory.lose_state(&mut slot.past);
            slot.alone_until = Some(share.start + share.count);
        }
        if let [only] = plan {
            self.roster.running[only.slot].outcome = Some(Err(error));
        }
    }

    /// The running sequences that may join the next pass.
    fn ready(&self) -> Vec<(usize, &Slot)> {
        let mut ready: Vec<_> =
            self.roster.running.iter().enumerate().filter(|(_, slot)| slot.account.may_run()).collect();
        if let Some(&alone) = ready.iter().find(|(_, slot)| slot.alone_until.is_some()) {
            ready = vec![alone];
        }
        ready
    }

    /// Requests take turns at the pass's room, and so do a request's prompts.
    fn plan_prefill(&self, mut prompts: Vec<(usize, &Slot)>, shares: &mut Vec<Share>) {
        let mut tokens = self.prefill_chunk;
        if !shares.is_empty() {
            tokens = tokens.min(CHUNK_BESIDE_STREAMS);
        }
        let mut rows = MAX_LOGIT_ROWS - shares.len();
        prompts.sort_by_key(|(_, slot)| (slot.account.last_prefill(), slot.served));
        for (index, slot) in prompts {
            let (need, start) = (slot.task.need(), slot.past.len());
            let count = slot.missing().min(tokens).min(need.logits_from.saturating_sub(start) + rows);
            let count = slot.past.next_mark().map_or(count, |mark| count.min(mark - start));
            if count > 0 {
                let share = Share::new(index, &need, start, count);
                tokens -= count;
                rows -= share.logit_rows;
                shares.push(share);
                slot.account.note_prefill(self.totals.passes + 1);
            }
        }
    }

    fn add_drafts(&mut self, shares: &mut [Share]) {
        let spare = MAX_ROWS_WITH_DRAFTS.saturating_sub(shares.iter().map(|share| share.count).sum());
        let each = spare / shares.len().max(1);
        for share in shares {
            let slot = &mut self.roster.running[share.slot];
            let need = slot.task.need();
            let (end, extra) = (share.start + share.count, need.drafted.min(each));
            if end == need.required()
                && slot.past.next_mark().is_none()
                && self.memory.reserve(&mut slot.past, end + extra)
            {
                *share = Share::new(share.slot, &need, share.start, share.count + extra);
                self.totals.drafted_tokens += extra as u64;
            }
        }
    }
}
