//! The loop itself.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use pellucid_model::{Forward, ForwardOutput};
use pellucid_sampler::Scratch;

use super::pages::Pages;
use super::scheduler::{Scheduler, Share};
use super::{Flow, Pass, Stats, Task, lock};
use crate::{Error, Result};

type Call = Box<dyn FnOnce(&mut dyn Forward, &mut Pages) + Send>;

pub(super) enum Command {
    Run(Vec<Box<dyn Task>>),
    Call(Call),
}

pub(super) struct Worker {
    model: Box<dyn Forward>,
    scheduler: Scheduler,
    output: ForwardOutput,
    scratch: Scratch,
    stats: Arc<Mutex<Stats>>,
}

impl Worker {
    pub fn new(model: Box<dyn Forward>, scheduler: Scheduler, stats: Arc<Mutex<Stats>>) -> Self {
        Self { model, scheduler, output: ForwardOutput::default(), scratch: Scratch::default(), stats }
    }

    pub fn serve(mut self, inbox: &Receiver<Command>) {
        while self.receive(inbox) {
            let plan = self.scheduler.plan();
            self.update_cache();
            self.publish();
            self.step(&plan);
            self.retire();
        }
    }

    /// Takes what has arrived, and sleeps while there is nothing to do. False once nothing more can come.
    fn receive(&mut self, inbox: &Receiver<Command>) -> bool {
        loop {
            let command = if self.scheduler.is_idle() { inbox.recv().ok() } else { inbox.try_recv().ok() };
            match command {
                Some(Command::Run(tasks)) => tasks.into_iter().for_each(|task| self.scheduler.add(task)),
                Some(Command::Call(call)) => {
                    call(&mut *self.model, &mut self.scheduler.memory.pages);
                    // One call a turn, so that a run of them cannot starve the tasks.
                    return true;
                }
                None => return !self.scheduler.is_idle(),
            }
        }
    }

    fn step(&mut self, plan: &[Share]) {
        if plan.is_empty() {
            return;
        }
        let began = Instant::now();
        match self.run(plan) {
            Ok(()) => self.advance(plan, began),
            Err(error) => self.scheduler.fail(plan, error),
        }
    }

    fn run(&mut self, plan: &[Share]) -> Result<()> {
        let batch: Vec<_> = plan.iter().map(|share| self.scheduler.span(share)).collect();
        contain(|| {
            self.model.forward(&batch, &mut self.output);
            Ok(())
        })
    }

    fn advance(&mut self, plan: &[Share], began: Instant) {
        let vocab = self.model.shape().vocab;
        let mut logits = self.output.logits.as_slice();
        for (span, share) in plan.iter().enumerate() {
            self.scheduler.record(share);
            let (own, others) = logits.split_at(share.logit_rows * vocab);
            logits = others;
            let tapped = self.output.tapped.extract_if(.., |(owner, _)| *owner == span);
            let pass = Pass {
                positions: share.start..share.start + share.count,
                logits: own.chunks_exact(vocab),
                tapped: tapped.map(|(_, tapped)| tapped).collect(),
                began,
                scratch: &mut self.scratch,
            };
            let slot = &mut self.scheduler.running[share.slot];
            slot.outcome = match contain(|| slot.task.advance(pass)) {
                Ok(Flow::Continue) => None,
                Ok(Flow::Done) => Some(Ok(())),
                Err(error) => Some(Err(error)),
            };
        }
    }

    fn retire(&mut self) {
        let over = self.scheduler.retire();
        if self.scheduler.is_idle() {
            self.scheduler.memory.pages.trim();
        }
        self.update_cache();
        self.publish();
        for slot in over {
            let outcome = slot.outcome.unwrap_or_else(|| Err(Error::failed("the request was cancelled")));
            // A task that panics while it ends has nobody left to tell.
            let _ = catch_unwind(AssertUnwindSafe(|| slot.task.end(outcome)));
        }
    }

    fn update_cache(&mut self) {
        self.scheduler.memory.update(self.model.cache());
    }

    fn publish(&self) {
        self.scheduler.report(&mut lock(&self.stats));
    }
}

/// Turns a panic into an error.
pub(super) fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| Err(Error::from_panic(&*payload)))
}
