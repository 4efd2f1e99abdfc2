//! The vectors that stand for tokens, in the table and after each layer.

use pellucid_model::{Tapped, Taps};
use serde::Serialize;

use super::{Term, check_range, check_size, mean, narrowed, position};
use crate::tokenizer::check_ids;
use crate::{Engine, Result, Token};

/// Which vectors to look at. By default, every token's row of the embedding table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct EmbeddingQuery {
    layer: usize,
    token: Option<isize>,
}

impl EmbeddingQuery {
    /// The vectors after this many layers. 0 is the table, with no position added; the last layer's come
    /// before the final norm.
    pub fn layer(self, layer: usize) -> Self {
        Self { layer, ..self }
    }

    /// Only the token at this position, from 0. A negative one counts from the end.
    pub fn token(self, position: isize) -> Self {
        Self { token: Some(position), ..self }
    }
}

/// Tokens and their vectors.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Embeddings {
    /// The tokens, in order.
    pub tokens: Vec<Token>,
    /// A vector for each.
    pub vectors: Vec<Vec<f32>>,
}

impl Engine {
    /// The vectors of a text's tokens.
    ///
    /// # Errors
    /// If the tokens cannot be run, the position or layer does not exist, or the vectors hold more than
    /// 2²³ numbers.
    pub fn embeddings(&self, tokens: &[u32], query: &EmbeddingQuery) -> Result<Embeddings> {
        self.check_tokens(tokens)?;
        check_range("layer", query.layer, 0, self.layers())?;
        let only = query.token.map(|token| position(token, tokens.len())).transpose()?;
        let positions = only.map_or(0..tokens.len(), |position| position..position + 1);
        check_size("prompt", positions.len() * self.hidden_size(), "shorten the text, or choose one token")?;
        let ids = &tokens[positions.clone()];
        let vectors = if query.layer == 0 {
            self.table_rows(ids.to_vec())?
        } else {
            let (first, mut vectors) = (positions.start, vec![Vec::new(); ids.len()]);
            let taps = Taps { positions, hidden_depths: vec![query.layer], ..Taps::default() };
            for tapped in self.tap(tokens, taps)? {
                if let Tapped::Hidden { position, vector, .. } = tapped {
                    vectors[position - first] = vector;
                }
            }
            vectors
        };
        Ok(Embeddings { tokens: self.named(ids), vectors })
    }

    /// A vector for each term: its token's row of the table, or the mean of its tokens' rows.
    ///
    /// # Errors
    /// If a term is of another model's vocabulary, or the rows hold more than 2²³ numbers.
    pub fn term_vectors(&self, terms: &[Term]) -> Result<Vec<Vec<f32>>> {
        let ids: Vec<u32> = terms.iter().flat_map(|term| &term.tokens).map(|token| token.id).collect();
        check_ids("prompt", &ids, self.vocab_size())?;
        check_size("prompt", ids.len() * self.hidden_size(), "give fewer or shorter words")?;
        let mut rows = self.table_rows(ids)?.into_iter();
        let mut rows_of = |term: &Term| rows.by_ref().take(term.tokens.len()).collect::<Vec<_>>();
        Ok(terms.iter().map(|term| narrowed(mean(&rows_of(term)))).collect())
    }

    pub(super) fn table_rows(&self, ids: Vec<u32>) -> Result<Vec<Vec<f32>>> {
        let hidden = self.hidden_size();
        self.shared.runtime.inspect(move |model| {
            let mut rows = vec![vec![0.0; hidden]; ids.len()];
            ids.into_iter().zip(&mut rows).for_each(|(id, row)| model.embedding(id, row));
            rows
        })
    }
}
