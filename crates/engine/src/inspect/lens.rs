//! The logit lens: what the model would predict if it stopped early.

use pellucid_model::{Tapped, Taps};
use pellucid_sampler::Scratch;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{MAX_TOP, within};
use crate::{Engine, Result};

/// How to look through the lens.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(default)]
pub struct LensQuery {
    /// How many tokens to list for each layer.
    pub top: usize,
}

impl Default for LensQuery {
    fn default() -> Self {
        Self { top: 5 }
    }
}

/// The next token, as each layer has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Lens {
    /// From the first layer to the last, whose prediction is the model's own.
    pub layers: Vec<LensLayer>,
}

/// What the final norm and the head make of one layer's output.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LensLayer {
    /// The likeliest tokens, likeliest first.
    pub top: Vec<Prediction>,
    /// The entropy of the whole distribution, in bits.
    pub entropy_bits: f64,
}

/// A token that a layer expects.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Prediction {
    /// Its index in the vocabulary.
    pub id: u32,
    /// Its text, with U+FFFD for part of a character.
    pub text: String,
    /// Its probability.
    pub probability: f64,
}

impl Engine {
    /// Each layer's `top` guesses at the token after `tokens`.
    ///
    /// # Errors
    /// If the tokens cannot be run, or `top` is not from 1 to 1,000.
    pub fn lens(&self, tokens: &[u32], top: usize) -> Result<Lens> {
        self.check_tokens(tokens)?;
        within("top", top, 1, MAX_TOP)?;
        let taps = Taps {
            positions: tokens.len() - 1..tokens.len(),
            hidden_depths: (1..=self.layers()).collect(),
            ..Taps::default()
        };
        let mut scratch = Scratch::default();
        let mut layers = vec![LensLayer::default(); self.layers()];
        for tapped in self.tap(tokens, taps)? {
            let Tapped::Hidden { depth, vector, .. } = tapped else { continue };
            let logits = self.shared.runtime.inspect(move |model| model.unembed(&vector))?;
            let score = pellucid_sampler::score(&logits[..self.vocab_size()], 0, top, &mut scratch)?;
            let guesses = score.top.iter().map(|entry| Prediction {
                id: entry.id,
                text: self.tokenizer().token(entry.id).text,
                probability: libm::exp(entry.logprob),
            });
            layers[depth - 1] = LensLayer { top: guesses.collect(), entropy_bits: score.entropy_bits };
        }
        Ok(Lens { layers })
    }
}
