//! The loop that owns the model, on a thread of its own: plan a pass, run it, advance each task.

mod aside;
mod drafter;
mod memory;
mod observe;
mod pages;
mod roster;
mod scheduler;
mod slot;
mod states;
mod stats;
mod task;
mod variant;
mod worker;

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pellucid_model::{Forward, Inspect, PAGE_TOKENS};
use pellucid_problem::{Problem, grouped};

pub(crate) use drafter::DraftModel;
pub(crate) use observe::{Observation, observing_bytes};
pub(crate) use pages::{Pages, Table, common_prefix};
pub(crate) use roster::MAX_RUNNING;
pub(crate) use stats::QueueTicket;
pub use stats::{Stats, total_stats};
pub(crate) use task::{Flow, Guesser, Need, Pass, Task};
pub(crate) use variant::Variant;

use self::drafter::Drafter;
use self::memory::Memory;
use self::scheduler::Scheduler;
use self::worker::{Command, Worker};
use crate::account::{Account, RequestMemory};
use crate::{Error, ErrorKind, Result};

/// The sizes that the loop keeps to. None of them changes a result.
#[derive(Clone, Debug)]
pub(crate) struct Capacity {
    pub kv_pages: usize,
    pub idle_pages: usize,
    pub prefill_chunk: usize,
    pub max_queue: usize,
    pub request_memory: RequestMemory,
}

/// The way into the loop, which ends once this is dropped and its last task is over.
pub(crate) struct Runtime {
    commands: Sender<Command>,
    stats: Arc<Mutex<Stats>>,
    capacity: Capacity,
    /// The most pages that a sequence can have, with all the memory to itself.
    most_pages: usize,
    has_drafter: bool,
}

impl Runtime {
    /// `turn_ends` are the tokens that close a message, near which states are worth keeping.
    pub fn start(
        model: Box<dyn Forward>,
        draft: Option<DraftModel>,
        capacity: Capacity,
        turn_ends: &[u32],
    ) -> Result<Self> {
        let (commands, inbox) = mpsc::channel();
        let stats = Arc::new(Mutex::new(Stats { kv_pages_total: capacity.kv_pages, ..Stats::default() }));
        let memory = Memory::within(&capacity, model.shape(), turn_ends);
        let (most_pages, scheduler) = (memory.longest(), Scheduler::new(memory, capacity.prefill_chunk));
        let drafter = draft.map(|draft| Drafter::new(draft, &capacity, model.shape().vocab));
        let has_drafter = drafter.is_some();
        let worker = Worker::new(model, drafter, scheduler, Arc::clone(&stats));
        std::thread::Builder::new()
            .name("pellucid-engine".into())
            .spawn(move || worker.serve(&inbox))
            .map_err(|error| Error::failed(format!("cannot start the engine's thread: {error}")))?;
        Ok(Self { commands, stats, capacity, most_pages, has_drafter })
    }

    pub fn has_drafter(&self) -> bool {
        self.has_drafter
    }

    pub fn stats(&self) -> Stats {
        let stats = *lock(&self.stats);
        stats.with_budget(self.request_memory())
    }

    pub fn request_memory(&self) -> &RequestMemory {
        &self.capacity.request_memory
    }

    /// The most tokens that a sequence can have, with all the KV memory to itself.
    pub fn longest(&self) -> usize {
        self.most_pages.saturating_mul(PAGE_TOKENS)
    }

    /// Refuses a sequence that would not fit even with all the KV memory to itself.
    pub fn check_room(&self, tokens: usize) -> Result<()> {
        if tokens.div_ceil(PAGE_TOKENS) > self.most_pages {
            return Err(no_room(tokens, self.most_pages));
        }
        Ok(())
    }

    /// Takes a place in the queue, or refuses if it is full.
    pub fn enqueue(&self) -> Result<QueueTicket> {
        QueueTicket::take(&self.stats, self.capacity.max_queue)
    }

    /// Hands over tasks, which arrive together.
    pub fn submit(&self, tasks: Vec<Box<dyn Task>>) -> Result<()> {
        self.submit_for(&self.request_memory().open_empty(), tasks)
    }

    /// Hands over tasks that run once their account is admitted, and that take their turns with its others.
    pub fn submit_for(&self, account: &Account, tasks: Vec<Box<dyn Task>>) -> Result<()> {
        self.commands.send(Command::Run(account.clone(), tasks)).map_err(|_| stopped())
    }

    /// Reads the model's vectors, as [`Runtime::call`] runs a closure.
    pub fn inspect<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut dyn Inspect) -> T + Send + 'static,
    ) -> Result<T> {
        let answer = self.call(|model, _| model.inspect().map(read))?;
        answer.ok_or_else(|| Error::new(ErrorKind::Invalid, "only a neural model has vectors to inspect"))
    }

    /// Runs a closure on the model between two passes, and waits for it. Every request waits too, so long
    /// work belongs in several calls.
    pub fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Forward, &mut Pages) -> T + Send + 'static,
    ) -> Result<T> {
        let (sender, answer) = mpsc::channel();
        let call = Command::Call(Box::new(move |model, pages| {
            let _ = sender.send(slot::contain(|| Ok(work(model, pages))));
        }));
        self.commands.send(call).map_err(|_| stopped())?;
        answer.recv().map_err(|_| stopped())?
    }
}

fn no_room(tokens: usize, pages: usize) -> Error {
    let (tokens, room) = (grouped(tokens), grouped(pages * PAGE_TOKENS));
    let problem =
        Problem::new(format!("the request needs room for {tokens} tokens, but the KV memory holds {room}"))
            .remedy("shorten the prompt, lower `max_tokens`, or raise `kv_memory`");
    Error::new(ErrorKind::ContextLength, problem.about("max_tokens").about("kv_memory"))
}

pub(crate) fn stopped() -> Error {
    Error::failed("the engine's loop has stopped")
}

/// A panic in one request must not take a lock away from the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
