//! Logits that a person typed, in place of a model's.

use std::collections::HashSet;
use std::str::FromStr;

use pellucid_problem::{Problem, excerpt};

use crate::{Error, Result, Tokenizer};

/// Made-up tokens and their logits, read from text such as `a=8,b=4.5` or `8, 4.5`, for a [`Sampler`](crate::Sampler).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Logits {
    /// The names, as a vocabulary.
    pub tokenizer: Tokenizer,
    /// The logits, by id.
    pub values: Vec<f32>,
}

impl FromStr for Logits {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (mut seen, is_named) = (HashSet::new(), text.contains('='));
        let entries = entries(text).into_iter().enumerate().map(|(index, entry)| {
            let refuse = |fault| {
                let problem = Problem::new(format!("`logits` has {:?}, {fault}", excerpt(entry, 60)));
                Error::invalid("logits", problem.remedy("write a=8, b=4.5, or numbers alone"))
            };
            let (name, logit) = match entry.rsplit_once('=') {
                Some((name, logit)) => (name.trim().to_owned(), logit),
                None if !is_named && number(entry).is_some() => (letters(index), entry),
                None => return Err(refuse("which is not NAME=LOGIT")),
            };
            let logit = number(logit).filter(|logit| logit.is_finite());
            match name {
                name if name.is_empty() => Err(refuse("which has no name")),
                name if !seen.insert(name.clone()) => Err(refuse("whose name is taken")),
                name => Ok((name, logit.ok_or_else(|| refuse("whose logit is not a finite number"))?)),
            }
        });
        let (names, values): (Vec<String>, _) = entries.collect::<Result<_>>()?;
        Ok(Self { tokenizer: Tokenizer::from_tokens(names), values })
    }
}

/// Cuts at commas, and at semicolons and line ends that follow a number. Where there are such semicolons, a comma
/// between digits is a decimal comma. Numbers alone may have only spaces between them.
fn entries(text: &str) -> Vec<&str> {
    let text = text.trim().trim_end_matches([',', ';']);
    if !text.is_empty() && !text.contains(['=', ',', ';']) {
        return text.split_whitespace().collect();
    }
    let is_digit = |character: char| character.is_ascii_digit();
    let follows_number = |at: usize| text[..at].trim_end_matches([' ', '\t', '\r']).ends_with(is_digit);
    let has_semicolons = text.match_indices(';').any(|(at, _)| follows_number(at));
    let cuts = text.match_indices([',', ';', '\n']).filter(|&(at, mark)| match mark {
        "," => !(has_semicolons && text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit)),
        _ => follows_number(at),
    });
    let mut start = 0;
    let ends = cuts.map(|(at, _)| at).chain([text.len()]);
    ends.map(|end| &text[std::mem::replace(&mut start, end + 1)..end]).collect()
}

/// Takes the minus signs of typeset text, and a decimal comma.
fn number(text: &str) -> Option<f32> {
    text.trim().replace(['\u{2212}', '\u{2013}'], "-").replace(',', ".").parse().ok()
}

/// `a` to `z`, and then `aa`.
fn letters(index: usize) -> String {
    let start = if index < 26 { String::new() } else { letters(index / 26 - 1) };
    format!("{start}{}", char::from(b'a' + (index % 26) as u8))
}
