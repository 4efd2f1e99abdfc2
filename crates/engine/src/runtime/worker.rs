//! The loop itself.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pellucid_model::{Forward, ForwardOutput};
use pellucid_sampler::Scratch;

use super::aside::{Aside, Results};
use super::drafter::Drafter;
use super::pages::Pages;
use super::scheduler::{Scheduler, Share};
use super::slot::{Slot, contain};
use super::{Pass, Stats, Task, lock};
use crate::account::Account;
use crate::{Error, Result};

/// How long the next pass waits for tasks that are advancing on other threads.
const PATIENCE: Duration = Duration::from_millis(5);
/// How often the loop looks again while all of its tasks wait for memory, for a reader or for themselves.
const POLL: Duration = Duration::from_millis(2);

type Call = Box<dyn FnOnce(&mut dyn Forward, &mut Pages) + Send>;

pub(super) enum Command {
    Run(Account, Vec<Box<dyn Task>>),
    Call(Call),
}

pub(super) struct Worker {
    model: Box<dyn Forward>,
    drafter: Option<Drafter>,
    scheduler: Scheduler,
    output: ForwardOutput,
    /// As many as have been in use at once.
    scratches: Mutex<Vec<Scratch>>,
    aside: Aside,
    stats: Arc<Mutex<Stats>>,
}

impl Worker {
    pub fn new(
        model: Box<dyn Forward>,
        drafter: Option<Drafter>,
        scheduler: Scheduler,
        stats: Arc<Mutex<Stats>>,
    ) -> Self {
        let aside = Aside::new(model.shape().vocab);
        Self {
            model,
            drafter,
            scheduler,
            output: ForwardOutput::default(),
            scratches: Mutex::default(),
            aside,
            stats,
        }
    }

    pub fn serve(mut self, inbox: &Receiver<Command>) {
        while self.receive(inbox) {
            self.scheduler.admit();
            self.with_drafter(Drafter::propose);
            let plan = self.scheduler.plan();
            self.update_cache();
            self.publish();
            match self.step(&plan) {
                Some(requests) => self.take_back(requests, PATIENCE),
                None => self.take_back(usize::from(!self.scheduler.roster.is_idle()), POLL),
            }
            self.retire();
            self.with_drafter(|drafter, running| drafter.review(running));
        }
    }

    /// No reply depends on the draft model, so one that fails is only dropped.
    fn with_drafter(&mut self, work: impl FnOnce(&mut Drafter, &mut [Slot])) {
        if let Some(drafter) = &mut self.drafter
            && catch_unwind(AssertUnwindSafe(|| work(drafter, &mut self.scheduler.roster.running))).is_err()
        {
            self.drafter = None;
        }
    }

    /// Takes what has arrived, and sleeps while there is nothing to do. False once nothing more can come.
    fn receive(&mut self, inbox: &Receiver<Command>) -> bool {
        loop {
            let command =
                if self.scheduler.roster.is_idle() { inbox.recv().ok() } else { inbox.try_recv().ok() };
            match command {
                Some(Command::Run(account, tasks)) => {
                    tasks.into_iter().for_each(|task| self.scheduler.add(task, account.clone()));
                }
                Some(Command::Call(call)) => {
                    call(&mut *self.model, &mut self.scheduler.memory.pages);
                    // One call a turn, so that a run of them cannot starve the tasks.
                    return true;
                }
                None => return !self.scheduler.roster.is_idle(),
            }
        }
    }

    /// Runs a pass, if there is one, and says how many requests it left on other threads.
    fn step(&mut self, plan: &[Share]) -> Option<usize> {
        if plan.is_empty() {
            return None;
        }
        let began = Instant::now();
        Some(match self.run(plan) {
            Ok(()) => {
                self.with_drafter(|drafter, running| drafter.note_pass(plan, running, began.elapsed()));
                self.advance(plan, began)
            }
            Err(error) => {
                self.scheduler.fail(plan, error);
                0
            }
        })
    }

    /// Waits for so many requests to come back from other threads, but not for long.
    fn take_back(&mut self, mut requests: usize, patience: Duration) {
        let now = Instant::now();
        while let Some(slots) = self.aside.take_back(if requests > 0 { now + patience } else { now }) {
            slots.into_iter().for_each(|slot| self.scheduler.roster.take_back(slot));
            requests = requests.saturating_sub(1);
        }
    }

    fn run(&mut self, plan: &[Share]) -> Result<()> {
        let batch: Vec<_> = plan.iter().map(|share| self.scheduler.span(share)).collect();
        contain(|| {
            self.model.forward(&batch, &mut self.output);
            Ok(())
        })
    }

    fn advance(&mut self, plan: &[Share], began: Instant) -> usize {
        let vocab = self.model.shape().vocab;
        let (mut logits, mut quick, mut slow) = (self.output.logits.as_slice(), BTreeMap::new(), Vec::new());
        for (span, share) in plan.iter().enumerate() {
            self.scheduler.record(share);
            let (own, others) = logits.split_at(share.logit_rows * vocab);
            logits = others;
            let tapped = self.output.tapped.extract_if(.., |(owner, _)| *owner == span);
            let (positions, tapped) =
                (share.start..share.start + share.count, tapped.map(|it| it.1).collect());
            if self.scheduler.roster.running[share.slot].is_slow && !own.is_empty() {
                slow.push((share.slot, Results { positions, logits: own.to_vec(), tapped, began }));
            } else {
                quick.insert(share.slot, (positions, own.chunks_exact(vocab), tapped));
            }
        }
        // A sequence's draw depends on no other's, so they share the model's threads.
        let slots = self.scheduler.roster.running.iter_mut().enumerate();
        let work: Vec<_> =
            slots.filter_map(|(index, slot)| Some(Mutex::new(Some((slot, quick.remove(&index)?))))).collect();
        let advance = |index: usize| {
            let Some((slot, (positions, logits, tapped))) = lock(&work[index]).take() else { return };
            let mut scratch = lock(&self.scratches).pop().unwrap_or_default();
            slot.advance(Pass { positions, logits, tapped, began, scratch: &mut scratch });
            lock(&self.scratches).push(scratch);
        };
        match self.model.cpu() {
            Some(cpu) => cpu.for_each(work.len(), &advance),
            None => (0..work.len()).for_each(advance),
        }

        slow.sort_by_key(|&(index, _)| index);
        let roster = &mut self.scheduler.roster;
        let work = slow
            .into_iter()
            .enumerate()
            .map(|(gone, (index, results))| (roster.set_aside(index - gone), results));
        self.aside.start(work.collect())
    }

    fn retire(&mut self) {
        let over = self.scheduler.roster.retire(&mut self.scheduler.memory);
        if self.scheduler.roster.is_idle() {
            self.scheduler.memory.pages.trim();
        }
        self.update_cache();
        self.publish();
        for slot in over {
            let outcome = slot.outcome.unwrap_or_else(|| Err(Error::failed("the request was cancelled")));
            // The caller may look at the budget as soon as it has the last event.
            drop(slot.account);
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
