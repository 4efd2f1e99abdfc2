//! Tokens that are found by their spelling, before the rest of the text is merged.
//!
//! They are looked for in the text as it was given, also where their file says `normalized`.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};

use crate::{Error, Result};

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct AddedToken {
    pub id: u32,
    pub content: String,
    /// A control token, which only a template or a raw prompt may write.
    pub special: bool,
    /// Swallows the whitespace before it.
    pub lstrip: bool,
    /// Swallows the whitespace after it.
    pub rstrip: bool,
    /// Is not found inside a word.
    pub single_word: bool,
}

pub(super) struct AddedTokens {
    pub tokens: Vec<AddedToken>,
    searcher: AhoCorasick,
}

impl AddedTokens {
    pub fn new(mut tokens: Vec<AddedToken>) -> Result<Self> {
        tokens.retain(|token| !token.content.is_empty());
        let searcher = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(tokens.iter().map(|token| &token.content))
            .map_err(|error| Error::Tokenizer(format!("it has too many added tokens: {error}")))?;
        Ok(Self { tokens, searcher })
    }

    /// Finds the added tokens in `text`, but a special one only where `may_be_special` says so.
    pub fn find<'a>(
        &'a self,
        text: &'a str,
        may_be_special: impl Fn(&Range<usize>) -> bool + 'a,
    ) -> impl Iterator<Item = (Range<usize>, &'a AddedToken)> + 'a {
        let mut from = 0;
        std::iter::from_fn(move || {
            loop {
                let found = self.searcher.find(Input::new(text).range(from..))?;
                let (range, token) = (found.range(), &self.tokens[found.pattern().as_usize()]);
                if (token.special && !may_be_special(&range)) || (token.single_word && in_word(text, &range))
                {
                    // A real token may begin inside the one that was turned down.
                    from = range.start + 1;
                    continue;
                }
                from = range.end;
                return Some((range, token));
            }
        })
    }
}

fn in_word(text: &str, range: &Range<usize>) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    text[..range.start].ends_with(is_word) || text[range.end..].starts_with(is_word)
}
