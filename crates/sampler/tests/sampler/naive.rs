//! A sampler that sorts everything and works in `f64`: slow, and plainly the definitions.

use pellucid_sampler::{Order, Purpose};

use crate::support::Case;

pub fn softmax(logits: &[f64]) -> Vec<f64> {
    let max = logits.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = logits.iter().map(|x| libm::exp(x - max)).sum();
    logits.iter().map(|x| libm::exp(x - max) / total).collect()
}

/// Whether `a` is above `b`; `None` if they are so close that rounding would decide.
fn above(a: f64, b: f64) -> Option<bool> {
    ((a - b).abs() > 1e-6 * a.abs().max(b.abs())).then_some(a > b)
}

/// How many of `probabilities` it takes to pass `p`.
fn count_to_pass(probabilities: &[f64], p: f64) -> Option<usize> {
    let mut sum = 0.0;
    for (index, probability) in probabilities.iter().enumerate() {
        sum += probability;
        if above(sum, p)? {
            return Some(index + 1);
        }
    }
    Some(probabilities.len())
}

/// A token's logit after bias, penalties and DRY (without breakers), in `f32` so that ties fall alike.
fn adjusted(case: &Case, id: u32) -> f32 {
    let (s, history) = (&case.settings, [&case.prompt[..], &case.output].concat());
    let mut x = case.logits[id as usize]
        + s.biases("logit_bias").get(&pellucid_sampler::TokenName::Id(id)).map_or(0.0, |&bias| bias as f32);
    if history.contains(&id) {
        x = if x < 0.0 {
            x * *s.number("repetition_penalty") as f32
        } else {
            x / *s.number("repetition_penalty") as f32
        };
    }
    let count = case.output.iter().filter(|&&token| token == id).count();
    if count > 0 {
        x = x - count as f32 * *s.number("frequency_penalty") as f32 - *s.number("presence_penalty") as f32;
    }
    let repeat =
        |at: usize| history[..at].iter().rev().zip(history.iter().rev()).take_while(|(a, b)| a == b).count();
    let longest = (1..history.len()).filter(|&at| history[at] == id).map(repeat).max();
    match longest.map(|length| length as i64 - *s.integer("dry_allowed_length")) {
        Some(excess @ 0..) => {
            x - (*s.number("dry_multiplier") * libm::pow(*s.number("dry_base"), excess as f64)) as f32
        }
        _ => x,
    }
}

/// The surviving ids and their probabilities, by id; `None` if a comparison was too close to call.
pub fn distribution(case: &Case, allowed: impl Fn(u32) -> bool) -> Option<Vec<(u32, f64)>> {
    let s = &case.settings;
    let ids = (0..case.logits.len() as u32).filter(|&id| allowed(id));
    let mut line: Vec<_> = ids.map(|id| (id, adjusted(case, id))).collect();
    let logits = |line: &[(u32, f32)]| line.iter().map(|&(_, x)| f64::from(x)).collect::<Vec<_>>();
    let stages = match *s.order("sampler_order") {
        Order::LlamaCpp => ["sigma", "k", "typical", "p", "min", "xtc", "temperature"],
        _ => ["temperature", "sigma", "k", "p", "min", "typical", "xtc"],
    };
    let mut first_softmax = Vec::new();
    for stage in stages {
        line.sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap().then(a.0.cmp(&b.0)));
        let (x, n) = (logits(&line), line.len() as f64);
        let p = softmax(&x);
        if stage == "sigma" {
            first_softmax.clone_from(&p);
        }
        let count_above = |values: &[f64], floor| {
            values.iter().try_fold(0, |n, &v| Some(n + usize::from(above(v, floor)?)))
        };
        match stage {
            "temperature" if *s.number("temperature") == 0.0 => line.truncate(1),
            "temperature" => line.iter_mut().for_each(|(_, x)| *x /= *s.number("temperature") as f32),
            "sigma" if *s.number("top_n_sigma") > 0.0 && x[0] != x[x.len() - 1] => {
                let mean = x.iter().sum::<f64>() / n;
                let deviation = (x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / n).sqrt();
                line.truncate(count_above(&x, x[0] - *s.number("top_n_sigma") * deviation)?);
            }
            "k" if *s.integer("top_k") > 0 => line.truncate(*s.integer("top_k") as usize),
            "p" if *s.number("top_p") < 1.0 => {
                let p = if *s.order("sampler_order") == Order::Default { &first_softmax } else { &p };
                line.truncate(count_to_pass(p, *s.number("top_p"))?);
            }
            "min" if *s.number("min_p") > 0.0 => line.truncate(count_above(&p, p[0] * *s.number("min_p"))?),
            "typical" if *s.number("typical_p") < 1.0 => {
                let entropy: f64 = p.iter().filter(|&&p| p > 0.0).map(|&p| -p * libm::log(p)).sum();
                let distance = |place: usize| (-libm::log(p[place]) - entropy).abs();
                let mut places: Vec<_> = (0..p.len()).collect();
                places.sort_by(|&a, &b| distance(a).total_cmp(&distance(b)));
                let keep = count_to_pass(
                    &places.iter().map(|&place| p[place]).collect::<Vec<_>>(),
                    *s.number("typical_p"),
                )?;
                let last = places[keep - 1];
                if places
                    .iter()
                    .any(|&other| x[other] != x[last] && (distance(other) - distance(last)).abs() < 1e-5)
                {
                    return None;
                }
                line = places[..keep].iter().map(|&place| line[place]).collect();
            }
            "xtc" if case.key.uniform(Purpose::Xtc) < *s.number("xtc_probability") => {
                line.drain(..count_above(&p, *s.number("xtc_threshold"))?.saturating_sub(1));
            }
            _ => {}
        }
    }
    line.sort_by_key(|&(id, _)| id);
    Some(line.iter().map(|&(id, _)| id).zip(softmax(&logits(&line))).collect())
}

pub fn draw(distribution: &[(u32, f64)], fraction: f64) -> Option<u32> {
    let probabilities: Vec<_> = distribution.iter().map(|&(_, p)| p).collect();
    Some(distribution[count_to_pass(&probabilities, fraction)? - 1].0)
}
