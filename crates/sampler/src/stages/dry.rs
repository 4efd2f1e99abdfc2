use super::{Context, Rule};
use crate::settings::MAX_BREAKER_BYTES;
use crate::{Candidates, SampleError, Settings, Vocabulary};

/// Don't Repeat Yourself: penalises a token that would extend a run which has occurred before, by
/// `multiplier * base ^ (length - allowed_length)`.
///
/// A run does not reach back across a sequence breaker, and a token that holds one is never penalised.
pub struct Dry {
    multiplier: f64,
    base: f64,
    allowed_length: usize,
    window: usize,
    breakers: Vec<String>,
    vocabulary: Vocabulary,
}

impl Dry {
    pub fn new(settings: &Settings, vocabulary: &Vocabulary) -> Option<Self> {
        (settings.dry_multiplier > 0.0 && settings.dry_penalty_last_n != 0).then(|| Self {
            multiplier: settings.dry_multiplier,
            base: settings.dry_base,
            allowed_length: settings.dry_allowed_length.try_into().unwrap_or(usize::MAX),
            window: settings.dry_penalty_last_n.try_into().unwrap_or(usize::MAX),
            breakers: settings.dry_sequence_breakers.clone(),
            vocabulary: vocabulary.clone(),
        })
    }

    /// Whether a breaker ends within the bytes of `text` from `start` on.
    fn breaks(&self, text: &[u8], start: usize) -> bool {
        let ends_at = |last: usize, breaker: &[u8]| {
            breaker.last() == text.get(last) && text[..=last].ends_with(breaker)
        };
        (start..text.len()).any(|last| self.breakers.iter().any(|breaker| ends_at(last, breaker.as_bytes())))
    }

    /// How many of the last `most` tokens come after the last breaker, which may span tokens.
    fn unbroken(&self, tokens: &[u32], most: usize) -> usize {
        let recent = &tokens[tokens.len().saturating_sub(most + MAX_BREAKER_BYTES)..];
        let mut text: Vec<u8> = recent.iter().flat_map(|&id| self.vocabulary.bytes(id)).copied().collect();
        for (count, &id) in recent.iter().rev().take(most).enumerate() {
            let start = text.len() - self.vocabulary.bytes(id).len();
            if self.breaks(&text, start) {
                return count;
            }
            text.truncate(start);
        }
        most
    }
}

impl Rule for Dry {
    fn apply(&self, candidates: &mut Candidates, context: &mut Context) -> Result<(), SampleError> {
        let tokens = context.history.tokens();
        let tokens = &tokens[tokens.len().saturating_sub(self.window)..];
        let repeats = repeat_lengths(tokens);
        let limit = self.unbroken(tokens, repeats.iter().copied().max().unwrap_or(0));

        let tally = &mut *context.tally;
        tally.cover(candidates.vocabulary_size());
        for (back, &length) in repeats.iter().enumerate().skip(1) {
            if let Some(excess) = length.min(limit).checked_sub(self.allowed_length) {
                tally.update(tokens[tokens.len() - back], |longest| longest.max(excess + 1));
            }
        }
        tally.drain(|id, excess_plus_one| {
            if !self.breaks(self.vocabulary.bytes(id), 0) {
                let penalty = self.multiplier * libm::pow(self.base, (excess_plus_one - 1) as f64);
                candidates.nudge(id, |logit| logit - penalty as f32);
            }
        });
        Ok(())
    }
}

/// For each distance `back`, how many of the last tokens also stand `back` places earlier.
///
/// This is the Z-function of the reversed tokens: what an earlier match has covered is not compared again,
/// so the time is linear.
fn repeat_lengths(tokens: &[u32]) -> Vec<usize> {
    let from_end = |back: usize| tokens[tokens.len() - 1 - back];
    let mut lengths = vec![0; tokens.len()];
    let mut covered = 0..0;
    for back in 1..tokens.len() {
        let known = covered.contains(&back).then(|| lengths[back - covered.start].min(covered.end - back));
        let mut length = known.unwrap_or(0);
        while back + length < tokens.len() && from_end(length) == from_end(back + length) {
            length += 1;
        }
        lengths[back] = length;
        if back + length > covered.end {
            covered = back..back + length;
        }
    }
    lengths
}
