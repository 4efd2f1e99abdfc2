use super::{Builtin, Context, Role, rule_if};
use crate::{Candidates, Domain, Parameter, Vocabulary};

const MAX_BREAKER_BYTES: usize = 40;

pub(super) const STAGE: Builtin = Builtin {
    name: "dry",
    role: Role::Adjusts,
    parameters: &[
        Parameter::number("dry_multiplier", 0.0, 0.0..=100.0)
            .help("The penalty for extending a repeated sequence; 0 is off."),
        Parameter::number("dry_base", 1.75, 1.0..=100.0)
            .help("How fast DRY's penalty grows with the length of the repeat."),
        Parameter::new("dry_allowed_length", Domain::Integer { default: 2, least: 0 })
            .help("The length from which DRY penalizes a repeat."),
        Parameter::new("dry_penalty_last_n", Domain::Integer { default: 64, least: -1 })
            .help("How many tokens DRY looks back; -1 is all of them."),
        Parameter::new(
            "dry_sequence_breakers",
            Domain::Texts { default: &["\n", ":", "\"", "*"], most: 64, most_bytes: MAX_BREAKER_BYTES },
        )
        .help("Strings across which DRY sees no repeat."),
    ],
    build: |settings, vocabulary| {
        let dry = Dry {
            multiplier: *settings.number("dry_multiplier"),
            base: *settings.number("dry_base"),
            allowed_length: usize::try_from(*settings.integer("dry_allowed_length")).unwrap_or(usize::MAX),
            window: usize::try_from(*settings.integer("dry_penalty_last_n")).unwrap_or(usize::MAX),
            breakers: settings.texts("dry_sequence_breakers").to_vec(),
            vocabulary: vocabulary.clone(),
        };
        rule_if(dry.multiplier > 0.0 && dry.window != 0, move |candidates, context| {
            dry.apply(candidates, context)
        })
    },
};

/// Don't Repeat Yourself: penalises a token that would extend a run which has occurred before, by
/// `multiplier * base ^ (length - allowed_length)`.
///
/// A run does not reach back across a sequence breaker, and a token that holds one is never penalised.
struct Dry {
    multiplier: f64,
    base: f64,
    allowed_length: usize,
    window: usize,
    breakers: Vec<String>,
    vocabulary: Vocabulary,
}

impl Dry {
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

    fn apply(&self, candidates: &mut Candidates, context: &mut Context) {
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
