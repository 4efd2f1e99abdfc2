//! Counters, for metrics and for finding leaks.

use std::sync::{Arc, Mutex};

use pellucid_problem::{Problem, grouped};
use serde::Serialize;

use super::lock;
use crate::account::RequestMemory;
use crate::{Error, ErrorKind, Result};

/// What the engine is doing now, and has done since it was loaded. A request's pages are already back
/// here when its last event arrives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Requests that no pass has reached yet. This is what `max_queue` bounds.
    pub queued: usize,
    /// Sequences that hold no pages: new ones and preempted ones. Each choice is a sequence.
    pub waiting: usize,
    /// Sequences that hold pages.
    pub running: usize,
    /// KV pages that sequences hold. A recurrent state counts as the pages that its memory would make.
    pub kv_pages_used: usize,
    /// KV pages that nobody holds, kept for their prefix.
    pub kv_pages_cached: usize,
    /// KV pages that the budget allows.
    pub kv_pages_total: usize,
    /// Forward passes so far.
    pub passes: u64,
    /// Positions that those passes computed.
    pub computed_tokens: u64,
    /// The part of `computed_tokens` that was speculation.
    pub drafted_tokens: u64,
    /// Times that a sequence gave up its pages, to be resumed later.
    pub preemptions: u64,
    /// States of recurrent layers that are kept for their prefix. They are part of `kv_pages_cached`.
    pub snapshots: usize,
    /// Those that were dropped to make room.
    pub evicted_snapshots: u64,
    /// Bytes that are set aside for requests, besides their keys and values.
    pub request_bytes_used: usize,
    /// Bytes that `request_memory` allows.
    pub request_bytes_total: usize,
    /// Requests that wait for room in that budget.
    pub waiting_for_memory: usize,
}

impl Stats {
    pub(super) fn with_budget(self, memory: &RequestMemory) -> Self {
        let (request_bytes_used, request_bytes_total, waiting_for_memory) = memory.report();
        Self { request_bytes_used, request_bytes_total, waiting_for_memory, ..self }
    }
}

/// The sum of the counters of engines that share one budget for requests.
pub fn total_stats(each: impl Iterator<Item = Stats>, memory: &RequestMemory) -> Stats {
    let add = |sum: Stats, next: Stats| Stats {
        queued: sum.queued + next.queued,
        waiting: sum.waiting + next.waiting,
        running: sum.running + next.running,
        kv_pages_used: sum.kv_pages_used + next.kv_pages_used,
        kv_pages_cached: sum.kv_pages_cached + next.kv_pages_cached,
        kv_pages_total: sum.kv_pages_total + next.kv_pages_total,
        passes: sum.passes + next.passes,
        computed_tokens: sum.computed_tokens + next.computed_tokens,
        drafted_tokens: sum.drafted_tokens + next.drafted_tokens,
        preemptions: sum.preemptions + next.preemptions,
        snapshots: sum.snapshots + next.snapshots,
        evicted_snapshots: sum.evicted_snapshots + next.evicted_snapshots,
        ..sum
    };
    each.fold(Stats::default(), add).with_budget(memory)
}

/// A place in the queue, given up when dropped.
#[derive(Debug)]
pub(crate) struct QueueTicket(Arc<Mutex<Stats>>);

impl QueueTicket {
    pub(super) fn take(stats: &Arc<Mutex<Stats>>, limit: usize) -> Result<Self> {
        let queued = &mut lock(stats).queued;
        if *queued >= limit {
            let problem = Problem::new(format!("the queue is full, at {}", grouped(limit)))
                .remedy("try again shortly, or raise `max_queue`");
            return Err(Error::new(ErrorKind::Busy, problem.about("max_queue")));
        }
        *queued += 1;
        Ok(Self(Arc::clone(stats)))
    }
}

impl Drop for QueueTicket {
    fn drop(&mut self) {
        lock(&self.0).queued -= 1;
    }
}
