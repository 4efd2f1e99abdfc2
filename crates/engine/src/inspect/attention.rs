//! What one token attends to.

use std::collections::BTreeSet;

use pellucid_model::{Tapped, Taps};
use pellucid_problem::Problem;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{check_size, mean, narrowed, position, within};
use crate::{Engine, Error, Result, Token};

/// Which attention weights to look at. By default, the last token's in every head of every layer.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(default)]
#[must_use]
pub struct AttentionQuery {
    /// The position of the token that attends, from 0; a negative one counts from the end.
    token: isize,
    /// Only these layers, from 0.
    #[serde(rename = "layer")]
    #[schema(value_type = Vec<usize>)]
    layers: BTreeSet<usize>,
    /// Only these heads, from 0.
    #[serde(rename = "head")]
    #[schema(value_type = Vec<usize>)]
    heads: BTreeSet<usize>,
    /// Gives each layer one row, the mean of its heads.
    mean: bool,
    /// Leaves out the first token, where heads park spare attention, and scales the rest to sum to 1.
    skip_first: bool,
}

impl Default for AttentionQuery {
    fn default() -> Self {
        Self { token: -1, layers: BTreeSet::new(), heads: BTreeSet::new(), mean: false, skip_first: false }
    }
}

impl AttentionQuery {
    /// The position of the token that attends, from 0. A negative one counts from the end.
    pub fn token(self, position: isize) -> Self {
        Self { token: position, ..self }
    }

    /// Only these layers, counted from 0. None means all.
    pub fn layers(self, layers: impl IntoIterator<Item = usize>) -> Self {
        Self { layers: layers.into_iter().collect(), ..self }
    }

    /// Only these heads, counted from 0. None means all.
    pub fn heads(self, heads: impl IntoIterator<Item = usize>) -> Self {
        Self { heads: heads.into_iter().collect(), ..self }
    }

    /// Gives each layer one row, the mean of its heads.
    pub fn mean(self, mean: bool) -> Self {
        Self { mean, ..self }
    }

    /// Zeroes the weight of the first token, where heads park what they have no use for, and scales the
    /// rest of the row to sum to 1. It follows the mean, so a head that is parked counts for little.
    pub fn skip_first(self, skip_first: bool) -> Self {
        Self { skip_first, ..self }
    }
}

/// How one token spreads its attention over itself and the tokens before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Attention {
    /// The tokens attended to. The last is the one that attends.
    pub tokens: Vec<Token>,
    /// The layers in `weights`, ascending.
    pub layers: Vec<usize>,
    /// The model's layers that keep a state instead of attending, and so have no weights.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recurrent_layers: Vec<usize>,
    /// The heads in `weights`, ascending, or those that each row is the mean of.
    pub heads: Vec<usize>,
    /// By layer, head and token. Tokens behind a sliding window have 0, and a row sums to less than 1
    /// where the head has a sink.
    pub weights: Vec<Vec<Vec<f32>>>,
}

impl Engine {
    /// The attention weights of one of `tokens`, from the pass that would serve a request.
    ///
    /// ```no_run
    /// # use pellucid::{AttentionQuery, Engine};
    /// # let engine = Engine::builder("openai-community/gpt2").load()?;
    /// let tokens = engine.tokenize("The cat sat because it")?;
    /// let attention = engine.attention(&tokens, &AttentionQuery::default().layers([4]).heads([3]))?;
    /// println!("{:?}", attention.weights[0][0]);
    /// # Ok::<(), pellucid::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the tokens cannot be run, a position, layer or head does not exist, or the weights number more
    /// than 2²³.
    pub fn attention(&self, tokens: &[u32], query: &AttentionQuery) -> Result<Attention> {
        self.check_tokens(tokens)?;
        let position = position(query.token, tokens.len())?;
        let layers = self.attending(&query.layers)?;
        let heads = chosen("head", &query.heads, self.heads())?;
        check_size("layer", layers.len() * heads.len() * (position + 1), "choose fewer layers or heads")?;
        if query.skip_first && position == 0 {
            let problem = Problem::new("the first token attends only to itself, so it cannot be left out");
            return Err(Error::invalid("skip_first", problem.remedy("choose a later token")));
        }

        let taps = Taps {
            positions: position..position + 1,
            attention_layers: layers.clone(),
            attention_heads: heads.clone(),
            ..Taps::default()
        };
        let mut weights = vec![vec![Vec::new(); heads.len()]; layers.len()];
        for tapped in self.tap(tokens, taps)? {
            if let Tapped::Attention { layer, head, weights: row, .. } = tapped
                && let (Ok(layer), Ok(head)) = (layers.binary_search(&layer), heads.binary_search(&head))
            {
                weights[layer][head] = row;
            }
        }
        if query.mean {
            weights.iter_mut().for_each(|rows| *rows = vec![narrowed(mean(rows))]);
        }
        if query.skip_first {
            weights.iter_mut().flatten().for_each(|row| leave_out_first(row));
        }
        let recurrent_layers = self.recurrent_layers().to_vec();
        Ok(Attention { tokens: self.named(&tokens[..=position]), layers, recurrent_layers, heads, weights })
    }

    /// The layers among `asked` that have attention weights. There must be one.
    fn attending(&self, asked: &BTreeSet<usize>) -> Result<Vec<usize>> {
        let attends = |layer: &usize| !self.recurrent_layers().contains(layer);
        let layers: Vec<_> = chosen("layer", asked, self.layers())?.into_iter().filter(attends).collect();
        let (Some(first), true) = (asked.first(), layers.is_empty()) else { return Ok(layers) };
        let others: Vec<_> = (0..self.layers()).filter(attends).map(|layer| layer.to_string()).collect();
        let problem = Problem::new(format!(
            "layer {first} keeps a state instead of attending, so it has no attention weights"
        ));
        Err(Error::invalid(
            "layer",
            problem.remedy(format!("choose among the layers that attend: {}", others.join(", "))),
        ))
    }
}

fn chosen(param: &str, asked: &BTreeSet<usize>, count: usize) -> Result<Vec<usize>> {
    let Some(&highest) = asked.last() else { return Ok((0..count).collect()) };
    within(param, highest, 0, count.saturating_sub(1))?;
    Ok(asked.iter().copied().collect())
}

fn leave_out_first(row: &mut [f32]) {
    row[0] = 0.0;
    let rest: f64 = row.iter().copied().map(f64::from).sum();
    if rest > 0.0 {
        row.iter_mut().for_each(|weight| *weight = (f64::from(*weight) / rest) as f32);
    }
}
