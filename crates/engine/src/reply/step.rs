//! What is known about one token: its log-probability, or its whole step through the sampler.

pub use pellucid_sampler::StageEffect;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A token of the vocabulary.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Token {
    /// Its index in the vocabulary.
    pub id: u32,
    /// Its bytes as text, with U+FFFD where they hold only part of a character.
    pub text: String,
    /// Its exact bytes. In a reply they are what the token added, so that they join to the text: none for
    /// an end-of-sequence token, and less where a stop string or token healing cuts it.
    #[schema(value_type = Vec<u32>)]
    pub bytes: Vec<u8>,
}

impl Token {
    /// The token with this id and these bytes.
    pub fn new(id: u32, bytes: &[u8]) -> Self {
        Self { id, text: String::from_utf8_lossy(bytes).into_owned(), bytes: bytes.to_vec() }
    }
}

/// A token's log-probability under the model itself, before any stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Logprob {
    /// The token at this position.
    pub token: Token,
    /// Its natural log-probability. Only a prompt's first token has none.
    pub logprob: Option<f64>,
    /// The `top_logprobs` likeliest tokens at this position, likeliest first.
    pub top: Vec<TopLogprob>,
}

/// One of the likeliest tokens at a position.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TopLogprob {
    /// The token.
    pub token: Token,
    /// Its natural log-probability under the model.
    pub logprob: f64,
}

/// One token's way through the sampler.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Step {
    /// The token that was chosen.
    pub token: Token,
    /// Its log-probability under the model.
    pub logprob: f64,
    /// The model's first probability minus its second.
    pub margin: f64,
    /// The model's distribution, over the whole vocabulary.
    pub model: ModelSpread,
    /// The distribution that was drawn from.
    pub r#final: FinalSpread,
    /// The active stages, in order.
    pub stages: Vec<StageEffect>,
    /// The likeliest candidates.
    pub candidates: Vec<Candidate>,
    /// The likeliest of the tokens that were left to draw from, likeliest first.
    #[serde(default)]
    pub survivors: Vec<Candidate>,
    /// The uniform number that picked the token, or none when greedy.
    pub draw: Option<f64>,
}

/// How undecided the model was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ModelSpread {
    /// The entropy, in bits.
    pub entropy_bits: f64,
    /// How many equally likely tokens would have that entropy.
    pub effective_choices: f64,
}

/// How undecided the sampler was after its last stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FinalSpread {
    /// The entropy, in bits.
    pub entropy_bits: f64,
    /// How many equally likely tokens would have that entropy.
    pub effective_choices: f64,
    /// The tokens that were left.
    pub kept: usize,
}

/// A token that could have been chosen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Candidate {
    /// Its index in the vocabulary.
    pub id: u32,
    /// Its text.
    pub text: String,
    /// The model's logit.
    pub logit: f64,
    /// Its probability under the model.
    pub model_probability: f64,
    /// Its probability in the draw.
    pub final_probability: f64,
    /// The stage that removed it, if one did.
    pub removed_by: Option<String>,
}
