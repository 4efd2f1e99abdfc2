//! The random numbers, and the tokens that they pick.

use pellucid_sampler::{DrawKey, History, MaskRule, Position, Purpose, Scratch, Wanted};
use serde_json::json;

use crate::recorded::recording;
use crate::support::Case;

const DRAWS: u64 = 100_000;

/// Draws from a case under any key, with nothing reported.
fn drawer<'a>(case: &'a Case) -> impl FnMut(DrawKey) -> u32 + 'a {
    let (sampler, mut scratch) = (case.sampler().unwrap(), Scratch::default());
    move |key| {
        let position =
            Position { logits: &case.logits, history: History::new(&[], 0), masks: &case.masks, key };
        sampler.sample(&position, Wanted::default(), &mut scratch).unwrap().unwrap().token
    }
}

/// Pearson's statistic over its critical value at p = 0.001 (by Wilson and Hilferty), so under 1 passes.
/// Tokens that are expected under five times share one cell.
fn chi_square(tokens: impl Iterator<Item = u32>, probabilities: &[f64]) -> f64 {
    let mut counts = vec![0.0; probabilities.len()];
    for token in tokens {
        assert!(probabilities[token as usize] > 0.0, "token {token} was removed");
        counts[token as usize] += 1.0;
    }
    let total: f64 = counts.iter().sum();
    let cells = counts.into_iter().zip(probabilities.iter().map(|p| p * total));
    let (mut cells, rare): (Vec<_>, Vec<_>) = cells.partition(|&(_, expected)| expected >= 5.0);
    let pooled = rare.iter().fold((0.0, 0.0), |sum, cell| (sum.0 + cell.0, sum.1 + cell.1));
    cells.extend((pooled.1 > 0.0).then_some(pooled));
    let statistic: f64 = cells.iter().map(|(seen, expected)| (seen - expected).powi(2) / expected).sum();
    let freedom = (cells.len() - 1) as f64;
    let spread = 2.0 / (9.0 * freedom);
    statistic / (freedom * (1.0 - spread + 3.0902 * spread.sqrt()).powi(3))
}

fn keys(seed: u64) -> impl Iterator<Item = DrawKey> {
    (0..DRAWS).map(move |index| DrawKey { seed, index, ..DrawKey::default() })
}

/// The values are from `openssl enc -chacha20`, with the same key and a zero IV.
#[test]
fn the_random_numbers_are_chacha20s() {
    let at =
        |seed, choice, index, attempt, purpose| DrawKey { seed, choice, index, attempt }.uniform(purpose);
    assert_eq!(at(0, 0, 0, 0, Purpose::Token), 0.5634451882632473);
    assert_eq!(at(7, 0, 0, 0, Purpose::Token), 0.2679482935290153);
    assert_eq!(at(7, 1, 0, 0, Purpose::Token), 0.2728305348948551);
    assert_eq!(at(7, 0, 1, 0, Purpose::Token), 0.4374710997172483);
    assert_eq!(at(7, 0, 0, 1, Purpose::Token), 0.04345563359084503);
    assert_eq!(at(7, 0, 0, 0, Purpose::Xtc), 0.8648076202732311);
    assert_eq!(at(u64::MAX, 3, 1 << 40, 9, Purpose::Token), 0.8882442355611783);
}

#[test]
fn draws_follow_the_reported_distribution() {
    let logits = &recording().rows[0].logits[..300];
    for settings in [json!({"temperature": 1.5}), json!({"temperature": 1.2, "top_k": 50, "top_p": 0.95})] {
        let case = Case::new(logits, settings);
        let ratio = chi_square(keys(1).map(drawer(&case)), &case.probabilities());
        assert!(ratio < 1.0, "{ratio}");
    }
}

#[test]
fn draws_after_a_rewind_are_unbiased() {
    let first = Case::weighted(&[0.1, 0.05, 0.7, 0.05, 0.1], json!({}));
    let second = first.clone().mask("bans", MaskRule::Forbidden, &[2]);
    let redrawn_at = |attempt| {
        let mut draw = drawer(&first);
        let keys = (0..).map(|seed| DrawKey { seed, ..DrawKey::default() });
        let rewound = keys.filter(|&key| draw(key) == 2).take(DRAWS as usize);
        chi_square(
            rewound.map(|key| DrawKey { attempt, ..key }).map(drawer(&second)),
            &second.probabilities(),
        )
    };
    assert!(redrawn_at(1) < 1.0);
    assert!(redrawn_at(0) > 10.0, "using the number again should show as a bias");
}

#[test]
fn xtcs_coin_is_independent_of_the_draw() {
    let case = Case::weighted(&[0.5, 0.3, 0.2], json!({"xtc_probability": 0.25, "xtc_threshold": 0.25}));
    let mixture = [0.75 * 0.5, 0.75 * 0.3 + 0.25 * 0.6, 0.75 * 0.2 + 0.25 * 0.4];
    assert!(chi_square(keys(2).map(drawer(&case)), &mixture) < 1.0);
}

#[test]
fn choices_are_independent() {
    let case = Case::new(&[0.0; 4], json!({}));
    let mut draw = drawer(&case);
    let pairs = keys(7).map(|key| 4 * draw(key) + draw(DrawKey { choice: 1, ..key }));
    assert!(chi_square(pairs, &[1.0 / 16.0; 16]) < 1.0);
}

/// If this hash has to change, so does the decoding version in the fingerprint.
#[test]
fn seeded_replies_never_change() {
    let rows = recording().rows;
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    for order in ["default", "transformers", "llama.cpp"] {
        let settings = json!({
            "logit_bias": {"3": 4}, "repetition_penalty": 1.1, "frequency_penalty": 0.1, "dry_multiplier": 0.8,
            "temperature": 1.3, "top_n_sigma": 3, "top_k": 80, "top_p": 0.9, "min_p": 0.005, "typical_p": 0.95,
            "xtc_probability": 0.3, "sampler_order": order,
        });
        let mut case = Case::new(&rows[0].logits, settings);
        for index in 0..100 {
            case.logits.clone_from(&rows[index % rows.len()].logits);
            case.key = DrawKey { seed: 7, index: index as u64, ..DrawKey::default() };
            let token = case.sample_in(Wanted::default(), &mut Scratch::default()).unwrap().unwrap().token;
            case.output.push(token);
            hash = (hash ^ u64::from(token)).wrapping_mul(0x100_0000_01b3);
        }
    }
    assert_eq!(format!("{hash:016x}"), "c20584d5c8cd11e9");
}
