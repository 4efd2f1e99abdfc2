//! A task in the loop, with what the scheduler knows of it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use pellucid_model::StateSpan;

use super::memory::Past;
use super::{Flow, Pass, Task, Variant};
use crate::account::Account;
use crate::{Error, Result};

/// A task that once took this long over a pass's results is not waited for again.
const STALL: Duration = Duration::from_millis(250);

pub(super) struct Slot {
    pub task: Box<dyn Task>,
    pub account: Account,
    /// Set once the task is over; it is retired after the pass.
    pub outcome: Option<Result<()>>,
    pub past: Past,
    /// Its place in the order in which sequences began to run.
    pub seniority: u64,
    /// The pass that last served it. Prompts take turns, so a short one does not wait out a long one.
    pub served: u64,
    /// After a pass that failed, it runs alone up to where that would have ended.
    pub alone_until: Option<usize>,
    pub is_slow: bool,
}

impl Slot {
    pub fn new(task: Box<dyn Task>, account: Account, served: u64) -> Self {
        let (past, is_slow) = (Past::new(Variant::of(task.intervention())), task.may_stall());
        Self { task, account, outcome: None, past, seniority: 0, served, alone_until: None, is_slow }
    }

    pub fn is_over(&self) -> bool {
        self.outcome.is_some() || self.task.is_cancelled()
    }

    pub fn missing(&self) -> usize {
        self.task.need().required() - self.past.len()
    }

    /// For a pass that computes up to `end`.
    pub fn state_span(&self, end: usize) -> StateSpan {
        self.past.state_span(end, self.task.need().required(), self.task.may_rewind())
    }

    pub fn advance(&mut self, pass: Pass<'_>) {
        let began = Instant::now();
        self.outcome = match contain(|| self.task.advance(pass)) {
            Ok(Flow::Continue) => None,
            Ok(Flow::Done) => Some(Ok(())),
            Err(error) => Some(Err(error)),
        };
        self.is_slow |= began.elapsed() > STALL;
    }
}

/// Turns a panic into an error.
pub(super) fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| Err(Error::from_panic(&*payload)))
}
