//! The activations at the sites that edits change.

use std::collections::BTreeSet;
use std::ops::Range;

use pellucid_model::{Tapped, Taps};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{check_size, position, refusal};
use crate::editing::{columns, model_site};
use crate::{Engine, Result, Site, Token};

/// What one token's values in one layer take besides their numbers, as they are tapped and then arranged.
const ROW_BYTES: usize = 2 * size_of::<Tapped>() + size_of::<Vec<f32>>();

/// Which activations to read. By default, the residual stream of every token after every layer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(default)]
#[must_use]
pub struct ActivationQuery {
    /// Where in a layer: residual, attention, feed_forward or head.
    #[schema(inline)]
    site: Site,
    /// Only these layers, from 0.
    #[serde(rename = "layer")]
    #[schema(value_type = Vec<usize>)]
    layers: BTreeSet<usize>,
    /// Only this head, from 0; without it, the site `head` has all of them side by side.
    head: Option<usize>,
    /// Only the token at this position, from 0; a negative one counts from the end.
    token: Option<isize>,
}

impl ActivationQuery {
    /// Where in a layer to read.
    pub fn site(self, site: Site) -> Self {
        Self { site, ..self }
    }

    /// Only these layers, counted from 0. None means all that have the site.
    pub fn layers(self, layers: impl IntoIterator<Item = usize>) -> Self {
        Self { layers: layers.into_iter().collect(), ..self }
    }

    /// Only this head, at [`Site::Head`].
    pub fn head(self, head: usize) -> Self {
        Self { head: Some(head), ..self }
    }

    /// Only the token at this position, from 0. A negative one counts from the end.
    pub fn token(self, position: isize) -> Self {
        Self { token: Some(position), ..self }
    }
}

/// Activations, as the rest of the pass was given them: after any edits at their site.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Activations {
    /// The tokens that were read.
    pub tokens: Vec<Token>,
    /// The layers in `values`, ascending.
    pub layers: Vec<usize>,
    /// By layer, token and dimension.
    pub values: Vec<Vec<Vec<f32>>>,
}

impl Engine {
    /// The activations of `tokens` at one site, from the pass that would serve a request.
    ///
    /// # Errors
    /// If the tokens cannot be run, a position, layer or head does not exist, or the values number more
    /// than 2²³ or could never fit in the memory for requests.
    pub fn activations(&self, tokens: &[u32], query: &ActivationQuery) -> Result<Activations> {
        self.check_tokens(tokens)?;
        let only = query.token.map(|token| position(token, tokens.len())).transpose()?;
        let positions = only.map_or(0..tokens.len(), |position| position..position + 1);
        let (layers, columns): (Vec<_>, Vec<_>) = self.places(query)?.into_iter().unzip();
        let width: usize = columns.iter().map(Range::len).sum();
        check_size(
            "prompt",
            positions.len() * width,
            "shorten the text, or choose fewer layers or one token",
        )?;

        // A tap copies all of a layer's heads, of which one may be kept.
        let copied = if query.head.is_some() { width * (self.heads() + 1) } else { width };
        let account =
            self.reserve(0, positions.len() * (copied * size_of::<f32>() + layers.len() * ROW_BYTES))?;

        let sites = layers.iter().map(|&layer| (layer, model_site(query.site))).collect();
        let all =
            self.tap_for(&account, tokens, Taps { positions: positions.clone(), sites, ..Taps::default() })?;
        let mut values = vec![vec![Vec::new(); positions.len()]; layers.len()];
        for tapped in all {
            if let Tapped::Activation { position, layer, vector, .. } = tapped
                && let Ok(index) = layers.binary_search(&layer)
            {
                values[index][position - positions.start] = vector[columns[index].clone()].to_vec();
            }
        }
        Ok(Activations { tokens: self.named(&tokens[positions]), layers, values })
    }

    /// Each layer that the query means, and which of the site's values.
    fn places(&self, query: &ActivationQuery) -> Result<Vec<(usize, Range<usize>)>> {
        let has_site = |layer: &usize| query.site != Site::Head || !self.recurrent_layers().contains(layer);
        let layers = match query.layers.is_empty() {
            true => (0..self.layers()).filter(has_site).collect(),
            false => query.layers.clone(),
        };
        let place = |layer| {
            let (shape, site) = (&self.shared.shape, query.site);
            columns(shape, site, layer, None).map_err(|fault| refusal("layer", &fault))?;
            Ok((layer, columns(shape, site, layer, query.head).map_err(|fault| refusal("head", &fault))?))
        };
        layers.into_iter().map(place).collect()
    }
}
