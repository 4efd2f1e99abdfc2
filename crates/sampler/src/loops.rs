//! Noticing that the output has fallen into a cycle.

/// The longest cycle that is looked for, in tokens. It bounds the work for each token.
const MAX_PERIOD: usize = 512;
/// Saying a thing twice is common in good text.
const MIN_COPIES: usize = 3;
/// So are short runs, such as a rule of dashes or a few zeros in an array.
const MIN_TOKENS: usize = 32;

/// A stretch of output that is one run of tokens over and over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cycle {
    /// How many tokens repeat.
    pub period: usize,
    /// The output index at which the first copy starts.
    pub start: usize,
    /// The length of the output when the cycle became a loop.
    pub end: usize,
}

/// Finds the first point at which the output ends in three or more copies of a run, over at least 32 tokens.
#[derive(Clone, Debug, Default)]
pub struct LoopDetector {
    output: Vec<u32>,
    cycle: Option<Cycle>,
}

impl LoopDetector {
    /// Adds an output token, and returns [`cycle`](Self::cycle).
    pub fn push(&mut self, token: u32) -> Option<Cycle> {
        self.output.push(token);
        self.cycle = self.cycle.or_else(|| cycle_at_end(&self.output));
        self.cycle
    }

    /// Cuts the output back to `len` tokens, as if the others had never been pushed.
    pub fn truncate(&mut self, len: usize) {
        self.output.truncate(len);
        self.cycle = self.cycle.filter(|cycle| cycle.end <= len);
    }

    /// The first loop in the output, even if the output has left it since.
    pub fn cycle(&self) -> Option<Cycle> {
        self.cycle
    }
}

fn cycle_at_end(output: &[u32]) -> Option<Cycle> {
    let end = output.len();
    (1..=MAX_PERIOD.min(end / MIN_COPIES)).find_map(|period| {
        let start = end.checked_sub(MIN_TOKENS.max(period * MIN_COPIES))?;
        // From the back, where nearly every period fails at once.
        let repeats = (start + period..end).rev().all(|at| output[at] == output[at - period]);
        repeats.then_some(Cycle { period, start, end })
    })
}
