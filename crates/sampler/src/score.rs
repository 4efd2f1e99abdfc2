//! How the model rates a token that is already given.

use crate::{SampleError, Scratch, TokenLogprob, select};

/// A given token under the model's own distribution.
#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    /// The same bits that sampling this token would report.
    pub logprob: f64,
    /// 1 for the likeliest token. A tie goes to the lowest id.
    pub rank: usize,
    /// Of the whole distribution.
    pub entropy_bits: f64,
    /// The likeliest tokens, likeliest first.
    pub top: Vec<TokenLogprob>,
}

/// Scores `token` against `logits`, and lists the `top` likeliest tokens.
///
/// # Errors
/// If a logit is NaN or plus infinity, none is finite, or `token` has no logit.
pub fn score(logits: &[f32], token: u32, top: usize, scratch: &mut Scratch) -> Result<Score, SampleError> {
    let &logit = logits.get(token as usize).ok_or(SampleError::UnknownToken { token, size: logits.len() })?;
    let candidates = &mut scratch.candidates;
    candidates.load(logits)?;
    let model = candidates.softmax();
    let (before, after) = logits.split_at(token as usize);
    Ok(Score {
        logprob: model.logprob(logit),
        rank: 1 + select::count(before, |x| x >= logit) + select::count(after, |x| x > logit),
        entropy_bits: model.entropy_bits(),
        top: TokenLogprob::list(&candidates.ranked(top), &model),
    })
}
