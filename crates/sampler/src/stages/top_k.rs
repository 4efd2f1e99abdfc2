use super::{Context, Rule};
use crate::{Candidates, SampleError, Settings};

/// Keeps the `k` likeliest tokens.
///
/// It is exactly `k`: a tie at the edge goes to the lowest ids.
pub struct TopK {
    k: usize,
}

impl TopK {
    pub fn new(settings: &Settings) -> Option<Self> {
        (settings.top_k > 0).then(|| Self { k: settings.top_k.try_into().unwrap_or(usize::MAX) })
    }
}

impl Rule for TopK {
    fn apply(&self, candidates: &mut Candidates, _: &mut Context) -> Result<(), SampleError> {
        candidates.keep_likeliest(self.k);
        Ok(())
    }
}
