//! Each kernel against a plain calculation in `f64`, and every way of running it against every other.

mod attention;
mod low_rank;
mod matrices;
mod recurrent;
mod rowwise;

use std::num::NonZero;

use pellucid_kernels::{Cpu, Isa, Rows};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

fn cpu(isa: Isa, threads: usize) -> Cpu {
    Cpu::new(isa, NonZero::new(threads).unwrap()).unwrap()
}

/// Values spread over -1 to 1, different for each seed.
fn noise(count: usize, seed: u64) -> Vec<f32> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let mut next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    (0..count).map(|_| next()).collect()
}

fn rows_of(values: &[f32], width: usize) -> Rows {
    let mut rows = Rows::default();
    rows.reshape(values.len() / width, width);
    values.chunks(width).enumerate().for_each(|(index, row)| rows.row_mut(index).copy_from_slice(row));
    rows
}

fn values_of(rows: &Rows) -> Vec<f32> {
    (0..rows.count()).flat_map(|index| rows.row(index).to_vec()).collect()
}

fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}
