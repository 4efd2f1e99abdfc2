//! Cuts text into the words that merges never cross.

use serde::Deserialize;
use serde_json::Value;
use tokenizers::normalizer::Range;
use tokenizers::{
    NormalizedString, Normalizer, NormalizerWrapper, OffsetReferential, OffsetType, PreTokenizedString,
    PreTokenizer, PreTokenizerWrapper,
};

use crate::{Error, Result};

/// A normalizer and a pre-tokenizer, as `tokenizer.json` describes them.
pub(super) struct Words {
    normalizer: Option<NormalizerWrapper>,
    pre_tokenizer: Option<PreTokenizerWrapper>,
}

impl Words {
    pub fn new(normalizer: &Value, pre_tokenizer: &Value) -> Result<Self> {
        let invalid = |part: &str, error| Error::Tokenizer(format!("its {part} is not valid: {error}"));
        Ok(Self {
            normalizer: Option::deserialize(normalizer).map_err(|error| invalid("normalizer", error))?,
            pre_tokenizer: Option::deserialize(pre_tokenizer)
                .map_err(|error| invalid("pre-tokenizer", error))?,
        })
    }

    /// Visits each word of `text`, in the vocabulary's spelling. Some tokenizers put a space before
    /// the `first` stretch of a text only, and others before every one that follows a special token.
    pub fn split(&self, text: &str, first: bool, mut visit: impl FnMut(&str)) {
        // The library tells the first stretch by its offset, so a later one is cut from a longer text.
        let mut stretch = if first {
            NormalizedString::from(text)
        } else {
            let longer = NormalizedString::from(format!(" {text}"));
            longer.slice(Range::Normalized(1..)).expect("a space is one byte")
        };
        if let Some(normalizer) = &self.normalizer {
            normalizer.normalize(&mut stretch).expect("normalizers fail only when they are built");
        }
        let mut words = PreTokenizedString::from(stretch);
        if let Some(pre_tokenizer) = &self.pre_tokenizer {
            pre_tokenizer.pre_tokenize(&mut words).expect("pre-tokenizers fail only when they are built");
        }
        for (word, ..) in words.get_splits(OffsetReferential::Normalized, OffsetType::None) {
            visit(word);
        }
    }
}
