//! Decides how far to draft, from what passes have been seen to cost. Times are in seconds.
//!
//! A guess is made if it is expected to save more than it costs. Expectations can be wrong, so the time that
//! drafting really saves and spends is kept in a balance, and drafting stops while that is used up.

use crate::runtime::scheduler::MAX_ROWS_WITH_DRAFTS;

/// Drafting may lose this share of the model's time, to find out whether it pays.
const ALLOWANCE: f64 = 0.02;
/// How far the balance may fall below zero, and rise above it, in passes.
const OVERDRAFT: f64 = 4.0;
const MOST_SAVED: f64 = 16.0;
/// After this many passes, one is left without drafts, to time it again.
const STALE_AFTER: u64 = 48;
/// About how many tokens of a prompt cost as much as one that is decoded.
const PREFILL_GAIN: f64 = 4.0;

/// A mean that forgets.
#[derive(Clone, Copy, Debug, Default)]
struct Mean(Option<f64>);

impl Mean {
    /// It falls faster than it rises, since noise only ever adds time.
    fn add(&mut self, sample: f64) {
        let mean = self.0.get_or_insert(sample);
        *mean += (sample - *mean) * if sample < *mean { 0.3 } else { 0.15 };
    }
}

/// What things cost in the coming pass.
#[derive(Clone, Copy, Debug)]
pub(super) struct Prices {
    /// What one right guess saves.
    pub token: f64,
    /// What one more row adds to the pass.
    pub row: f64,
    /// A pass of the draft model.
    pub step: f64,
    /// How many tokens the draft model can afford to read, for each sequence, before it guesses.
    pub catch_up: usize,
}

#[derive(Debug, Default)]
pub(super) struct Pace {
    /// The draft model's size over the model's, which stands in until a step has been timed.
    size_ratio: f64,
    /// By the number of sequences: a pass without drafts, and when one was last timed.
    plain: [(Mean, u64); MAX_ROWS_WITH_DRAFTS / 2 + 1],
    passes: u64,
    row: Mean,
    step: Mean,
    balance: f64,
    /// Recent right guesses in a pass, for each sequence, and the time that drafting added, in plain passes.
    gained: f64,
    added: f64,
    /// What a token of the last pass would have cost without drafts, and how many sequences it had.
    last: (f64, usize),
}

impl Pace {
    pub fn new(size_ratio: f64) -> Self {
        Self { size_ratio, ..Self::default() }
    }

    /// For a pass that decodes so many sequences, unless it is to go without drafts.
    pub fn prices(&mut self, sequences: usize) -> Option<Prices> {
        let &(Mean(plain), timed_at) = self.plain.get(sequences)?;
        let plain = plain.filter(|_| self.passes - timed_at < STALE_AFTER)?;
        self.balance = self.balance.min(MOST_SAVED * plain);
        let (funds, step) =
            (self.balance + OVERDRAFT * plain, self.step.0.unwrap_or(self.size_ratio * plain));
        // The faster that drafting has made a token, the less is saved by one more.
        let speedup = ((1.0 + self.gained) / (1.0 + self.added)).max(1.0);
        (funds > 0.0).then(|| Prices {
            token: plain / sequences as f64 / speedup,
            row: self.row.0.unwrap_or(plain / MAX_ROWS_WITH_DRAFTS as f64),
            step,
            catch_up: (funds / 2.0 / step * PREFILL_GAIN) as usize / sequences,
        })
    }

    /// Notes a pass of the draft model over one token of each sequence.
    pub fn note_step(&mut self, seconds: f64) {
        self.step.add(seconds);
    }

    /// Notes a pass that read a prompt.
    pub fn note_prefill(&mut self, seconds: f64) {
        self.balance += ALLOWANCE * seconds;
    }

    /// Notes a pass that decoded, with `drafted` further rows. Of those, `guessed` took the draft model `drafting`.
    pub fn note_decode(
        &mut self,
        sequences: usize,
        [drafted, guessed]: [usize; 2],
        drafting: f64,
        seconds: f64,
    ) {
        self.passes += 1;
        self.balance += ALLOWANCE * seconds - drafting;
        let Some((plain, timed_at)) = self.plain.get_mut(sequences) else { return };
        if drafted == 0 {
            plain.add(seconds);
            *timed_at = self.passes;
        }
        let Some(plain) = plain.0 else { return };
        let row = (seconds - plain) / drafted.max(1) as f64;
        if drafted > 0 {
            self.row.add(row.max(0.0));
        }
        self.balance -= row * guessed as f64;
        self.added += ((drafting + row * guessed as f64) / plain - self.added) * RECENT;
        self.gained *= 1.0 - RECENT;
        self.last = (plain / sequences as f64, sequences);
    }

    /// Notes that so many guesses in the last pass were right.
    pub fn note_accepted(&mut self, tokens: usize) {
        let (token, sequences) = self.last;
        self.balance += tokens as f64 * token;
        self.gained += RECENT * tokens as f64 / sequences.max(1) as f64;
    }
}

/// The weight of the last pass among the recent ones.
const RECENT: f64 = 0.1;

/// How often a sequence's guesses are right, learned as it goes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Odds {
    /// Of a guess that is not made yet.
    pub next: f64,
    /// Of one that is, by the draft model's own probability for it.
    by_confidence: [f64; 4],
}

impl Default for Odds {
    fn default() -> Self {
        Self { next: 0.7, by_confidence: [0.35, 0.55, 0.8, 0.95] }
    }
}

impl Odds {
    pub fn of(&self, confidence: f64) -> f64 {
        self.by_confidence[Self::class(confidence)]
    }

    pub fn learn(&mut self, confidence: f64, was_right: bool) {
        for odds in [&mut self.next, &mut self.by_confidence[Self::class(confidence)]] {
            *odds += (f64::from(u8::from(was_right)) - *odds) * 0.12;
        }
    }

    /// For a pass without a guess. A reply can turn easier, so old misses slowly count for less.
    pub fn forget(&mut self) {
        self.next += (Self::default().next - self.next) * 0.003;
    }

    fn class(confidence: f64) -> usize {
        [0.25, 0.5, 0.85].partition_point(|&bound| bound <= confidence)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The speed of a drafter that makes one guess whenever it may, where a pass takes 1 and a row 0.1.
    fn speed(step: f64, is_right: impl Fn(usize) -> bool) -> f64 {
        let (mut pace, mut tokens, mut time) = (Pace::new(0.1), 0, 0.0);
        for pass in 0..300 {
            let guesses = usize::from(pace.prices(1).is_some());
            let (drafting, seconds) = (step * guesses as f64, 1.0 + 0.1 * guesses as f64);
            let accepted = guesses * usize::from(is_right(pass));
            pace.note_decode(1, [guesses; 2], drafting, seconds);
            pace.note_accepted(accepted);
            (tokens, time) = (tokens + 1 + accepted, time + drafting + seconds);
        }
        tokens as f64 / time
    }

    #[test]
    fn a_drafter_that_is_never_right_or_too_slow_costs_under_five_percent() {
        for speed in [speed(0.1, |_| false), speed(1.0, |_| false), speed(2.0, |_| true)] {
            assert!((0.95..1.0).contains(&speed), "{speed}");
        }
    }

    #[test]
    fn one_that_pays_is_not_held_back() {
        // 1.75 tokens in 1.2 passes.
        assert!(speed(0.1, |pass| pass % 4 != 1) > 1.43);
    }
}
