//! The vectors that stand for tokens, in the table and after each layer.

use pellucid_model::{Tapped, Taps};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{Projection, Term, check_size, mean, narrowed, position, refusal, within};
use crate::tokenizer::check_ids;
use crate::{Engine, Input, Result, Token};

const MAX_WORDS: usize = 1000;

type Vectors = Vec<Vec<f32>>;

/// Which vectors to look at. By default, every token's row of the embedding table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(default)]
#[must_use]
pub struct EmbeddingQuery {
    /// The vectors after this many layers; 0 is the embedding table.
    layer: Option<usize>,
    /// Only the token at this position, from 0; a negative one counts from the end.
    token: Option<isize>,
    /// Gives this many principal components in place of the vectors.
    project: Option<usize>,
}

impl EmbeddingQuery {
    /// The vectors after this many layers. 0 is the table, with no position added; the last layer's come
    /// before the final norm.
    pub fn layer(self, layer: usize) -> Self {
        Self { layer: Some(layer), ..self }
    }

    /// Only the token at this position, from 0. A negative one counts from the end.
    pub fn token(self, position: isize) -> Self {
        Self { token: Some(position), ..self }
    }

    /// The vectors as they are asked for, and what a projection explains of their variance.
    fn projected(&self, vectors: Vec<Vec<f32>>) -> Result<(Vectors, Option<Vec<f64>>)> {
        let Some(dimensions) = self.project else { return Ok((vectors, None)) };
        Projection::new(&vectors, dimensions).map(|it| (it.vectors, Some(it.explained_variance)))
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
    /// With `project`: the share of the vectors' variance along each axis.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explained_variance: Option<Vec<f64>>,
}

impl Engine {
    /// The vectors of a text's tokens.
    ///
    /// # Errors
    /// If the tokens cannot be run, the position or layer does not exist, or the vectors hold more than
    /// 2²³ numbers.
    pub fn embeddings(&self, tokens: &[u32], query: &EmbeddingQuery) -> Result<Embeddings> {
        self.check_tokens(tokens)?;
        let layer = query.layer.unwrap_or(0);
        within("layer", layer, 0, self.layers())?;
        let only = query.token.map(|token| position(token, tokens.len())).transpose()?;
        let positions = only.map_or(0..tokens.len(), |position| position..position + 1);
        check_size("prompt", positions.len() * self.hidden_size(), "shorten the text, or choose one token")?;
        let ids = &tokens[positions.clone()];
        let vectors = if layer == 0 {
            self.table_rows(ids.to_vec())?
        } else {
            let (first, mut vectors) = (positions.start, vec![Vec::new(); ids.len()]);
            let taps = Taps { positions, hidden_depths: vec![layer], ..Taps::default() };
            for tapped in self.tap(tokens, taps)? {
                if let Tapped::Hidden { position, vector, .. } = tapped {
                    vectors[position - first] = vector;
                }
            }
            vectors
        };
        let (vectors, explained_variance) = query.projected(vectors)?;
        Ok(Embeddings { tokens: self.named(ids), vectors, explained_variance })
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

/// The vectors of separate words, as `{"words", "vectors"}` and, with `project`, `"explained_variance"`.
///
/// # Errors
/// If a word cannot be read, there are over 1,000, or a `text` or a place in one is given too.
pub fn word_vectors(
    engine: &Engine,
    words: &[String],
    text: Option<&Input>,
    query: &EmbeddingQuery,
) -> Result<Value> {
    let text = text.map(|text| if matches!(text, Input::Messages(_)) { "messages" } else { "prompt" });
    if let Some(name) = text.or(query.layer.and(Some("layer"))).or(query.token.and(Some("token"))) {
        return Err(refusal(
            name,
            "is about a text, but `words` are looked up alone\n  leave out one of the two",
        ));
    }
    if words.len() > MAX_WORDS {
        return Err(refusal("words", &format!("has {} items, but the limit is {MAX_WORDS}", words.len())));
    }
    let terms: Result<Vec<_>> = words.iter().map(|word| engine.tokenizer().term(word)).collect();
    let terms = terms.map_err(|error| error.with_param("words"))?;
    Ok(match query.projected(engine.term_vectors(&terms)?)? {
        (vectors, None) => json!({"words": terms, "vectors": vectors}),
        (vectors, Some(shares)) => json!({"words": terms, "vectors": vectors, "explained_variance": shares}),
    })
}
