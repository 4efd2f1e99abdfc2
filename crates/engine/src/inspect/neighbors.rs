//! The tokens nearest to a word or to a sum of words, in the embedding table.

use std::collections::BTreeSet;

use pellucid_problem::Problem;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{MAX_TOP, Term, add_scaled, dot, within};
use crate::{Engine, Error, Result};

/// Requests wait while the table is read, so it is read this many rows at a time.
const ROWS_AT_ONCE: usize = 2048;

/// Which neighbours to list.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(default)]
pub struct NeighborQuery {
    /// How many tokens to list.
    pub top: usize,
}

impl Default for NeighborQuery {
    fn default() -> Self {
        Self { top: 10 }
    }
}

/// The nearest tokens to an expression.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Neighbors {
    /// Nearest first. A tie goes to the lowest id.
    pub neighbors: Vec<Neighbor>,
    /// How the expression was read.
    pub terms: Vec<Term>,
}

/// A token near the expression.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Neighbor {
    /// Its index in the vocabulary.
    pub id: u32,
    /// Its text, with U+FFFD for part of a character.
    pub text: String,
    /// The cosine of the angle between the two vectors.
    pub similarity: f64,
}

impl Engine {
    /// The `top` tokens nearest to [terms](crate::Tokenizer::term) joined by plus and minus.
    ///
    /// The terms' own tokens would always win, so they are left out, and with them every token that differs
    /// from a term only in case or surrounding space.
    ///
    /// ```no_run
    /// let engine = pellucid::Engine::builder("openai-community/gpt2").load()?;
    /// assert_eq!(engine.neighbors("king - man + woman", 10)?.neighbors[0].text, " queen");
    /// # Ok::<(), pellucid::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the expression cannot be read or sums to nothing, or `top` is not from 1 to 1,000.
    pub fn neighbors(&self, expression: &str, top: usize) -> Result<Neighbors> {
        within("top", top, 1, MAX_TOP)?;
        let terms = self.tokenizer().terms(expression)?;
        let mut target = vec![0.0; self.hidden_size()];
        for (term, vector) in terms.iter().zip(self.term_vectors(&terms)?) {
            add_scaled(&mut target, if term.subtracted { -1.0 } else { 1.0 }, &vector);
        }
        let mut ranked: Vec<(u32, f64)> = (0..).zip(self.similarities(&target)?).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));

        let own: BTreeSet<u32> = terms.iter().flat_map(|term| &term.tokens).map(|token| token.id).collect();
        let forms: BTreeSet<String> = terms.iter().filter_map(|term| form(&term.text)).collect();
        let neighbors = ranked
            .into_iter()
            .map(|(id, similarity)| Neighbor { id, text: self.tokenizer().token(id).text, similarity })
            .filter(|near| !own.contains(&near.id) && form(&near.text).is_none_or(|it| !forms.contains(&it)));
        Ok(Neighbors { neighbors: neighbors.take(top).collect(), terms })
    }

    /// The cosine of `target` and each token's row.
    fn similarities(&self, target: &[f64]) -> Result<Vec<f64>> {
        let length = dot(target, target).sqrt();
        if length == 0.0 {
            let problem = Problem::new("the words sum to zero, which is near nothing").remedy("add a word");
            return Err(Error::invalid("prompt", problem));
        }
        let ids: Vec<u32> = (0..self.vocab_size() as u32).collect();
        let (mut cosines, mut wide) = (Vec::with_capacity(ids.len()), Vec::new());
        for ids in ids.chunks(ROWS_AT_ONCE) {
            for row in self.table_rows(ids.to_vec())? {
                wide.clear();
                wide.extend(row.into_iter().map(f64::from));
                let lengths = length * dot(&wide, &wide).sqrt();
                cosines.push(if lengths > 0.0 { dot(&wide, target) / lengths } else { 0.0 });
            }
        }
        Ok(cosines)
    }
}

/// What the variants of a word share. Whitespace and parts of characters have no variants.
fn form(text: &str) -> Option<String> {
    Some(text.trim().to_lowercase()).filter(|form| !form.is_empty() && !form.contains('\u{fffd}'))
}
