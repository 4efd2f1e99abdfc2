/// A set of token ids: bit `id % 32` of word `id / 32`.
#[derive(Clone, Debug)]
pub(crate) struct TokenSet(pub Vec<u32>);

impl TokenSet {
    /// The ids below `size` that `keep` accepts.
    pub fn matching(size: usize, mut keep: impl FnMut(u32) -> bool) -> Self {
        let mut set = Self::empty(size);
        (0..size as u32).filter(|&id| keep(id)).for_each(|id| set.insert(id));
        set
    }

    pub fn empty(size: usize) -> Self {
        Self(vec![0; size.div_ceil(32)])
    }

    pub fn contains(&self, id: u32) -> bool {
        has_bit(&self.0, id)
    }

    pub fn insert(&mut self, id: u32) {
        self.0[id as usize / 32] |= 1 << (id % 32);
    }

    pub fn remove(&mut self, id: u32) {
        if let Some(word) = self.0.get_mut(id as usize / 32) {
            *word &= !(1 << (id % 32));
        }
    }

    pub fn intersect(&mut self, other: &[u32]) {
        self.0.iter_mut().zip(other).for_each(|(word, other)| *word &= other);
    }

    /// Whether this set and `other` have two or more ids in common.
    pub fn shares_several_with(&self, other: &Self) -> bool {
        let mut shared = 0;
        self.0.iter().zip(&other.0).map(|(a, b)| a & b).filter(|&word| word != 0).any(|word| {
            shared += word.count_ones();
            shared > 1
        })
    }
}

pub(crate) fn has_bit(words: &[u32], id: u32) -> bool {
    words.get(id as usize / 32).is_some_and(|word| word >> (id % 32) & 1 == 1)
}
