//! A number for each of a few tokens, in time that depends on those tokens alone.

/// A map from token ids to positive numbers, which is empty between uses.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    /// By id; 0 for a token that is absent.
    values: Vec<usize>,
    present: Vec<u32>,
}

impl Tally {
    /// Makes room for the ids below `size`. Others are ignored, since they have no logit.
    pub fn cover(&mut self, size: usize) {
        self.values.resize(size, 0);
    }

    /// Changes a token's number, which starts at 0, to a positive one.
    pub fn update(&mut self, id: u32, change: impl FnOnce(usize) -> usize) {
        if let Some(value) = self.values.get_mut(id as usize) {
            if *value == 0 {
                self.present.push(id);
            }
            *value = change(*value);
        }
    }

    /// Visits each token once, and empties the tally.
    pub fn drain(&mut self, mut visit: impl FnMut(u32, usize)) {
        for id in self.present.drain(..) {
            visit(id, std::mem::take(&mut self.values[id as usize]));
        }
    }
}
