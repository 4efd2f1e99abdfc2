//! Words as people type them, and sums of them such as `king - man + woman`.

use pellucid_problem::{Problem, grouped};
use serde::Serialize;

use crate::tokenizer::check_ids;
use crate::{Error, Result, Token, Tokenizer};

const MAX_BYTES: usize = 4096;
const OPERATORS: [char; 3] = ['+', '-', '−'];
const QUOTES: [char; 2] = ['"', '\''];

/// A word, and the tokens that stand for it. Made by [`Tokenizer::term`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Term {
    /// The text that was tokenized.
    pub text: String,
    /// Its tokens, of which there is at least one.
    pub tokens: Vec<Token>,
    /// Whether a minus stood before it.
    pub subtracted: bool,
}

impl Tokenizer {
    /// Reads one word. A bare `king` means its form in mid-sentence, with a space before it; `"king"` in
    /// quotes is exactly that text; and `#42` is the token with that id.
    ///
    /// # Errors
    /// If it is empty or over 4,096 bytes, or the vocabulary has no token for it.
    pub fn term(&self, word: &str) -> Result<Term> {
        check_length(word)?;
        let word = word.trim();
        let (text, ids) = match word.strip_prefix('#').and_then(|id| id.parse::<u32>().ok()) {
            Some(id) => {
                check_ids("prompt", &[id], self.vocab_size())?;
                (self.token(id).text, vec![id])
            }
            None => {
                let quoted = QUOTES.iter().find_map(|&quote| word.strip_prefix(quote)?.strip_suffix(quote));
                let text = quoted.map_or_else(|| format!(" {word}"), str::to_owned);
                let ids = self.text().encode_exact(text.as_bytes());
                (text, ids)
            }
        };
        if word.is_empty() || ids.is_empty() {
            return Err(refusal("a word is missing"));
        }
        Ok(Term { text, tokens: ids.into_iter().map(|id| self.token(id)).collect(), subtracted: false })
    }

    /// Reads words joined by plus and minus.
    pub(super) fn terms(&self, expression: &str) -> Result<Vec<Term>> {
        check_length(expression)?;
        let words = split(expression)?.into_iter();
        words.map(|(subtracted, word)| Ok(Term { subtracted, ..self.term(word)? })).collect()
    }
}

/// Each word, and whether it is subtracted. A quote counts only at a word's start, so `don't` needs none.
fn split(expression: &str) -> Result<Vec<(bool, &str)>> {
    let mut words = Vec::new();
    let mut rest = expression.trim();
    loop {
        let subtracted = rest.starts_with(&OPERATORS[1..]);
        rest = rest.strip_prefix(OPERATORS).unwrap_or(rest).trim_start();
        let quoted = match rest.chars().next().filter(|first| QUOTES.contains(first)) {
            Some(quote) => 2 + rest[1..].find(quote).ok_or_else(|| refusal("a quote is not closed"))?,
            None => 0,
        };
        let (word, after) =
            rest.split_at(rest[quoted..].find(OPERATORS).map_or(rest.len(), |at| quoted + at));
        if quoted > 0 && !word[quoted..].trim().is_empty() {
            return Err(refusal("a + or - is missing after a quoted word"));
        }
        words.push((subtracted, word));
        rest = after;
        if rest.is_empty() {
            return Ok(words);
        }
    }
}

fn check_length(text: &str) -> Result<()> {
    if text.len() <= MAX_BYTES {
        return Ok(());
    }
    Err(refusal(&format!(
        "the words have {} bytes, but the limit is {}",
        grouped(text.len()),
        grouped(MAX_BYTES)
    )))
}

fn refusal(fault: &str) -> Error {
    let forms =
        "write a word or a sum, as in king - man + woman; \"e-mail\" in quotes is exact text, and #42 an id";
    Error::invalid("prompt", Problem::new(fault).remedy(forms))
}
