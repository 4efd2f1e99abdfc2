//! An encoder's tokenizer, of any kind that `tokenizers` reads: WordPiece, Unigram or BPE.
//!
//! The library does all but two things. A text never gives a special token, and a long one is read only about as
//! far as it will be kept.

use std::collections::HashMap;

use pellucid_checkpoint::Checkpoint;
use sha2::{Digest, Sha256};
use tokenizers::{Encoding, Model, Token};

use crate::{Error, Result};

/// A first guess at how many bytes give a token. Few texts need more.
const BYTES_PER_TOKEN: usize = 8;
/// The tokens before the end of a text's start that may differ from the whole text's.
const UNSETTLED_TOKENS: usize = 128;

/// Turns a text, or a pair of texts, into what an encoder is given.
pub struct EncoderTokenizer {
    library: tokenizers::Tokenizer,
    /// The spelling of each special token that no text may give. The unknown token is not among them.
    special: HashMap<u32, String>,
    digest: [u8; 32],
}

/// A text's or a pair's tokens, with the special ones around them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Encoded {
    /// The tokens.
    pub ids: Vec<u32>,
    /// Where the tokens of the second type start, or else their count.
    pub second: usize,
    /// Whether the end of a text was left out.
    pub is_cut: bool,
}

fn unusable(cause: impl ToString) -> Error {
    Error::Tokenizer(cause.to_string())
}

impl EncoderTokenizer {
    /// Reads a folder's `tokenizer.json`.
    pub fn load(checkpoint: &Checkpoint) -> Result<Self> {
        let missing = "there is no tokenizer.json\n  transformers' `save_pretrained` writes one";
        let json = checkpoint.text("tokenizer.json")?.ok_or_else(|| unusable(missing))?;
        let mut library: tokenizers::Tokenizer = json.parse().map_err(unusable)?;
        // A file keeps the lengths of whichever call came last before it was saved.
        library.with_padding(None).with_truncation(None).map_err(unusable)?;
        library.set_encode_special_tokens(true);

        let unknown = library.get_model().tokenize("\u{10fffd}").unwrap_or_default();
        let special = library.get_added_tokens_decoder().into_iter().filter_map(|(id, token)| {
            (token.special && unknown.iter().all(|unknown| unknown.id != id)).then_some((id, token.content))
        });
        Ok(Self { special: special.collect(), library, digest: Sha256::digest(json).into() })
    }

    /// A hash of its file.
    pub fn digest(&self) -> &[u8; 32] {
        &self.digest
    }

    /// The ids of a text alone: all of them if there are at most `most`, and otherwise at least one more.
    pub fn plain(&self, text: &str, most: usize) -> Result<Vec<u32>> {
        let wanted = most.saturating_add(UNSETTLED_TOKENS);
        let mut bytes = wanted.saturating_mul(BYTES_PER_TOKEN);
        loop {
            let start = &text[..text.floor_char_boundary(bytes)];
            let encoding = self.library.encode_fast(start, false).map_err(unusable)?;
            if start.len() == text.len() || encoding.len() > wanted {
                return self.without_specials(encoding.get_ids());
            }
            bytes = bytes.saturating_mul(2);
        }
    }

    /// A Unigram vocabulary lists its special tokens as pieces, so text can spell them. Those become their characters.
    fn without_specials(&self, ids: &[u32]) -> Result<Vec<u32>> {
        let mut plain = Vec::with_capacity(ids.len());
        for id in ids {
            let Some(spelling) = self.special.get(id) else {
                plain.push(*id);
                continue;
            };
            for character in spelling.chars() {
                let tokens = self.library.get_model().tokenize(&character.to_string()).map_err(unusable)?;
                plain.extend(tokens.iter().map(|token| token.id));
            }
        }
        Ok(plain)
    }

    /// How many special tokens stand before a text, and how many around it or around a pair.
    pub fn special_counts(&self, is_pair: bool) -> Result<(usize, usize)> {
        let ids = self.wrap(&[u32::MAX], is_pair.then_some(&[]))?.ids;
        Ok((ids.iter().take_while(|&&id| id != u32::MAX).count(), ids.len().saturating_sub(1)))
    }

    /// Encodes a text or a pair in at most `most` tokens. Ends are cut off, the longer text's first, as transformers does.
    pub fn encode(&self, first: &str, second: Option<&str>, most: usize) -> Result<Encoded> {
        let room = most.saturating_sub(self.special_counts(second.is_some())?.1);
        let first = self.plain(first, room)?;
        let second = second.map(|text| self.plain(text, room)).transpose()?;
        let lengths = [first.len(), second.as_ref().map_or(0, Vec::len)];
        let kept = share(room, lengths);
        let encoded = self.wrap(&first[..kept[0]], second.as_ref().map(|ids| &ids[..kept[1]]))?;
        Ok(Encoded { is_cut: kept != lengths, ..encoded })
    }

    fn wrap(&self, first: &[u32], second: Option<&[u32]>) -> Result<Encoded> {
        let encoding = |ids: &[u32], token_type| {
            Encoding::from_tokens(
                ids.iter().map(|&id| Token::new(id, String::new(), (0, 0))).collect(),
                token_type,
            )
        };
        let whole = self.library.post_process(encoding(first, 0), second.map(|ids| encoding(ids, 1)), true);
        let whole = whole.map_err(unusable)?;
        let second = whole.get_type_ids().iter().take_while(|&&token_type| token_type == 0).count();
        Ok(Encoded { ids: whole.get_ids().to_vec(), second, is_cut: false })
    }
}

/// How many tokens each of two texts keeps. The shorter may have half of the room, and the longer has the rest.
fn share(room: usize, [first, second]: [usize; 2]) -> [usize; 2] {
    if first + second <= room {
        return [first, second];
    }
    let shorter = first.min(second).min(room / 2);
    if first > second { [room - shorter, shorter] } else { [shorter, room - shorter] }
}
