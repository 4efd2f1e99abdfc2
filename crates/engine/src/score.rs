//! How likely the model finds a given text.

use serde::Serialize;

use crate::runtime::Observation;
use crate::{Engine, Result};

/// The model's view of each token of a text.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// The tokens, in order.
    pub tokens: Vec<ScoredToken>,
    /// The exponential of the mean negative log-probability. A text of one token has none.
    pub perplexity: Option<f64>,
}

/// One token, given those before it. The first has no figures.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ScoredToken {
    /// Its index in the vocabulary.
    pub id: u32,
    /// Its text, with U+FFFD for part of a character.
    pub text: String,
    /// Its natural log-probability.
    pub logprob: Option<f64>,
    /// 1 if it was the likeliest token, 2 if the next, and so on.
    pub rank: Option<usize>,
    /// The entropy of the distribution that it came from.
    pub entropy_bits: Option<f64>,
}

impl Engine {
    /// Scores each of `tokens`, with the same bits that generating it would report.
    ///
    /// # Errors
    /// If there are no tokens, too many, or one outside the vocabulary, or if a logit is not a number.
    pub fn score(&self, tokens: &[u32]) -> Result<Score> {
        self.check_tokens(tokens)?;
        let unscored =
            |&id: &u32| ScoredToken { id, text: self.tokenizer().token(id).text, ..Default::default() };
        let mut score = Score { tokens: tokens.iter().map(unscored).collect(), perplexity: None };
        if tokens.len() == 1 {
            return Ok(score);
        }

        let (following, vocab) = (tokens[1..].to_vec(), self.shared.defaults.vocab);
        let observation = Observation {
            tokens: tokens[..following.len()].to_vec(),
            logits_from: 0,
            taps: None,
            intervention: self.intervention(),
        };
        let figures = self
            .shared
            .runtime
            .observe(observation, &self.cancelled, move |position, logits, scratch| {
                Ok(pellucid_sampler::score(&logits[..vocab], following[position], 0, scratch)?)
            })?
            .rows;
        for (token, figures) in score.tokens[1..].iter_mut().zip(&figures) {
            token.logprob = Some(figures.logprob);
            token.rank = Some(figures.rank);
            token.entropy_bits = Some(figures.entropy_bits);
        }
        let total: f64 = figures.iter().map(|figures| figures.logprob).sum();
        score.perplexity = Some(libm::exp(-total / figures.len() as f64));
        Ok(score)
    }
}
