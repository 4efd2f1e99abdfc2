use half::f16;
use pellucid_kernels::{Attention, Cpu, Isa, KvCache, KvShape, KvType, PAGE_TOKENS, Rows, Run};
use proptest::prelude::*;

use crate::{bits, cpu, noise, rows_of, seeded, values_of};

const KV_HEADS: usize = 2;
const PAGES: [u32; 7] = [3, 0, 6, 2, 5, 1, 4];
const SINKS: [f32; 14] = [2.0, -1.0, 200.0, -200.0, 0.0, 1.0, 3.0, 4.0, 5.0, 6.0, -2.0, -3.0, 0.5, 1.5];

struct Case {
    attention: Attention<'static>,
    shape: KvShape,
    queries: Vec<f32>,
    keys: Vec<f32>,
    values: Vec<f32>,
}

impl Case {
    /// The results from position `first` on, in chunks, in a cache whose other slots hold NaN.
    fn run(&self, cpu: &mut Cpu, first: usize, chunk: usize) -> Vec<f32> {
        let (width, kv_width) = (self.attention.heads * self.shape.head_dim, KV_HEADS * self.shape.head_dim);
        let mut cache = KvCache::new(&[KvShape { heads: 1, head_dim: 48, ..self.shape }, self.shape]);
        let mut store = |cpu: &Cpu, start: usize, keys: &[f32], values: &[f32]| {
            let run = Run { positions: start..start + keys.len() / kv_width, pages: &PAGES };
            cpu.store_kv(&mut cache, 1, &[run], &rows_of(keys, kv_width), &rows_of(values, kv_width));
        };
        let poison = vec![f32::NAN; PAGES.len() * PAGE_TOKENS * kv_width];
        store(cpu, 0, &poison, &poison);
        let needed = self.attention.window.map_or(0, |window| (first + 1).saturating_sub(window));
        store(cpu, needed, &self.keys[needed * kv_width..], &self.values[needed * kv_width..]);

        let (mut results, mut output) = (Vec::new(), Rows::default());
        for queries in self.queries[first * width..].chunks(chunk * width) {
            let start = first + results.len() / width;
            let run = Run { positions: start..start + queries.len() / width, pages: &PAGES };
            cpu.attend(&self.attention, &cache, &[run], &rows_of(queries, width), &mut output, None);
            results.extend(values_of(&output));
        }
        results
    }

    fn textbook(&self, position: usize, head: usize) -> Vec<f64> {
        let (dim, heads) = (self.shape.head_dim, self.attention.heads);
        let stored = |all: &[f32], position: usize, i: usize| {
            let own = &all[(position * KV_HEADS + head / (heads / KV_HEADS)) * dim..][..dim];
            f64::from(match self.shape.kv_type {
                KvType::F16 => f16::from_f32(own[i]).to_f32(),
                KvType::Q8_0 => {
                    let largest = own[i / 32 * 32..].iter().take(32).fold(0.0, |most, x| x.abs().max(most));
                    (own[i] * (127.0 / largest)).round_ties_even() * (largest / 127.0)
                }
                _ => own[i],
            })
        };
        let query = &self.queries[(position * heads + head) * dim..][..dim];
        let visible =
            self.attention.window.map_or(0, |window| (position + 1).saturating_sub(window))..position + 1;
        let score = |p| (0..dim).map(|i| f64::from(query[i]) * stored(&self.keys, p, i)).sum::<f64>();
        let weights: Vec<_> =
            visible.map(|p| (p, (score(p) * f64::from(self.attention.scale)).exp())).collect();
        let sink = self.attention.sinks.map_or(0.0, |sinks| f64::from(sinks[head]).exp());
        let total = sink + weights.iter().map(|(_, weight)| weight).sum::<f64>();
        (0..dim)
            .map(|i| weights.iter().map(|&(p, weight)| weight / total * stored(&self.values, p, i)).sum())
            .collect()
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn attention_is_right_and_the_same_however_it_is_run(
        (first, count) in (0..400usize, 1..40usize),
        (group, panels) in (1..8usize, 1..8usize),
        window in prop::option::of(prop_oneof![1..10usize, 10..350usize]),
        has_sinks: bool,
        kv_type in prop::sample::select(&[KvType::F16, KvType::F32, KvType::Q8_0][..]),
        (threads, chunk) in (prop_oneof![4 => 1..=4usize, 1 => Just(64)], prop_oneof![1..3usize, 3..40usize]),
    ) {
        let (heads, head_dim, length) = (group * KV_HEADS, 16 * panels, first + count);
        let case = Case {
            attention: Attention { layer: 1, heads, scale: 0.7, window, sinks: has_sinks.then_some(&SINKS) },
            shape: KvShape { heads: KV_HEADS, head_dim, kv_type, slides: window.is_some() },
            queries: noise(length * heads * head_dim, 1),
            keys: noise(length * KV_HEADS * head_dim, 2),
            values: noise(length * KV_HEADS * head_dim, 3),
        };
        let reference = case.run(&mut cpu(Isa::Scalar, 1), first, 1);
        for (index, ours) in reference.chunks(head_dim).enumerate().step_by(5) {
            let exact = case.textbook(first + index / heads, index % heads);
            prop_assert!(ours.iter().zip(exact).all(|(&ours, exact)| (f64::from(ours) - exact).abs() < 1e-5));
        }
        for isa in Isa::available() {
            prop_assert!(bits(&case.run(&mut cpu(isa, threads), first, chunk)) == bits(&reference), "{isa}");
        }
    }
}
