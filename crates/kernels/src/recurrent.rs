//! The kernels of layers that keep a state: a short convolution over positions, and the gated delta rule.
//!
//! The recurrence runs token by token, in prefill too. Its chunked form would be faster on a GPU, but reorders
//! sums, so that a logit would depend on where the chunks were cut.

use std::ops::Range;

use crate::cpu::Cpu;
use crate::isa::dispatch;
use crate::memory::Disjoint;
use crate::rows::{Rows, vectors, vectors_mut};
use crate::simd::{LANES, Lanes, Simd, sum_lanes};

/// Added to the squared length of a query or a key, before it is scaled to a length of one.
const LENGTH_EPSILON: f32 = 1e-6;

/// The shape of a layer's recurrence. Each value head has a matrix `S`, which maps keys to values. A token
/// decays it, corrects what it gives for the token's key, and reads it with the token's query:
///
/// ```text
/// S ← decay · S        S ← S + key ⊗ (value - Sᵀ key) · rate        output = Sᵀ query
/// ```
#[derive(Clone, Copy, Debug)]
pub struct DeltaRule {
    /// Heads of queries, and of keys.
    pub key_heads: usize,
    /// A multiple of `key_heads`.
    pub value_heads: usize,
    /// The width of a query or a key, a multiple of [`LANES`].
    pub key_dim: usize,
    /// The width of a value, likewise.
    pub value_dim: usize,
    /// Whether value heads take the key heads in turn, rather than each key head serving neighbours.
    pub heads_take_turns: bool,
}

impl DeltaRule {
    /// The width of a token's queries, keys and values, which lie in that order.
    pub fn channels(&self) -> usize {
        2 * self.key_heads * self.key_dim + self.value_heads * self.value_dim
    }

    /// The rows and the width of a state. A row is `[key_dim][lane]`, for one panel of a head's value columns.
    pub fn state_shape(&self) -> (usize, usize) {
        (self.value_heads * self.value_dim / LANES, self.key_dim * LANES)
    }

    fn key_head(&self, value_head: usize) -> usize {
        if self.heads_take_turns {
            value_head % self.key_heads
        } else {
            value_head / (self.value_heads / self.key_heads)
        }
    }
}

/// Consecutive tokens of one sequence, and the state before them.
pub struct DeltaRun<'a> {
    /// How many rows they take.
    pub tokens: usize,
    /// How many of them are to be left in the state. The others work on a copy.
    pub committed: usize,
    /// Of [`DeltaRule::state_shape`].
    pub state: &'a mut Rows,
}

impl Cpu {
    /// Convolves each column over the rows. `taps` has a row of weights for each position, oldest first, and
    /// output `i` reads the rows of `input` up to `lasts[i]`.
    pub fn convolve(&self, taps: &Rows, input: &Rows, lasts: &[usize], output: &mut Rows) {
        output.reshape(lasts.len(), taps.width());
        assert!(taps.width() <= input.width());
        let backend = self.backend;
        self.update_rows(output, |index, row| {
            row.fill(0.0);
            for tap in 0..taps.count() {
                let (weights, values) = (taps.row(tap), input.row(lasts[index] + 1 + tap - taps.count()));
                dispatch!(backend, |s| {
                    for ((sum, weight), value) in
                        vectors_mut(row).iter_mut().zip(vectors(weights)).zip(values.as_chunks().0)
                    {
                        *sum = s.lanes(s.mul_add(s.load(weight), s.load(value), s.load(sum)));
                    }
                });
            }
        });
    }

