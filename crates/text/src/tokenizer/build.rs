//! What every source of a tokenizer boils down to, and the one way to build it.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::added::{AddedToken, AddedTokens};
use super::alphabet::{Alphabet, fallback_byte};
use super::bpe::{Bpe, Ranking};
use super::vocabulary::{Kind, Vocabulary};
use super::words::Words;
use super::{Merger, Tokenizer};
use crate::{Error, Result};

/// Special tokens that end a turn, even where a checkpoint forgets to list them.
pub(super) const END_OF_TURN: [&str; 8] = [
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end|>",
    "<end_of_turn>",
    "<turn|>",
    "<|endoftext|>",
    "<|end_of_text|>",
];

pub(super) struct Description<'a> {
    /// By id. The piece is empty where the id is unused, or is only an added token's.
    pub pieces: Vec<Cow<'a, str>>,
    pub order: MergeOrder<'a>,
    pub alphabet: Alphabet,
    pub normalizer: Value,
    pub pre_tokenizer: Value,
    pub whole_words: bool,
    pub unknown: Option<u32>,
    pub added: Vec<AddedToken>,
    pub roles: Roles,
}

pub(super) enum MergeOrder<'a> {
    Listed(Vec<(&'a str, &'a str)>),
    Scored(Vec<f32>),
}

/// The tokens that have a part to play.
#[derive(Debug, Default)]
pub(super) struct Roles {
    pub bos: Option<u32>,
    pub adds_bos: bool,
    pub eos: Option<u32>,
    pub ends: Vec<u32>,
    /// Further tokens that a chat template knows by name, such as `pad_token`.
    pub named: Vec<(String, u32)>,
}

impl Description<'_> {
    pub fn build(mut self) -> Result<Tokenizer> {
        // DeepSeek's `<｜User｜>` and its like mark turns, though their files do not call them special.
        for token in &mut self.added {
            let framed = |open, close| token.content.starts_with(open) && token.content.ends_with(close);
            token.special |= framed("<|", "|>") || framed("<｜", "｜>");
        }
        let mut added: Vec<Option<&AddedToken>> = vec![None; self.pieces.len()];
        for token in &self.added {
            added[token.id as usize] = Some(token);
        }

        let mut vocabulary = Vocabulary::default();
        let mut ids = HashMap::with_capacity(self.pieces.len());
        let mut byte_fallback = [None; 256];
        for (id, (piece, added)) in (0..).zip(self.pieces.iter().zip(added)) {
            let byte = fallback_byte(piece).filter(|_| self.alphabet == Alphabet::SentencePiece);
            match (added, byte) {
                (Some(token), _) if token.special => vocabulary.push(token.content.as_bytes(), Kind::Special),
                (_, Some(byte)) => {
                    byte_fallback[byte as usize] = Some(id);
                    vocabulary.push(&[byte], Kind::Byte);
                }
                (Some(token), _) if self.alphabet == Alphabet::ByteLevel => {
                    vocabulary.push(token.content.as_bytes(), Kind::Text);
                }
                (Some(token), _) => vocabulary.push(&self.alphabet.read(&token.content), Kind::Text),
                (None, _) => vocabulary.push(&self.alphabet.read(piece), Kind::Text),
            }
            if vocabulary.kind(id) == Kind::Text && !piece.is_empty() {
                ids.insert(Box::from(&**piece), id);
            }
        }

        let mut rules = Sha256::new();
        rules.update(format!("{} {} {}", self.normalizer, self.pre_tokenizer, self.whole_words));
        let ranking = match self.order {
            MergeOrder::Listed(merges) => Ranking::Merges(rank(&merges, &ids, &self.added, &mut rules)?),
            MergeOrder::Scored(scores) => {
                scores.iter().for_each(|score| rules.update(score.to_le_bytes()));
                Ranking::Scores(scores)
            }
        };
        let merger = Merger {
            words: Words::new(&self.normalizer, &self.pre_tokenizer)?,
            bpe: Bpe { ids, ranking, byte_fallback, unknown: self.unknown, whole_words: self.whole_words },
            alphabet: self.alphabet,
        };
        assemble(vocabulary, Some(merger), self.added, self.roles, rules)
    }
}

fn rank(
    merges: &[(&str, &str)],
    ids: &HashMap<Box<str>, u32>,
    added: &[AddedToken],
    digest: &mut Sha256,
) -> Result<HashMap<(u32, u32), (u32, u32)>> {
    let added: std::collections::HashSet<&str> = added.iter().map(|token| token.content.as_str()).collect();
    let mut ranks = HashMap::with_capacity(merges.len());
    let mut joined = String::new();
    for (rank, &(left, right)) in (0..).zip(merges) {
        joined.clear();
        joined.extend([left, right]);
        let pieces = [left, right, &joined];
        if let [Some(&left), Some(&right), Some(&joined)] = pieces.map(|piece| ids.get(piece)) {
            ranks.insert((left, right), (rank, joined));
            digest.update((u64::from(left) << 32 | u64::from(right)).to_le_bytes());
        } else if !pieces.iter().any(|piece| added.contains(piece) || fallback_byte(piece).is_some()) {
            let problem =
                format!("the merge of {left:?} and {right:?} names a token that the vocabulary lacks");
            return Err(Error::Tokenizer(problem));
        }
    }
    Ok(ranks)
}

pub(super) fn assemble(
    vocabulary: Vocabulary,
    merger: Option<Merger>,
    added: Vec<AddedToken>,
    mut roles: Roles,
    mut digest: Sha256,
) -> Result<Tokenizer> {
    let by_name = added.iter().filter(|token| token.special && END_OF_TURN.contains(&token.content.as_str()));
    roles.ends.extend(roles.eos.into_iter().chain(by_name.map(|token| token.id)));
    roles.ends.sort_unstable();
    roles.ends.dedup();

    for id in 0..vocabulary.len() as u32 {
        let bytes = vocabulary.bytes(id);
        digest.update((bytes.len() as u64 * 4 + vocabulary.kind(id) as u64).to_le_bytes());
        digest.update(bytes);
    }
    for token in &added {
        digest.update(token.id.to_le_bytes());
        digest.update([token.lstrip, token.rstrip, token.single_word].map(u8::from));
    }
    for id in roles.ends.iter().chain(roles.bos.iter().filter(|_| roles.adds_bos)) {
        digest.update(id.to_le_bytes());
    }
    Ok(Tokenizer {
        vocabulary,
        merger,
        added: AddedTokens::new(added)?,
        roles,
        digest: digest.finalize().into(),
        warning: None,
    })
}
