use pellucid_kernels::{Cpu, DeltaRule, DeltaRun, Isa, Rows};
use proptest::prelude::*;

use crate::{bits, cpu, noise, rows_of, seeded, values_of};

/// Each call starts at the first token that is not in the state, and leaves `lag` of its own out of it.
fn run(cpu: &Cpu, rule: &DeltaRule, qkv: &[f32], gates: &[f32], chunk: usize, lag: usize) -> Vec<f32> {
    let (channels, gate_width, width) =
        (rule.channels(), 2 * rule.value_heads, rule.value_heads * rule.value_dim);
    let (mut state, mut output, mut results, mut start) = (Rows::default(), Rows::default(), Vec::new(), 0);
    state.reshape(rule.state_shape().0, rule.state_shape().1);
    while results.len() / width < qkv.len() / channels {
        let end = (results.len() / width + chunk).min(qkv.len() / channels);
        let committed = (end - start).saturating_sub(lag);
        let runs = vec![DeltaRun { tokens: end - start, committed, state: &mut state }];
        let mut qkv = rows_of(&qkv[start * channels..end * channels], channels);
        cpu.delta_rule(
            rule,
            runs,
            &mut qkv,
            &rows_of(&gates[start * gate_width..end * gate_width], gate_width),
            &mut output,
        );
        results.extend(&values_of(&output)[results.len() - start * width..]);
        start += committed;
    }
    results
}

/// One value column of one head, for every token.
fn textbook(rule: &DeltaRule, qkv: &[f32], gates: &[f32], head: usize, column: usize) -> Vec<f64> {
    let DeltaRule { key_heads, value_heads, key_dim, value_dim, heads_take_turns } = *rule;
    let key_head = if heads_take_turns { head % key_heads } else { head * key_heads / value_heads };
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut state = vec![0.0; key_dim];
    let tokens = qkv.chunks(rule.channels()).zip(gates.chunks(2 * value_heads));
    let output = |(token, gates): (&[f32], &[f32])| {
        let [query, key] = [key_head, key_heads + key_head].map(|head| {
            let values: Vec<f64> = token[head * key_dim..][..key_dim].iter().map(|&x| x.into()).collect();
            values.iter().map(|x| x / (dot(&values, &values) + 1e-6).sqrt()).collect::<Vec<_>>()
        });
        state.iter_mut().for_each(|x| *x *= f64::from(gates[head]));
        let error = f64::from(token[2 * key_heads * key_dim + head * value_dim + column]) - dot(&state, &key);
        state
            .iter_mut()
            .zip(&key)
            .for_each(|(x, key)| *x += key * error * f64::from(gates[value_heads + head]));
        dot(&state, &query) / (key_dim as f64).sqrt()
    };
    tokens.map(output).collect()
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn the_delta_rule_is_right_and_the_same_however_it_is_run(
        (key_heads, group, key_panels, value_panels) in (1..3usize, 1..4usize, 1..4usize, 1..3usize),
        heads_take_turns: bool,
        (tokens, chunk, lag, threads) in (1..40usize, 1..12usize, 0..5usize, 1..=4usize),
    ) {
        let (value_heads, key_dim, value_dim) = (key_heads * group, 16 * key_panels, 16 * value_panels);
        let rule = DeltaRule { key_heads, value_heads, key_dim, value_dim, heads_take_turns };
        let qkv = noise(tokens * rule.channels(), 1);
        let gates: Vec<_> = noise(tokens * 2 * value_heads, 2).iter().map(|x| 1.0 - x * x).collect();
        let reference = run(&cpu(Isa::Scalar, 1), &rule, &qkv, &gates, 1, 0);
        for index in (0..value_heads * value_dim).step_by(7) {
            let ours = reference[index..].iter().step_by(value_heads * value_dim);
            let exact = textbook(&rule, &qkv, &gates, index / value_dim, index % value_dim);
            prop_assert!(ours.zip(exact).all(|(&ours, exact)| (f64::from(ours) - exact).abs() < 1e-6));
        }
        for isa in Isa::available() {
            prop_assert!(bits(&run(&cpu(isa, threads), &rule, &qkv, &gates, chunk, lag)) == bits(&reference), "{isa}");
        }
    }
}

#[test]
fn a_convolution_reads_the_rows_up_to_each_last_one() {
    let input: Vec<f32> = (0..5).flat_map(|row| [row as f32; 20]).collect();
    let taps = rows_of(&[[100.0; 16], [10.0; 16], [1.0; 16]].concat(), 16);
    for isa in Isa::available() {
        let mut output = Rows::default();
        cpu(isa, 1).convolve(&taps, &rows_of(&input, 20), &[2, 4], &mut output);
        assert_eq!(values_of(&output), [[12.0; 16], [234.0; 16]].concat());
    }
}
