//! How byte-pair encoding builds a token.

use serde::Serialize;

use crate::{Token, Tokenizer};

/// Two neighbouring tokens that became one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Merge {
    /// The first of the two.
    pub left: Token,
    /// The second.
    pub right: Token,
    /// What they became.
    pub joined: Token,
}

impl Tokenizer {
    /// The merges that build a token from single characters, in the order in which they are made. A single
    /// character has none, nor has a token that is only ever looked up whole.
    pub fn merges(&self, id: u32) -> Vec<Merge> {
        let named = |merge: pellucid_text::Merge| Merge {
            left: self.token(merge.left),
            right: self.token(merge.right),
            joined: self.token(merge.joined),
        };
        self.text().merges(id).into_iter().map(named).collect()
    }
}
