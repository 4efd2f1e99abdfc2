//! What sampling a position can report. Tokens are ids here; the engine adds their text.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::softmax::Softmax;

/// What to report beside the token. Each part costs nothing when off, and none changes the token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    /// [`Sample::logprobs`], with this many of the likeliest tokens.
    pub logprobs: Option<usize>,
    /// [`Sample::confidence`], among the tokens that the first so many masks allow. Count the constraint's
    /// but not later ones, or a token that a ban forced would look certain.
    pub confidence: Option<usize>,
    /// [`Sample::step`], with this many of the likeliest candidates.
    pub trace: Option<usize>,
}

/// A chosen token, and whatever else was [`Wanted`].
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// The token's id.
    pub token: u32,
    /// How close a greedy choice was. `None` if the token was drawn, or had no rival.
    pub lead: Option<Lead>,
    /// The model's own view.
    pub logprobs: Option<Logprobs>,
    /// The model's view among the tokens that the constraint allows.
    pub confidence: Option<Confidence>,
    /// The step in full.
    pub step: Option<Step>,
}

/// By how much a greedy choice beat the next candidate, after masks, bias and penalties.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lead {
    /// The token that came second.
    pub runner_up: u32,
    /// The difference of their logits, which is the log of the ratio of their probabilities.
    pub gap: f32,
}

/// A token under the model's own distribution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TokenLogprob {
    /// The token's id.
    pub id: u32,
    /// The natural logarithm of its probability.
    pub logprob: f64,
}

impl TokenLogprob {
    pub(crate) fn list(ranked: &[(u32, f32)], model: &Softmax) -> Vec<Self> {
        ranked.iter().map(|&(id, logit)| Self { id, logprob: model.logprob(logit) }).collect()
    }
}

/// The model's own distribution, before any mask or stage.
#[derive(Clone, Debug, PartialEq)]
pub struct Logprobs {
    /// Of the chosen token.
    pub logprob: f64,
    /// The likeliest tokens, likeliest first.
    pub top: Vec<TokenLogprob>,
}

/// The model's distribution over the tokens that the counted masks allow, before any stage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Confidence {
    /// Of the chosen token, among the allowed ones.
    pub probability: f64,
    /// Of the chosen token, under the model's own distribution.
    pub logprob: f64,
    /// The likeliest allowed token other than the chosen one.
    pub runner_up: Option<u32>,
    /// The model's probability for all that the counted masks removed.
    pub masked_mass: f64,
}

/// One position, from the model's logits to the draw.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// The chosen token.
    pub token: u32,
    /// Its log-probability under the model.
    pub logprob: f64,
    /// The model's first probability minus its second.
    pub margin: f64,
    /// The entropy of the model's distribution over the whole vocabulary.
    pub model_entropy_bits: f64,
    /// The entropy of the distribution that was drawn from.
    pub final_entropy_bits: f64,
    /// How many tokens that distribution had.
    pub kept: usize,
    /// The masks, then the active stages, in order.
    pub stages: Vec<StageEffect>,
    /// The model's likeliest tokens, likeliest first, then the chosen one if it is not among them.
    pub candidates: Vec<CandidateRecord>,
    /// The likeliest of the tokens that were left to draw from, likeliest first.
    pub survivors: Vec<CandidateRecord>,
    /// The random number in `[0, 1)`. `None` when greedy.
    pub draw: Option<f64>,
}

/// What one mask or stage did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct StageEffect {
    /// The mask's or the stage's name.
    pub name: String,
    /// How many candidates it left.
    pub kept: usize,
    /// The probability of the tokens that it removed, on the scale of the last softmax or renormalization.
    pub removed_mass: f64,
    /// The entropy of what it left, renormalized, in bits.
    pub entropy_bits: f64,
}

/// What became of one token.
#[derive(Clone, Debug, PartialEq)]
pub struct CandidateRecord {
    /// The token's id.
    pub id: u32,
    /// As the model gave it.
    pub logit: f32,
    /// Under the model.
    pub model_probability: f64,
    /// In the distribution that was drawn from.
    pub final_probability: f64,
    /// The name of the mask or stage that removed it.
    pub removed_by: Option<String>,
}
