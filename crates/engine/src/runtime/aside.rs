//! Advances slow tasks on threads of their own, so that they miss passes instead of holding them up.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use pellucid_model::Tapped;
use pellucid_sampler::Scratch;

use super::Pass;
use super::slot::Slot;

/// A [`Pass`] that owns its logits.
pub(super) struct Results {
    pub positions: Range<usize>,
    pub logits: Vec<f32>,
    pub tapped: Vec<Tapped>,
    pub began: Instant,
}

type Work = Vec<(Slot, Results)>;

pub(super) struct Aside {
    vocab: usize,
    sender: Sender<(Vec<Slot>, Scratch)>,
    returns: Receiver<(Vec<Slot>, Scratch)>,
    spare: Vec<Scratch>,
}

impl Aside {
    pub fn new(vocab: usize) -> Self {
        let (sender, returns) = mpsc::channel();
        Self { vocab, sender, returns, spare: Vec::new() }
    }

    /// Starts a thread for each request, and says how many that were.
    pub fn start(&mut self, work: Work) -> usize {
        let mut by_request = BTreeMap::<u64, Work>::new();
        work.into_iter().for_each(|item| by_request.entry(item.0.account.id()).or_default().push(item));
        let requests = by_request.len();
        for work in by_request.into_values() {
            let (vocab, sender, scratch) =
                (self.vocab, self.sender.clone(), self.spare.pop().unwrap_or_default());
            let job = move || drop(sender.send(advance(work, vocab, scratch)));
            // The job is handed over afterwards, so that it is not lost if there is no thread to be had.
            let (hand_over, jobs) = mpsc::channel();
            let _ = std::thread::Builder::new()
                .name("pellucid-engine".into())
                .spawn(move || jobs.iter().for_each(run));
            if let Err(mpsc::SendError(job)) = hand_over.send(job) {
                job();
            }
        }
        requests
    }

    /// One request's slots, if some come back by `deadline`.
    pub fn take_back(&mut self, deadline: Instant) -> Option<Vec<Slot>> {
        let patience: Duration = deadline.saturating_duration_since(Instant::now());
        let (slots, scratch) = self.returns.recv_timeout(patience).ok()?;
        self.spare.push(scratch);
        Some(slots)
    }
}

fn run(job: impl FnOnce()) {
    job();
}

fn advance(work: Work, vocab: usize, mut scratch: Scratch) -> (Vec<Slot>, Scratch) {
    let advanced = work.into_iter().map(|(mut slot, Results { positions, logits, tapped, began })| {
        slot.advance(Pass {
            positions,
            logits: logits.chunks_exact(vocab),
            tapped,
            began,
            scratch: &mut scratch,
        });
        slot
    });
    (advanced.collect(), scratch)
}