    /// Runs the recurrence over `qkv`, whose queries and keys are normalized on the way. A row of `gates` has
    /// each value head's decay, and then each one's rate.
    pub fn delta_rule(
        &self,
        rule: &DeltaRule,
        runs: Vec<DeltaRun<'_>>,
        qkv: &mut Rows,
        gates: &Rows,
        output: &mut Rows,
    ) {
        assert_eq!((qkv.width(), gates.width()), (rule.channels(), 2 * rule.value_heads));
        let backend = self.backend;
        self.update_rows(qkv, |_, row| dispatch!(backend, |s| normalize_heads(s, rule, row)));

        let (panels, width) = rule.state_shape();
        let mut end = 0;
        let runs = runs.into_iter().map(|DeltaRun { tokens, committed, state }| {
            assert!((state.count(), state.width()) == (panels, width) && committed <= tokens);
            end += tokens;
            (end - tokens..end, committed, state.stride(), Disjoint::new(state.padded_mut()))
        });
        let runs: Vec<_> = runs.collect();
        assert_eq!(end, qkv.count());

        output.reshape(end, panels * LANES);
        let (qkv, output_stride, output) = (&*qkv, output.stride(), Disjoint::new(output.padded_mut()));
        self.pool.run(runs.len() * panels, &|task, _| {
            let (index, (rows, committed, stride, state)) = (task % panels, &runs[task / panels]);
            // SAFETY: this task alone has this panel of this run's state.
            let state = vectors_mut(unsafe { state.part(index * stride, width) });
            let panel = Panel { rule, qkv, gates, index, output: &output, output_stride };
            let advance = |state: &mut [Lanes], rows: Range<usize>| {
                dispatch!(backend, |s| panel.advance(s, state, rows))
            };
            advance(state, rows.start..rows.start + committed);
            if *committed < rows.len() {
                advance(&mut state.to_vec(), rows.start + committed..rows.end);
            }
        });
    }
}

/// Scales keys to a length of one, and queries to the inverse root of their width.
#[inline(always)]
fn normalize_heads<S: Simd>(s: S, rule: &DeltaRule, row: &mut [f32]) {
    for (head, values) in row.chunks_exact_mut(rule.key_dim).take(2 * rule.key_heads).enumerate() {
        let (values, mut squares) = (vectors_mut(values), s.splat(0.0));
        for x in &*values {
            squares = s.mul_add(s.load(x), s.load(x), squares);
        }
        let widths = if head < rule.key_heads { rule.key_dim as f32 } else { 1.0 };
        let scale = s.splat(1.0 / ((sum_lanes(s.lanes(squares)) + LENGTH_EPSILON) * widths).sqrt());
        for x in values {
            *x = s.lanes(s.mul(s.load(x), scale));
        }
    }
}

/// Sixteen value columns of one head, a lane each. No column depends on another.
struct Panel<'a> {
    rule: &'a DeltaRule,
    qkv: &'a Rows,
    gates: &'a Rows,
    index: usize,
    output: &'a Disjoint<'a, f32>,
    output_stride: usize,
}

impl Panel<'_> {
    /// One pass over the state for each token updates it, reads it, and recalls what it holds for the next key.
    #[inline(always)]
    fn advance<S: Simd>(&self, s: S, state: &mut [Lanes], rows: Range<usize>) {
        let Some(last) = rows.clone().last() else { return };
        let (rule, dim) = (self.rule, state.len());
        let head = self.index * LANES / rule.value_dim;
        let query_at = rule.key_head(head) * dim;
        let key_of = |row| &self.qkv.row(row)[rule.key_heads * dim + query_at..][..dim];

        let (mut key, mut recalled) = (key_of(rows.start), s.splat(0.0));
        for k in 0..dim {
            recalled = s.mul_add(s.load(&state[k]), s.splat(key[k]), recalled);
        }
        for row in rows {
            let (query, next_key) = (&self.qkv.row(row)[query_at..][..dim], key_of(last.min(row + 1)));
            let value = s.load(&vectors(self.qkv.row(row))[2 * rule.key_heads * dim / LANES + self.index]);
            let (decay, rate) =
                (s.splat(self.gates.row(row)[head]), self.gates.row(row)[rule.value_heads + head]);
            let correction = s.mul(s.sub(value, s.mul(recalled, decay)), s.splat(rate));
            let mut read = s.splat(0.0);
            recalled = read;
            for k in 0..dim {
                let updated = s.mul_add(s.splat(key[k]), correction, s.mul(s.load(&state[k]), decay));
                state[k] = s.lanes(updated);
                read = s.mul_add(updated, s.splat(query[k]), read);
                recalled = s.mul_add(updated, s.splat(next_key[k]), recalled);
            }
            // SAFETY: this task alone has this panel of this run's rows.
            let output = unsafe { self.output.part(row * self.output_stride + self.index * LANES, LANES) };
            output.copy_from_slice(&s.lanes(read));
            key = next_key;
        }
    }
}
