//! Text to token ids, and back to bytes.
//!
//! Encoding takes three steps: find the added tokens, cut what lies between them into words, and
//! merge each word's characters. The `tokenizers` library does the second. The others are ours,
//! because a prompt must allow control tokens in some places only, and the merges are shown to users.

mod added;
mod alphabet;
mod bpe;
mod build;
mod excess;
mod gguf;
mod gguf_gaps;
mod json;
mod pieces;
mod pre_tokenizers;
mod vocabulary;
mod words;

use std::borrow::Cow;
use std::ops::Range;

use pellucid_checkpoint::Checkpoint;
use serde_json::Value;

use self::added::{AddedToken, AddedTokens};
use self::alphabet::{Alphabet, SPACE_MARK};
use self::bpe::Bpe;
use self::build::Roles;
use self::pieces::Pieces;
use self::vocabulary::{Kind, Vocabulary};
use self::words::Words;
use crate::{Error, Result, dialect};

/// A model's vocabulary and its rules for cutting text into tokens.
pub struct Tokenizer {
    vocabulary: Vocabulary,
    /// Without one, the longest token is taken again and again.
    merger: Option<Merger>,
    added: AddedTokens,
    roles: Roles,
    digest: [u8; 32],
    warning: Option<String>,
}

struct Merger {
    words: Words,
    bpe: Bpe,
    alphabet: Alphabet,
}

/// How [`Tokenizer::encode_with`] treats its text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Encode {
    /// Read `<|im_end|>` and its like as control tokens, not as text.
    pub specials: bool,
    /// Start with BOS, if the model wants one and the text does not start with it already.
    pub bos: bool,
}

/// One step of BPE: two neighbouring tokens became one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Merge {
    /// The first of the two.
    pub left: u32,
    /// The second of the two.
    pub right: u32,
    /// What they became.
    pub joined: u32,
}

impl Tokenizer {
    /// Reads the tokenizer in a GGUF file's metadata, or a folder's `tokenizer.json`.
    pub fn load(checkpoint: &Checkpoint) -> Result<Self> {
        if let Some(metadata) = checkpoint.gguf() {
            return gguf::read(metadata);
        }
        let Some(json) = checkpoint.text("tokenizer.json")? else {
            let problem = "there is no tokenizer.json\n  transformers' `save_pretrained` writes one";
            return Err(Error::Tokenizer(problem.into()));
        };
        let mut config = serde_json::Map::new();
        for file in ["special_tokens_map.json", "tokenizer_config.json"] {
            if let Some(Value::Object(fields)) = checkpoint.json(file)? {
                config.extend(fields);
            }
        }
        // GPT-2's tokenizer files name no token, and leave that to the model's configuration.
        if !config.contains_key("eos_token") {
            let model = checkpoint.json("config.json")?.unwrap_or_default();
            config.extend(["bos_token_id", "eos_token_id"].map(|key| (key.into(), model[key].clone())));
        }
        Self::from_json(&json, &config.into())
    }

    /// Reads the text of a `tokenizer.json`. `config` is its `tokenizer_config.json`, or null.
    pub fn from_json(json: &str, config: &Value) -> Result<Self> {
        json::read(json, config)
    }

    /// A tokenizer with no merges, which always takes the longest token that fits.
    ///
    /// `specials` get the ids after `tokens`, and the first of them is EOS.
    pub fn from_tokens(tokens: impl IntoIterator<Item = impl AsRef<[u8]>>, specials: &[&str]) -> Self {
        let mut vocabulary = Vocabulary::default();
        tokens.into_iter().for_each(|token| vocabulary.push(token.as_ref(), Kind::Text));
        let mut added = Vec::new();
        for &special in specials {
            let id = vocabulary.len() as u32;
            added.push(AddedToken { id, content: special.into(), special: true, ..AddedToken::default() });
            vocabulary.push(special.as_bytes(), Kind::Special);
        }
        let roles = Roles { eos: added.first().map(|token| token.id), ..Roles::default() };
        build::assemble(vocabulary, None, added, roles, Default::default())
            .expect("the searcher holds gigabytes of special tokens")
    }

    /// [`Self::from_tokens`], with the 256 bytes as the tokens.
    pub fn bytes_only(specials: &[&str]) -> Self {
        Self::from_tokens((0..=255).map(|byte| [byte]), specials)
    }

