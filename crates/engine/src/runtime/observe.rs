//! Passes over given tokens, for whatever looks at the model without generating.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};

use pellucid_model::{Intervention, MOST_UNCOMMITTED, Tapped, Taps};
use pellucid_sampler::Scratch;

use super::{Flow, Need, Pass, QueueTicket, Runtime, Task, stopped};
use crate::Result;
use crate::account::Account;

/// What to compute, and what to look at.
pub(crate) struct Observation {
    /// At least one token, all in the vocabulary and within the context.
    pub tokens: Vec<u32>,
    /// The first position whose logits are wanted; `tokens.len()` for none.
    pub logits_from: usize,
    pub taps: Option<Taps>,
    pub intervention: Option<Arc<Intervention>>,
}

/// What an observation came to.
pub(crate) struct Seen<T> {
    /// What was read of each wanted row of logits.
    pub rows: Vec<T>,
    pub tapped: Vec<Tapped>,
    /// The positions that did not come from the cache.
    pub computed: usize,
}

/// Enough to fill a pass, and few enough to leave room for other callers.
const MOST_AT_ONCE: usize = 16;
/// A token of an observation: in its text, in its page table, and what is read of its logits.
const TOKEN_BYTES: usize = 32;

/// The most that [`Runtime::observe_each`] holds, if each observation has so many tokens and `more` bytes besides.
pub(crate) fn observing_bytes(tokens: usize, more: usize) -> usize {
    MOST_AT_ONCE * (tokens * TOKEN_BYTES + more)
}

impl Runtime {
    /// Runs `observation` beside the requests and waits for it, or until `cancelled` is set. `read` gets each wanted
    /// position and its logits as they are made, so a long text never holds more than a pass of them.
    pub fn observe<T: Send + 'static>(
        &self,
        observation: Observation,
        cancelled: &Arc<AtomicBool>,
        read: impl FnMut(usize, &[f32], &mut Scratch) -> Result<T> + Send + 'static,
    ) -> Result<Seen<T>> {
        self.observe_for(&self.request_memory().open_empty(), observation, cancelled, read)
    }

    /// As [`observe`](Self::observe), once `account` is admitted.
    pub fn observe_for<T: Send + 'static>(
        &self,
        account: &Account,
        observation: Observation,
        cancelled: &Arc<AtomicBool>,
        read: impl FnMut(usize, &[f32], &mut Scratch) -> Result<T> + Send + 'static,
    ) -> Result<Seen<T>> {
        let answer = self.start_observing(account, observation, Some(self.enqueue()?), cancelled, read)?;
        answer.recv().map_err(|_| stopped())?
    }

    /// Runs many observations side by side, and gives `each` their results in order. They are one request to the queue
    /// and the loop, and start once `account` is admitted.
    pub fn observe_each<T: Send + 'static, F>(
        &self,
        account: &Account,
        mut observations: impl Iterator<Item = Result<(Observation, F)>>,
        cancelled: &Arc<AtomicBool>,
        mut each: impl FnMut(Seen<T>),
    ) -> Result<()>
    where
        F: FnMut(usize, &[f32], &mut Scratch) -> Result<T> + Send + 'static,
    {
        let (mut ticket, mut running) = (Some(self.enqueue()?), VecDeque::new());
        loop {
            for observation in observations.by_ref().take(MOST_AT_ONCE - running.len()) {
                let (observation, read) = observation?;
                running.push_back(self.start_observing(
                    account,
                    observation,
                    ticket.take(),
                    cancelled,
                    read,
                )?);
            }
            let Some(oldest) = running.pop_front() else { return Ok(()) };
            each(oldest.recv().map_err(|_| stopped())??);
        }
    }

    fn start_observing<T: Send + 'static>(
        &self,
        account: &Account,
        observation: Observation,
        ticket: Option<QueueTicket>,
        cancelled: &Arc<AtomicBool>,
        read: impl FnMut(usize, &[f32], &mut Scratch) -> Result<T> + Send + 'static,
    ) -> Result<Receiver<Result<Seen<T>>>> {
        if cancelled.load(Ordering::Relaxed) {
            return Err(crate::Error::failed("the request was cancelled"));
        }
        let ((sender, answer), cancelled) = (mpsc::channel(), Arc::clone(cancelled));
        let task = ObservationTask {
            observation,
            read,
            done: 0,
            seen: Seen { rows: Vec::new(), tapped: Vec::new(), computed: 0 },
            ticket,
            cancelled,
            sender,
        };
        self.submit_for(account, vec![Box::new(task)])?;
        Ok(answer)
    }
}

struct ObservationTask<T, F> {
    observation: Observation,
    read: F,
    /// Positions before this one have been seen.
    done: usize,
    seen: Seen<T>,
    ticket: Option<QueueTicket>,
    cancelled: Arc<AtomicBool>,
    sender: Sender<Result<Seen<T>>>,
}

impl<T: Send, F: FnMut(usize, &[f32], &mut Scratch) -> Result<T> + Send> Task for ObservationTask<T, F> {
    fn need(&self) -> Need<'_> {
        let Observation { tokens, logits_from, taps, .. } = &self.observation;
        let first_tap = taps.as_ref().map_or(usize::MAX, |taps| taps.positions.start);
        Need {
            tokens,
            drafted: 0,
            fresh_from: first_tap.min(*logits_from).max(self.done).min(tokens.len() - 1),
            logits_from: *logits_from,
            taps: taps.as_ref(),
        }
    }

    fn intervention(&self) -> Option<&Intervention> {
        self.observation.intervention.as_deref()
    }

    /// A session goes on from where its last observation ended, or from a little before.
    fn may_rewind(&self) -> usize {
        MOST_UNCOMMITTED / 2
    }

    fn advance(&mut self, pass: Pass<'_>) -> Result<Flow> {
        self.ticket = None;
        self.done = self.done.max(pass.positions.end);
        for row in pass.logits {
            self.seen.rows.push((self.read)(self.observation.logits_from, row, pass.scratch)?);
            self.observation.logits_from += 1;
        }
        self.seen.computed += pass.positions.len();
        self.seen.tapped.extend(pass.tapped);
        // A preempted task computes its past again, and must not report it twice.
        if let Some(taps) = &mut self.observation.taps {
            taps.positions.start = taps.positions.start.max(self.done).min(taps.positions.end);
        }
        Ok(if self.done == self.observation.tokens.len() { Flow::Done } else { Flow::Continue })
    }

    fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    fn end(self: Box<Self>, outcome: Result<()>) {
        let Self { seen, sender, ticket, .. } = *self;
        drop(ticket);
        let _ = sender.send(outcome.map(|()| seen));
    }
}
