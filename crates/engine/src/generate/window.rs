//! The tokens that the model sees.

use crate::{ContextOverflow, Settings};

/// The prompt and the reply, less what `drop_oldest` has dropped, and then any drafted tokens.
///
/// What is dropped depends only on the length, so a rewind brings back exactly the window of that time.
pub(super) struct Window {
    pub tokens: Vec<u32>,
    /// How many of `tokens` are not a draft.
    pub settled: usize,
    context: usize,
    /// How many of the first tokens stay, if the window slides.
    keep: Option<usize>,
}

impl Window {
    pub fn new(settings: &Settings, prompt: &[u32]) -> Self {
        let keep = settings.context_keep.filter(|_| settings.context_overflow == ContextOverflow::DropOldest);
        Self { tokens: prompt.to_vec(), settled: prompt.len(), context: settings.context, keep }
    }

    /// Shows the model `history`, and no draft.
    pub fn follow(&mut self, history: &[u32]) {
        let keep = self.keep.unwrap_or(0).min(history.len());
        self.tokens.clear();
        self.tokens.extend(&history[..keep]);
        self.tokens.extend(&history[keep + self.dropped_at(history.len())..]);
        self.settled = self.tokens.len();
    }

    /// Each time the window fills, the older half of what follows the kept tokens goes.
    pub fn dropped_at(&self, length: usize) -> usize {
        let Some(keep) = self.keep else { return 0 };
        (length + 1).saturating_sub(self.context).next_multiple_of((self.context - keep) / 2)
    }

    pub fn draft(&self) -> &[u32] {
        &self.tokens[self.settled..]
    }

    /// How many tokens can be added before the window fills.
    pub fn room(&self) -> usize {
        self.context.saturating_sub(self.settled + 1)
    }
}
