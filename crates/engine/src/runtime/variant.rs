//! Besides its tokens, what a sequence's keys, values and state depend on: its adapter and its edits.

use pellucid_model::Intervention;

use super::pages::common_prefix;

/// Tells a sequence from others with the same tokens. The default is the plain model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Variant {
    /// Earlier positions are as the plain model computes them.
    from: usize,
    digest: u128,
}

impl Default for Variant {
    fn default() -> Self {
        Self { from: usize::MAX, digest: 0 }
    }
}

impl Variant {
    pub fn of(intervention: Option<&Intervention>) -> Self {
        intervention.map_or_else(Self::default, |it| Self { from: it.first_position(), digest: it.digest() })
    }

    /// The same, for tokens that are counted from `position`.
    pub fn seen_from(self, position: usize) -> Self {
        Self { from: self.from.saturating_sub(position), ..self }
    }

    /// How many positions are computed alike in two sequences, each given with its variant.
    pub fn shared((a, a_tokens): (Self, &[u32]), (b, b_tokens): (Self, &[u32])) -> usize {
        let same_tokens = common_prefix(a_tokens, b_tokens);
        if a.digest == b.digest { same_tokens } else { same_tokens.min(a.from).min(b.from) }
    }
}
