//! Times one call of the sampler: `cargo bench -p pellucid-sampler`.

#[path = "../tests/sampler/json.rs"]
mod json;

use std::hint::black_box;
use std::time::Instant;

use pellucid_sampler::{
    DrawKey, History, Mask, MaskRule, Position, Purpose, Sampler, Scratch, Vocabulary, Wanted,
};
use serde_json::json;

const CALLS: u64 = 101;

/// Probabilities that fall as `rank ^ -exponent`, in random order of id.
fn zipf(size: usize, exponent: f64) -> Vec<f32> {
    let mut logits: Vec<_> =
        (1..=size).map(|rank| (20.0 - exponent * libm::log(rank as f64)) as f32).collect();
    for index in 1..size {
        let fraction = DrawKey { index: index as u64, ..DrawKey::default() }.uniform(Purpose::Token);
        logits.swap(index, (fraction * (index + 1) as f64) as usize);
    }
    logits
}

fn median_microseconds(sampler: &Sampler, mut position: Position, wanted: Wanted) -> u128 {
    let mut scratch = Scratch::default();
    let time = |index| {
        position.key.index = index;
        let start = Instant::now();
        black_box(sampler.sample(&position, wanted, &mut scratch).expect("the logits are finite"));
        start.elapsed().as_micros()
    };
    let mut times: Vec<_> = (0..CALLS).map(time).collect();
    times.sort_unstable();
    times[times.len() / 2]
}

fn main() {
    let nothing = Wanted::default();
    let chat = json!({"temperature": 0.7, "top_p": 0.95});
    let repeats =
        json!({"top_p": 0.95, "repetition_penalty": 1.1, "dry_multiplier": 0.8, "dry_penalty_last_n": -1});
    let cases = [
        ("greedy", json!({"temperature": 0}), false, nothing),
        ("no stage", json!({}), false, nothing),
        ("top_p 0.95", json!({"top_p": 0.95}), false, nothing),
        ("top_k 40", json!({"top_k": 40}), false, nothing),
        ("min_p 0.05", json!({"min_p": 0.05}), false, nothing),
        ("typical_p 0.9", json!({"typical_p": 0.9}), false, nothing),
        ("top_n_sigma 1", json!({"top_n_sigma": 1}), false, nothing),
        ("top_p, penalty, DRY", repeats, false, nothing),
        ("chat", chat.clone(), false, nothing),
        ("chat, mask, confidence", chat.clone(), true, Wanted { confidence: Some(1), ..nothing }),
        ("chat, trace 10", chat, false, Wanted { trace: Some(10), ..nothing }),
    ];
    let history: Vec<u32> = (0..4096).map(|index| index * index % 1009).collect();

    for size in [49_152, 151_936] {
        let vocabulary = Vocabulary::new((0..size).map(|id| format!(" {id}")));
        // Top-p 0.95 keeps about 10 tokens, about 1,000, and nearly all.
        let rows = [2.1, 1.38, 0.01].map(|exponent| zipf(size, exponent));
        let allowed = vec![0x7fff_fdff; size.div_ceil(32)];
        let mask = [Mask { name: "constraint", rule: MaskRule::Allowed, numbers: allowed }];
        println!("\n{:<24}{:>8}{:>8}{:>8}", format!("{size} logits, µs"), "peaked", "open", "flat");
        for (name, settings, masked, wanted) in &cases {
            let settings = json::settings_of(settings);
            let sampler = Sampler::new(&settings, &vocabulary, &[]).expect("the values are in range");
            let [peaked, open, flat] = rows.each_ref().map(|logits| {
                let (history, masks) = (History::new(&history, 2048), &mask[..usize::from(*masked)]);
                median_microseconds(
                    &sampler,
                    Position { logits, history, masks, key: DrawKey::default() },
                    *wanted,
                )
            });
            println!("{name:<24}{peaked:>8}{open:>8}{flat:>8}");
        }
    }
}
