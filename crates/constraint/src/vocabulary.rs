//! A model's tokens, arranged for the parser.

use std::sync::Arc;

use llguidance::ParserFactory;
use pellucid_text::Tokenizer;
use toktrie::{INVALID_TOKEN, TokEnv, TokRxInfo, TokTrie, TokenizerEnv};

use crate::Error;
use crate::token_set::TokenSet;

/// The tokens that a constraint may use as text, in a trie. Building it takes a few hundred milliseconds.
pub(crate) struct Vocabulary {
    pub factory: ParserFactory,
    /// Every token but control tokens, EOS ids and those that no UTF-8 text contains.
    pub text_tokens: TokenSet,
    /// The token for each single byte, where there is one.
    byte_tokens: [Option<u32>; 256],
}

impl Vocabulary {
    pub fn new(tokenizer: &Tokenizer, eos: &[u32]) -> Result<Self, Error> {
        let size = tokenizer.vocab_size();
        let text_tokens = TokenSet::matching(size, |id| {
            let bytes = tokenizer.token_bytes(id);
            let is_text = !bytes.is_empty() && !bytes.contains(&TokTrie::SPECIAL_TOKEN_MARKER);
            is_text && !tokenizer.is_special(id) && !eos.contains(&id)
        });
        // The trie leaves out empty words, so the parser never learns that the other tokens exist.
        let words: Vec<Vec<u8>> = (0..size as u32)
            .map(|id| if text_tokens.contains(id) { tokenizer.token_bytes(id).to_vec() } else { Vec::new() })
            .collect();
        let trie = TokTrie::from(&TokRxInfo::new(size as u32, INVALID_TOKEN), &words);
        let byte_tokens = std::array::from_fn(|byte| trie.token_id_at_bytes(&[byte as u8]));

        let env: TokEnv = Arc::new(TrieOnly(trie));
        let factory = ParserFactory::new_simple(&env).map_err(|error| {
            Error::constraint(format!("this model's vocabulary cannot be constrained: {error}"))
        })?;
        Ok(Self { factory, text_tokens, byte_tokens })
    }

    pub fn trie(&self) -> &TokTrie {
        self.factory.tok_env().tok_trie()
    }

    /// Whether one of the `usable` tokens is this byte alone.
    pub fn spells(&self, byte: u8, usable: &TokenSet) -> bool {
        self.byte_tokens[usize::from(byte)].is_some_and(|id| usable.contains(id))
    }

    /// The fewest `usable` tokens that spell `text`, the longer first where there is a choice.
    pub fn split(&self, text: &[u8], usable: &TokenSet) -> Option<Vec<u32>> {
        let trie = self.trie();
        // For each suffix: how many tokens it takes, and the first of them.
        let mut best: Vec<Option<(usize, u32)>> = vec![None; text.len() + 1];
        best[text.len()] = Some((0, INVALID_TOKEN));
        for start in (0..text.len()).rev() {
            let mut node = trie.root();
            for end in start + 1..=text.len() {
                let Some(child) = trie.child_at_byte(node, text[end - 1]) else { break };
                node = child;
                if let (Some(id), Some((rest, _))) = (node.token_id(), best[end])
                    && usable.contains(id)
                    && best[start].is_none_or(|(count, _)| rest < count)
                {
                    best[start] = Some((rest + 1, id));
                }
            }
        }
        let mut tokens = Vec::new();
        let mut start = 0;
        while start < text.len() {
            let (_, id) = best[start]?;
            tokens.push(id);
            start += trie.token(id).len();
        }
        Some(tokens)
    }
}

/// Gives llguidance the trie and no tokenizer. It would use one to force a canonical spelling, and we leave
/// the spelling to the model.
struct TrieOnly(TokTrie);

impl TokenizerEnv for TrieOnly {
    fn tok_trie(&self) -> &TokTrie {
        &self.0
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        self.0.greedy_tokenize(bytes)
    }

    fn tokenize_is_canonical(&self) -> bool {
        false
    }
}
