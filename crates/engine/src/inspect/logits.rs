//! Logits that a person typed, in place of a model's.

use std::collections::HashSet;
use std::str::FromStr;

use pellucid_problem::{Problem, excerpt};

use crate::{Error, Result, Tokenizer};

/// Made-up tokens and their logits, read from text such as `a=8,b=4.5`, for a [`Sampler`](crate::Sampler).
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
        let mut seen = HashSet::new();
        let entries = text.split(',').map(|entry| {
            let refuse = |fault| {
                let problem = Problem::new(format!("`logits` has {:?}, {fault}", excerpt(entry, 60)));
                Error::invalid("logits", problem.remedy("write a=8,b=4.5"))
            };
            let (name, logit) = entry.rsplit_once('=').ok_or_else(|| refuse("which is not NAME=LOGIT"))?;
            let logit = logit.trim().parse().ok().filter(|logit: &f32| logit.is_finite());
            match name.trim() {
                "" => Err(refuse("which has no name")),
                name if !seen.insert(name) => Err(refuse("whose name is taken")),
                name => Ok((name, logit.ok_or_else(|| refuse("whose logit is not a finite number"))?)),
            }
        });
        let (names, values): (Vec<&str>, _) = entries.collect::<Result<_>>()?;
        Ok(Self { tokenizer: Tokenizer::from_tokens(names), values })
    }
}
