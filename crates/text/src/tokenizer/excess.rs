//! Finds that a text is far too long without encoding all of it.

use super::Tokenizer;
use crate::{Error, Result};

/// A text up to this size is quick to count exactly.
const COUNTED_EXACTLY: usize = 256 << 10;
const PIECE_BYTES: usize = 32 << 10;
/// A cut changes only the word that it falls in. It is allowed this many tokens, and the sum a factor.
const TOKENS_PER_CUT: usize = 16;
const MARGIN: usize = 2;

impl Tokenizer {
    /// Refuses a large text as soon as its start alone has far more than `most` tokens. One that passes may
    /// still be too long, but is cheap to encode or has few tokens for its size.
    pub fn refuse_far_past(&self, text: &str, most: usize) -> Result<()> {
        let enough = most.saturating_mul(MARGIN);
        if text.len() <= COUNTED_EXACTLY.max(enough) {
            return Ok(());
        }
        let (mut read, mut tokens, mut ids) = (0, 0, Vec::new());
        for found in self.added.find(text, |_| true).map(Some).chain([None]) {
            // Whitespace that an added token swallows costs nothing, however much there is.
            let end = match &found {
                Some((range, token)) if token.lstrip && read < range.start => {
                    read + text[read..range.start].trim_end().len()
                }
                Some((range, _)) => range.start,
                None => text.len(),
            };
            while read < end && tokens <= enough {
                let cut = (read + PIECE_BYTES..end).find(|&cut| text.is_char_boundary(cut));
                ids.clear();
                self.encode_stretch(&text[read..cut.unwrap_or(end)], false, &mut ids);
                tokens += ids.len().saturating_sub(cut.map_or(0, |_| TOKENS_PER_CUT));
                read = cut.unwrap_or(end);
            }
            if tokens > enough {
                return Err(Error::FarTooLong { bytes: text.len(), read, tokens, most });
            }
            if let Some((range, token)) = found.filter(|(range, _)| range.start >= read) {
                tokens += 1;
                read =
                    if token.rstrip { text.len() - text[range.end..].trim_start().len() } else { range.end };
            }
        }
        Ok(())
    }
}
