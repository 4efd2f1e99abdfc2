//! Keeps the engine's batch full from a stream of requests, and hands the replies back in order.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{self, Sender};

use pellucid_engine::{Engine, Event, Handle, Reply, Request, Result};
use pellucid_store::{Entry, Recorder, Run};

/// Enough choices to fill every pass, and to have the next ones ready.
const MAX_CHOICES_IN_FLIGHT: usize = 96;
/// How far the job may run ahead of its slowest row. This is what bounds its memory.
const MAX_ROWS_AHEAD: usize = 1024;

/// An engine, and the store that stands in for it where it can.
#[derive(Clone, Copy, Debug)]
pub struct Runner<'a> {
    /// Generates.
    pub engine: &'a Engine,
    /// Gets each reply the moment that it is finished, and is asked before the engine is.
    pub recorder: Option<&'a Recorder>,
}

/// A request, or why there is none, with whatever the caller wants back beside its answer.
pub(crate) struct Task<T> {
    pub tag: T,
    pub label: String,
    pub request: Result<Request>,
}

/// A reply, and where it came from.
#[derive(Clone, Debug)]
pub(crate) struct Answer {
    pub reply: Reply,
    pub run_id: Option<String>,
    /// Whether it was not generated for this task.
    pub cached: bool,
}

/// A request in the engine, and the places of all the tasks that wait for it.
struct Pending {
    waiting: Vec<(usize, Entry)>,
    choices: usize,
    _handle: Handle,
}

type Completion = (String, Result<Reply>);

struct Window<'a, T> {
    runner: Runner<'a>,
    slots: VecDeque<(T, Option<Result<Answer>>)>,
    /// The place in the job of the first slot.
    first: usize,
    pending: HashMap<String, Pending>,
    choices_in_flight: usize,
    completions: Sender<Completion>,
}

impl Runner<'_> {
    /// Gives `deliver` each task's answer, in order. A fault of one task is its answer; a fault of the input,
    /// the store or `deliver` ends the job, and cancels what is running.
    pub(crate) fn run<T>(
        self,
        tasks: impl Iterator<Item = Result<Task<T>>>,
        mut deliver: impl FnMut(T, Result<Answer>) -> Result<()>,
    ) -> Result<()> {
        let (completions, completed) = mpsc::channel();
        let (slots, pending) = Default::default();
        let mut window = Window { runner: self, slots, first: 0, pending, choices_in_flight: 0, completions };
        let mut tasks = tasks.fuse();
        loop {
            completed.try_iter().try_for_each(|completion| window.complete(completion))?;
            while let Some((tag, Some(answer))) = window.slots.pop_front_if(|(_, answer)| answer.is_some()) {
                window.first += 1;
                deliver(tag, answer)?;
            }
            if let Some(task) = window.has_room().then(|| tasks.next()).flatten() {
                let Task { tag, label, request } = task?;
                let answer = window.start(label, request)?;
                window.slots.push_back((tag, answer));
            } else if window.slots.is_empty() {
                return Ok(());
            } else {
                window.complete(completed.recv().expect("the window has a sender"))?;
            }
        }
    }
}

impl<T> Window<'_, T> {
    fn has_room(&self) -> bool {
        self.choices_in_flight < MAX_CHOICES_IN_FLIGHT && self.slots.len() < MAX_ROWS_AHEAD
    }

    /// The answer, if there is one without waiting.
    fn start(&mut self, label: String, request: Result<Request>) -> Result<Option<Result<Answer>>> {
        let (prepared, entry) =
            match request.and_then(|request| Entry::prepare_row(self.runner.engine, request, label)) {
                Ok(both) => both,
                Err(refusal) => return Ok(Some(Err(refusal))),
            };
        let (key, place) = (entry.key.clone(), self.first + self.slots.len());
        if let Some(pending) = self.pending.get_mut(&key) {
            pending.waiting.push((place, entry));
            return Ok(None);
        }
        if let Some(Run { id, reply, .. }) =
            self.runner.recorder.map_or(Ok(None), |recorder| recorder.find(&entry))?
        {
            self.note_row(&id, &entry)?;
            return Ok(Some(Ok(Answer { reply, run_id: Some(id), cached: true })));
        }
        let (completions, own_key) = (self.completions.clone(), key.clone());
        let submitted = prepared.submit(move |event| {
            let reply = match event {
                Ok(Event::Done(reply)) => Ok(*reply),
                Ok(_) => return,
                Err(error) => Err(error),
            };
            // Nobody listens once the job has ended.
            drop(completions.send((own_key.clone(), reply)));
        });
        Ok(match submitted {
            Ok(handle) => {
                let choices = prepared.settings().n;
                self.choices_in_flight += choices;
                self.pending.insert(key, Pending { waiting: vec![(place, entry)], choices, _handle: handle });
                None
            }
            Err(refusal) => Some(Err(refusal)),
        })
    }

    fn note_row(&self, run_id: &str, entry: &Entry) -> Result<()> {
        let row = self.runner.recorder.zip(entry.label.as_deref());
        row.map_or(Ok(()), |(recorder, label)| recorder.store().add_row(run_id, label))
    }

    fn complete(&mut self, (key, reply): Completion) -> Result<()> {
        let Some(Pending { waiting, choices, .. }) = self.pending.remove(&key) else { return Ok(()) };
        self.choices_in_flight -= choices;
        let run_id = match (self.runner.recorder, &reply) {
            (Some(recorder), Ok(reply)) => Some(recorder.save(&waiting[0].1, reply)?),
            _ => None,
        };
        for (index, (place, entry)) in waiting.into_iter().enumerate() {
            run_id.iter().try_for_each(|id| self.note_row(id, &entry))?;
            let answer =
                |reply| Answer { reply: entry.adapt(reply), run_id: run_id.clone(), cached: index > 0 };
            self.slots[place - self.first].1 = Some(reply.clone().map(answer));
        }
        Ok(())
    }
}