    /// Encodes a raw prompt: special tokens are parsed, and BOS is added if the model wants one.
    pub fn encode(&self, text: &str) -> Vec<u32> {
        self.encode_with(text, Encode { specials: true, bos: true })
    }

    /// Encodes `text` as `options` say.
    pub fn encode_with(&self, text: &str, options: Encode) -> Vec<u32> {
        self.encode_guarded(text, options.bos, |_| options.specials)
    }

    /// Encodes `text`, parsing a special token only where `may_be_special` allows one.
    pub(crate) fn encode_guarded(
        &self,
        text: &str,
        bos: bool,
        may_be_special: impl Fn(&Range<usize>) -> bool,
    ) -> Vec<u32> {
        let mut ids = Vec::new();
        let mut done = 0;
        for (range, token) in self.added.find(text, may_be_special) {
            // This token may be whitespace that the last one swallowed.
            if range.start < done {
                continue;
            }
            let before = &text[done..range.start];
            self.encode_stretch(if token.lstrip { before.trim_end() } else { before }, done == 0, &mut ids);
            ids.push(token.id);
            done = if token.rstrip { text.len() - text[range.end..].trim_start().len() } else { range.end };
        }
        self.encode_stretch(&text[done..], done == 0, &mut ids);
        if let Some(id) = self.roles.bos.filter(|id| bos && self.roles.adds_bos && ids.first() != Some(id)) {
            ids.insert(0, id);
        }
        ids
    }

    fn encode_stretch(&self, text: &str, first: bool, ids: &mut Vec<u32>) {
        match self.merger.is_some() && text.len() > Pieces::USUAL.length {
            true => Pieces::USUAL.encode(self, text, first, ids),
            false => self.encode_piece(text, first, ids),
        }
    }

    fn encode_piece(&self, text: &str, first: bool, ids: &mut Vec<u32>) {
        match &self.merger {
            _ if text.is_empty() => {}
            Some(merger) => merger.words.split(text, first, |word| merger.bpe.encode(word, ids)),
            None => self.vocabulary.encode_greedily(text.as_bytes(), ids),
        }
    }

    /// Encodes the middle of a text: the tokens' bytes join to exactly `bytes`, with no BOS, special
    /// token, added space or normalization. Only a byte that the vocabulary lacks is left out.
    pub fn encode_exact(&self, bytes: &[u8]) -> Vec<u32> {
        let mut ids = Vec::new();
        for chunk in bytes.utf8_chunks() {
            let usual = match &self.merger {
                Some(merger) if merger.alphabet == Alphabet::SentencePiece => {
                    let mut ids = Vec::new();
                    merger.bpe.encode(&merger.alphabet.spell(chunk.valid().as_bytes()), &mut ids);
                    ids
                }
                _ => self.encode_with(chunk.valid(), Encode::default()),
            };
            if self.decode_bytes(&usual) == chunk.valid().as_bytes() {
                ids.extend(usual);
            } else {
                self.vocabulary.encode_greedily(chunk.valid().as_bytes(), &mut ids);
            }
            self.vocabulary.encode_greedily(chunk.invalid(), &mut ids);
        }
        ids
    }

    /// The first character of `text` that the vocabulary has no way to write. As in transformers,
    /// encoding leaves such a character out, or makes it the unknown token.
    pub fn unwritable(&self, text: &str) -> Option<char> {
        let lacks = |byte: &u8| self.vocabulary.longest_prefix(&[*byte]).is_none();
        let mut seen = std::collections::HashSet::new();
        text.chars().filter(|&character| seen.insert(character)).find(|character| {
            let bytes = character.to_string().into_bytes();
            bytes.iter().any(lacks) && self.decode_bytes(&self.encode_exact(&bytes)) != bytes
        })
    }

