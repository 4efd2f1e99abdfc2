//! The smallest language model: counts of which word follows which.
//!
//! It stands behind the same boundary as the decoder, so the real loop, sampler, constraints and traces run
//! on it unchanged.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use pellucid_model::{Forward, ForwardOutput, PAGE_TOKENS, Shape, Span};
use pellucid_problem::{Problem, grouped};
use regex::Regex;
use serde_json::Map;
use sha2::{Digest, Sha256};

use super::refusal;
use crate::{Engine, Error, Input, Request, Result, engine_around, tokenizer_from_parts};

const MAX_BYTES: usize = 16 << 20;
const CONTEXT: usize = 1 << 16;
/// The default `max_tokens`, since a greedy reply usually never ends.
const REPLY_WORDS: usize = 60;
/// Follows the corpus's last word, and comes before its first.
const END: &str = "<|end|>";

/// A model whose logit for a word is the logarithm of how often it follows the last one in a text.
///
/// Its tokens are the text's words in lower case, each with a space before it, and its punctuation marks.
///
/// ```
/// use pellucid_engine::Corpus;
/// use pellucid::Request;
///
/// let corpus = Corpus::new("The cat sat. The cat ran. The dog sat.")?;
/// let step = corpus.engine().next(corpus.tokenized(Request::raw("the"))?)?;
/// assert_eq!(step.candidates[0].text, " cat");
/// assert!((step.candidates[0].model_probability - 2.0 / 3.0).abs() < 1e-6);
/// # Ok::<(), pellucid::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Corpus {
    engine: Engine,
    ids: BTreeMap<String, u32>,
}

impl Corpus {
    /// A few sentences to try it on. Eleven different words follow `the`.
    pub const EXAMPLE: &str = include_str!("corpus.txt");

    /// Counts the pairs of words in `text`.
    ///
    /// # Errors
    /// If it has no words, or is larger than 16 MiB.
    pub fn new(text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES {
            let fault =
                format!("has {} bytes, but the limit is 16 MiB\n  use a part of it", grouped(text.len()));
            return Err(refusal("corpus", &fault));
        }
        let (mut ids, mut names, mut sequence) = (BTreeMap::new(), Vec::new(), Vec::new());
        for word in words(text) {
            sequence.push(*ids.entry(word).or_insert_with_key(|word| {
                names.push(word.clone());
                names.len() as u32 - 1
            }));
        }
        if names.is_empty() {
            return Err(refusal("corpus", "has no words\n  give it a few sentences"));
        }

        let end = [names.len() as u32];
        let mut followers = vec![BTreeMap::new(); names.len() + 1];
        for (&word, &next) in end.iter().chain(&sequence).zip(sequence.iter().chain(&end)) {
            *followers[word as usize].entry(next).or_insert(0) += 1;
        }
        let shape = Shape { vocab: followers.len(), context: CONTEXT, page_bytes: 1, ..Shape::default() };
        let mut hash = Sha256::new();
        sequence.iter().for_each(|id| hash.update(id.to_le_bytes()));
        let digest = hash.finalize().iter().take(16).fold(0, |digest, &byte| digest << 8 | u128::from(byte));

        let defaults = Map::from_iter([("max_new_tokens".to_owned(), REPLY_WORDS.into())]);
        let vocabulary = pellucid_text::Tokenizer::from_tokens(names, &[END]);
        let tokenizer = tokenizer_from_parts("corpus", vocabulary, None, defaults);
        let builder = Engine::builder("corpus").kv_memory((CONTEXT / PAGE_TOKENS) as u64);
        Ok(Self { engine: engine_around(builder, Counts { shape, followers }, digest, tokenizer)?, ids })
    }

    /// The engine that runs it. Give it requests that have been [`tokenized`](Self::tokenized).
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The same request, with its text read as the corpus's words. No text means the corpus's start.
    ///
    /// Only the last word decides the next, so earlier ones that the corpus lacks are passed over.
    ///
    /// # Errors
    /// If the last word is not in the corpus.
    pub fn tokenized(&self, request: Request) -> Result<Request> {
        let text = match request.input() {
            Some(Input::Text(text)) => text.rsplit(END).next().unwrap_or_default(),
            None => "",
            Some(_) => return Ok(request),
        };
        let words: Vec<String> = words(text).collect();
        if let Some(last) = words.last().filter(|&last| !self.ids.contains_key(last)) {
            let last: String = last.trim().chars().take(60).collect();
            let problem = Problem::new(format!("the corpus never uses {last:?}, so nothing follows it"));
            return Err(Error::invalid("prompt", problem.remedy("end the text with a word that it has")));
        }
        let mut ids: Vec<u32> = words.iter().filter_map(|word| self.ids.get(word).copied()).collect();
        if ids.is_empty() {
            ids.push(self.ids.len() as u32);
        }
        Ok(request.with_input(Input::Tokens(ids)))
    }
}

fn words(text: &str) -> impl Iterator<Item = String> {
    // Chinese and Japanese put no spaces between words, so there each character is one.
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        let letter = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]";
        Regex::new(&format!(r"{letter}+(?:['’-]{letter}+)*|[^\s\p{{C}}]")).expect("it is valid")
    });
    WORD.find_iter(text).map(|found| {
        let word = found.as_str().to_lowercase();
        let unspaced =
            !word.starts_with(|c: char| c.is_alphanumeric() && !('\u{3040}'..='\u{9fff}').contains(&c));
        if unspaced { word } else { format!(" {word}") }
    })
}

struct Counts {
    shape: Shape,
    /// For each token, how often each other one follows it.
    followers: Vec<BTreeMap<u32, u32>>,
}

impl Forward for Counts {
    fn shape(&self) -> &Shape {
        &self.shape
    }

    fn forward(&mut self, batch: &[Span<'_>], output: &mut ForwardOutput) {
        output.logits.clear();
        for &token in batch.iter().flat_map(|span| &span.tokens[span.tokens.len() - span.logit_rows..]) {
            let row = output.logits.len();
            output.logits.resize(row + self.shape.vocab, f32::NEG_INFINITY);
            for (&next, &count) in &self.followers[token as usize] {
                output.logits[row + next as usize] = libm::logf(count as f32);
            }
        }
    }
}
