//! Decides which sequences run and which wait. Places and KV memory are shared among requests, not sequences.

use std::collections::{BTreeMap, HashMap, VecDeque};

use super::memory::Memory;
use super::slot::{Slot, contain};
use super::{Variant, no_room};

/// Sequences that hold pages at one time; others wait their turn.
pub(crate) const MAX_RUNNING: usize = 64;
/// A newcomer waits for another sequence that is about to compute this many of its tokens.
const WORTH_WAITING_FOR: usize = 16;

#[derive(Default)]
pub(super) struct Roster {
    /// Oldest first.
    pub running: Vec<Slot>,
    /// By account, and never empty.
    waiting: BTreeMap<u64, VecDeque<Slot>>,
    /// The account of each running sequence that is on another thread just now.
    aside: Vec<u64>,
    /// Those that failed before they ran.
    failed: Vec<Slot>,
    admissions: u64,
    pub preemptions: u64,
}

impl Roster {
    pub fn is_idle(&self) -> bool {
        self.places_taken() == 0 && self.waiting.is_empty() && self.failed.is_empty()
    }

    pub fn places_taken(&self) -> usize {
        self.running.len() + self.aside.len()
    }

    pub fn waiting(&self) -> usize {
        self.waiting.values().map(VecDeque::len).sum()
    }

    pub fn add(&mut self, slot: Slot) {
        self.waiting.entry(slot.account.id()).or_default().push_back(slot);
    }

    /// Takes a running sequence out for a while. It keeps its place and its pages.
    pub fn set_aside(&mut self, index: usize) -> Slot {
        self.aside.push(self.running[index].account.id());
        self.running.remove(index)
    }

    pub fn take_back(&mut self, slot: Slot) {
        if let Some(index) = self.aside.iter().position(|&id| id == slot.account.id()) {
            self.aside.swap_remove(index);
        }
        self.running.insert(self.running.partition_point(|other| other.seniority < slot.seniority), slot);
    }

    /// Removes the tasks that are over or cancelled, and takes their pages back.
    pub fn retire(&mut self, memory: &mut Memory) -> Vec<Slot> {
        let mut over = std::mem::take(&mut self.failed);
        over.extend(self.running.extract_if(.., |slot| slot.is_over()));
        over.iter_mut().for_each(|slot| memory.release(&mut slot.past));
        // A request's tasks are cancelled together, so the first speaks for the rest.
        self.waiting.retain(|_, queue| {
            over.extend(std::iter::from_fn(|| queue.pop_front_if(|slot| slot.is_over())));
            !queue.is_empty()
        });
        over
    }

    /// Follows each sequence's tokens with its pages, preempting others while memory is short.
    pub fn make_room(&mut self, memory: &mut Memory) {
        let mut index = 0;
        while let Some(slot) = self.running.get_mut(index) {
            if memory.follow(&mut slot.past, &slot.task.need()) {
                index += 1;
            } else if let Some(victim) = self.victim(0) {
                self.preempt(victim, memory);
                index -= usize::from(victim < index);
            }
        }
    }

    /// Starts waiting sequences, each time one of the request that has the fewest running.
    pub fn admit(&mut self, memory: &mut Memory) {
        // For each account, how many of its first sequences wait for a prefix.
        let mut passed = HashMap::<u64, usize>::new();
        while passed.values().sum::<usize>() < MAX_RUNNING {
            let places = self.places();
            let next = |id: &u64| passed.get(id).copied().unwrap_or(0);
            let ready = self
                .waiting
                .iter()
                .filter(|(id, queue)| queue.get(next(id)).is_some_and(|it| it.account.may_run()));
            let fewest = ready.map(|(&id, _)| (places.get(&id).copied().unwrap_or(0), id)).min();
            let Some((own, id)) = fewest else { return };
            let (index, victim) = (next(&id), self.victim(own + 2));
            let is_full = self.places_taken() == MAX_RUNNING;
            if is_full && victim.is_none() {
                return;
            }
            let is_alone = self.places_taken() == 0;
            let Some(slot) = self.waiting.get_mut(&id).and_then(|queue| queue.get_mut(index)) else { return };
            let need = slot.task.need();
            let (cached, pages) = memory.peek(&slot.past, &need);
            if wait_for_prefix(&mut self.running, (slot.past.variant(), need.reusable()), cached) {
                *passed.entry(id).or_default() += 1;
                continue;
            }
            // A spare page keeps a newcomer from being preempted by the very next token.
            if !is_full
                && pages + usize::from(!is_alone) <= memory.room()
                && memory.follow(&mut slot.past, &need)
            {
                slot.outcome = contain(|| slot.task.start()).err().map(Err);
                self.leave_queue(id, index);
                continue;
            }
            if !slot.past.pages().is_empty() {
                memory.release(&mut slot.past);
            }
            match victim {
                Some(victim) => self.preempt(victim, memory),
                None if is_alone => {
                    slot.outcome = Some(Err(no_room(need.required(), memory.longest())));
                    return self.leave_queue(id, index);
                }
                None => return,
            }
        }
    }

    fn leave_queue(&mut self, id: u64, index: usize) {
        let Some(queue) = self.waiting.get_mut(&id) else { return };
        let Some(mut slot) = queue.remove(index) else { return };
        if queue.is_empty() {
            self.waiting.remove(&id);
        }
        self.admissions += 1;
        slot.seniority = self.admissions;
        if slot.outcome.is_some() { self.failed.push(slot) } else { self.running.push(slot) }
    }

    /// How many places each account has.
    fn places(&self) -> HashMap<u64, usize> {
        let mut places = HashMap::new();
        for id in self.running.iter().map(|slot| slot.account.id()).chain(self.aside.iter().copied()) {
            *places.entry(id).or_default() += 1;
        }
        places
    }

    /// Who gives way: a paused sequence, or else the youngest of the request with the most places, if those are
    /// at least `least`.
    fn victim(&self, least: usize) -> Option<usize> {
        let places = self.places();
        let ranks = self.running.iter().map(|slot| (!slot.account.may_run(), places[&slot.account.id()]));
        let ((is_paused, places), index) = ranks.zip(0..).max()?;
        (is_paused || places >= least).then_some(index)
    }

    fn preempt(&mut self, index: usize, memory: &mut Memory) {
        let mut slot = self.running.remove(index);
        memory.release(&mut slot.past);
        self.waiting.entry(slot.account.id()).or_default().push_front(slot);
        self.preemptions += 1;
    }
}

/// Whether a running sequence is about to compute enough of a newcomer's tokens past `cached`. If so, it is asked to keep its
/// state where the two part.
fn wait_for_prefix(running: &mut [Slot], newcomer: (Variant, &[u32]), cached: usize) -> bool {
    running.iter_mut().filter(|slot| slot.missing() > 1 && slot.account.may_run()).any(|slot| {
        let (need, done) = (slot.task.need(), slot.past.len());
        let shared = Variant::shared((slot.past.variant(), &need.tokens[..need.required()]), newcomer);
        let is_worthwhile = shared >= cached + WORTH_WAITING_FOR;
        match &mut slot.past.state {
            Some(state) if is_worthwhile && shared > done => state.mark(shared, done, need.required()),
            Some(_) => return false,
            None => {}
        }
        is_worthwhile
    })
}