    /// The special tokens that are spelled in `text`, with where each is.
    pub(crate) fn find_specials<'a>(
        &'a self,
        text: &'a str,
        may_be_special: impl Fn(&Range<usize>) -> bool + 'a,
    ) -> impl Iterator<Item = (Range<usize>, u32)> + 'a {
        let found = self.added.find(text, may_be_special);
        found.filter(|(_, token)| token.special).map(|(range, token)| (range, token.id))
    }

    /// The text of every special token.
    pub(crate) fn special_spellings(&self) -> impl Iterator<Item = &str> {
        self.added.tokens.iter().filter(|token| token.special).map(|token| token.content.as_str())
    }

    /// The tokens that a template knows by name, such as `bos_token`.
    pub(crate) fn named_tokens(&self) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
        let main = [("bos_token", self.roles.bos), ("eos_token", self.roles.eos)];
        let main = main.into_iter().filter_map(|(name, id)| Some((name, id?)));
        let others = self.roles.named.iter().map(|(name, id)| (name.as_str(), *id));
        main.chain(others).map(|(name, id)| (name, self.token_text(id)))
    }

    /// One more than the highest id. A model's logits may have padding rows past it.
    pub fn vocab_size(&self) -> usize {
        self.vocabulary.len()
    }

    /// The bytes that a token stands for: a special token's spelling, and none for an unused id.
    pub fn token_bytes(&self, id: u32) -> &[u8] {
        self.vocabulary.bytes(id)
    }

    /// What a token adds to a reply. A special token adds nothing, unless it is a tag such as `<think>`.
    pub fn reply_bytes(&self, id: u32) -> &[u8] {
        let bytes = self.token_bytes(id);
        if self.is_special(id) && !dialect::is_shown_tag(bytes) { &[] } else { bytes }
    }

    /// A token's bytes as text, with U+FFFD for a part of a character.
    pub fn token_text(&self, id: u32) -> Cow<'_, str> {
        String::from_utf8_lossy(self.token_bytes(id))
    }

    /// The tokens' bytes, joined. Nothing is trimmed, so decoding in parts gives the same bytes.
    pub fn decode_bytes(&self, ids: &[u32]) -> Vec<u8> {
        ids.iter().flat_map(|&id| self.token_bytes(id)).copied().collect()
    }

    /// [`Self::decode_bytes`] as text, with U+FFFD for what is not UTF-8.
    pub fn decode(&self, ids: &[u32]) -> String {
        String::from_utf8_lossy(&self.decode_bytes(ids)).into_owned()
    }

    /// Whether `id` is a control token, or stands for no text.
    pub fn is_special(&self, id: u32) -> bool {
        self.vocabulary.kind(id) == Kind::Special
    }

    /// The one token, special or not, whose text is `text`.
    pub fn token_id(&self, text: &str) -> Option<u32> {
        let added = self.added.tokens.iter().find(|token| token.content == text).map(|token| token.id);
        added.or_else(|| {
            self.vocabulary
                .longest_prefix(text.as_bytes())
                .filter(|&id| self.token_bytes(id).len() == text.len())
        })
    }

    /// The control token that is spelled `text`.
    pub fn control_id(&self, text: &str) -> Option<u32> {
        self.token_id(text).filter(|&id| self.is_special(id))
    }

    /// The token that begins a text, whether or not encoding adds it.
    pub fn bos(&self) -> Option<u32> {
        self.roles.bos
    }

    /// EOS and every token that ends a turn, in ascending order. `generation_config.json` may name more.
    pub fn end_ids(&self) -> &[u32] {
        &self.roles.ends
    }

    /// Whether encoding puts a space before a text, as SentencePiece does. A model with such a
    /// tokenizer starts its reply to a chat with one too.
    pub fn adds_space_prefix(&self) -> bool {
        let Some(merger) = &self.merger else { return false };
        let mut spaced = false;
        merger.words.split("a", true, |word| spaced |= word.starts_with([SPACE_MARK, 'Ġ']));
        spaced
    }

    /// A liberty that had to be taken with the tokenizer's file, if one was.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    /// A SHA-256 of everything that decides ids and bytes, the same on every platform.
    pub fn digest(&self) -> [u8; 32] {
        self.digest
    }

    /// The merges that build a token from single characters, in the order in which encoding makes
    /// them. There are none for a single character, or for a token that is only ever taken whole.
    pub fn merges(&self, id: u32) -> Vec<Merge> {
        let (mut ids, mut merges) = (Vec::new(), Vec::new());
        if let Some(Merger { bpe, alphabet, .. }) = &self.merger {
            bpe.merge(&alphabet.spell(self.token_bytes(id)), &mut ids, |merge| merges.push(merge));
        }
        if ids == [id] { merges } else { Vec::new() }
    }
}

impl std::fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tokenizer").field("vocab_size", &self.vocab_size()).finish_non_exhaustive()
    }
}
