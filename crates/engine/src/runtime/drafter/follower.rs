//! What the draft model knows of one running sequence.

use super::pace::Odds;
use crate::runtime::memory::{Memory, Past};
use crate::runtime::{Need, Variant};

/// The first tokens are never skipped, since attention leans on them.
const KEPT_FIRST: usize = 4;
/// With less of a sequence than this in view, guessing is not worth starting.
const SHORTEST_VIEW: usize = 32;
/// Other requests wait while the draft model catches up, so it reads no more than this at once.
const LONGEST_CATCH_UP: usize = 1024;

pub(super) struct Follower {
    pub past: Past,
    pub odds: Odds,
    /// The tokens that the draft model sees: the sequence without those that are skipped, and then the guesses.
    view: Vec<u32>,
    skipped: usize,
    /// The length of the sequence when it was last guessed for.
    settled: usize,
    /// Each with the draft model's probability for it.
    pub guesses: Vec<(u32, f64)>,
}

impl Follower {
    pub fn new() -> Self {
        let past = Past::new(Variant::default());
        Self { past, odds: Odds::default(), view: Vec::new(), skipped: 0, settled: 0, guesses: Vec::new() }
    }

    /// Compares the last guesses with what the sequence has become, and says how many passes they saved.
    pub fn learn(&mut self, tokens: &[u32]) -> usize {
        if self.guesses.is_empty() {
            self.odds.forget();
        }
        let (written, mut right) = (tokens.get(self.settled..).unwrap_or_default(), 0);
        for ((guess, confidence), &token) in self.guesses.drain(..).zip(written) {
            self.odds.learn(confidence, guess == token);
            if guess != token {
                break;
            }
            right += 1;
        }
        right.min(written.len().saturating_sub(1))
    }

    /// Brings the view up to `tokens`. A guess need not be exact, so where that would take more than `affordable`
    /// tokens or make it over `longest`, the older ones are skipped. False if too few would be left.
    pub fn look_at(
        &mut self,
        tokens: &[u32],
        memory: &Memory,
        vocab: usize,
        [affordable, longest]: [usize; 2],
    ) -> bool {
        let affordable = affordable.min(LONGEST_CATCH_UP);
        let most = affordable.min(longest / 2);
        let anew = (most >= SHORTEST_VIEW).then(|| tokens.len().saturating_sub(most));
        self.settled = tokens.len();
        for skipped in [self.skipped].into_iter().chain(anew) {
            let (first, rest) = tokens.split_at(KEPT_FIRST.min(tokens.len()));
            if skipped > 0 && skipped >= rest.len() {
                continue;
            }
            self.view.clear();
            // The draft model may lack a few of the model's rarest tokens.
            self.view.extend(
                first.iter().chain(&rest[skipped..]).map(|&id| if (id as usize) < vocab { id } else { 0 }),
            );
            let known = memory.peek(&self.past, &self.need()).0.max(self.past.shared_with(&self.view));
            if self.view.len() <= longest && self.view.len() - known <= affordable {
                self.skipped = skipped;
                return true;
            }
        }
        false
    }

    pub fn add_guess(&mut self, token: u32, confidence: f64) {
        self.view.push(token);
        self.guesses.push((token, confidence));
    }

    /// The logits after the view.
    pub fn need(&self) -> Need<'_> {
        need(&self.view)
    }

    /// The same, with the past to bring up to it.
    pub fn past_and_need(&mut self) -> (&mut Past, Need<'_>) {
        (&mut self.past, need(&self.view))
    }
}

fn need(tokens: &[u32]) -> Need<'_> {
    Need { tokens, drafted: 0, fresh_from: tokens.len() - 1, logits_from: tokens.len() - 1, taps: None }
}
