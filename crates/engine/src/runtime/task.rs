//! What the loop runs. A task only says which tokens it stands on and which logits it wants.
//!
//! Rewinds, drafts and dropped context are all just a change in those tokens: the scheduler keeps the keys
//! and values that still agree, and computes the rest.

use std::slice::ChunksExact;
use std::time::Instant;

use pellucid_model::{Intervention, Tapped, Taps};
use pellucid_sampler::Scratch;

use crate::Result;

/// What a task wants of the model next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Need<'a> {
    /// The whole sequence, from position 0.
    pub tokens: &'a [u32],
    /// How many of the last tokens are guesses, to be computed only if the pass has room.
    pub drafted: usize,
    /// The first position that may not come from the cache. At most `logits_from`, and before any draft.
    pub fresh_from: usize,
    /// The first position whose logits are wanted.
    pub logits_from: usize,
    pub taps: Option<&'a Taps>,
}

impl<'a> Need<'a> {
    /// How many tokens must be computed.
    pub fn required(&self) -> usize {
        self.tokens.len() - self.drafted
    }

    /// The tokens whose keys and values may be reused.
    pub fn reusable(&self) -> &'a [u32] {
        &self.tokens[..self.fresh_from]
    }
}

/// A task's share of a finished pass.
#[derive(Debug)]
pub(crate) struct Pass<'a> {
    /// The positions that were computed.
    pub positions: std::ops::Range<usize>,
    /// A row for each of the last positions, as far as they were wanted.
    pub logits: ChunksExact<'a, f32>,
    pub tapped: Vec<Tapped>,
    pub began: Instant,
    /// The sampler's buffers, which pass from task to task.
    pub scratch: &'a mut Scratch,
}

/// Whether a task wants more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Continue,
    Done,
}

/// Chooses tokens one after another, from a draft model's logits. It gives nothing where it cannot go on.
pub(crate) type Guesser = Box<dyn FnMut(&[f32], &mut Scratch) -> Option<u32>>;

pub(crate) trait Task: Send {
    fn need(&self) -> Need<'_>;

    /// Its adapter and edits, which never change.
    fn intervention(&self) -> Option<&Intervention>;

    /// Called whenever it gets a place among the running tasks, so that it need hold nothing before. It may add
    /// a draft to its need, and change nothing else.
    fn start(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether [`advance`](Self::advance) may take long, and so belongs on another thread.
    fn may_stall(&self) -> bool {
        false
    }

    /// How many positions before its end it may have to compute again. Recurrent layers keep so many open, and
    /// going back further costs a return to a snapshot.
    fn may_rewind(&self) -> usize {
        0
    }

    /// How many guesses of a draft model it would take now.
    fn draft_room(&self) -> usize {
        0
    }

    /// Guesses what it will choose next. The task itself is left as it is.
    fn guesser(&self) -> Guesser {
        Box::new(|_, _| None)
    }

    /// Replaces its draft, by at most [`draft_room`](Self::draft_room) tokens.
    fn set_draft(&mut self, _tokens: &[u32]) {}

    /// Takes the results of a pass. An error or a panic ends this task alone.
    fn advance(&mut self, pass: Pass<'_>) -> Result<Flow>;

    /// Whether nobody is waiting for the result any more.
    fn is_cancelled(&self) -> bool;

    /// Called once, after the task's pages have been given back.
    fn end(self: Box<Self>, outcome: Result<()>);
}
