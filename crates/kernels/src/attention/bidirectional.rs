//! Attention in both directions, over whole texts that lie one after another in a batch.
//!
//! Nothing is cached. A task lays out one head of one text as the cache would, and then scores, exponentiates
//! and mixes with the same product and the same sums as causal attention.

use std::ops::Range;
use std::sync::PoisonError;

use super::bundle::exponentiate;
use crate::cpu::Cpu;
use crate::isa::{Backend, dispatch};
use crate::memory::Disjoint;
use crate::rows::{Rows, vectors_mut};
use crate::simd::LANES;
use crate::tile::{Element, NO_SCALES, Prefetch, Product, TILE_ROWS};

/// The queries whose scores are held at once, which should stay in the first-level cache.
const QUERIES: usize = 2 * TILE_ROWS;

/// One thread's working memory.
#[derive(Default)]
pub(super) struct Scratch {
    /// A row for every 16 positions: `[dimension][lane]`, so that a lane owns a position.
    keys: Rows,
    /// A row for every 16 dimensions: `[position][lane]`, so that a lane owns a dimension.
    values: Rows,
    scores: Rows,
    mixed: Rows,
}

/// One head of one text.
struct Head<'a> {
    backend: Backend,
    queries: &'a Rows,
    keys: &'a Rows,
    values: &'a Rows,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl Cpu {
    /// Attends from each row of `queries` to every row of its own text. `texts` are the texts' lengths, in
    /// the order of the rows. Scores are divided by the root of `head_dim`, a multiple of [`LANES`].
    pub fn attend_bidirectionally(
        &mut self,
        head_dim: usize,
        texts: &[usize],
        [queries, keys, values]: [&Rows; 3],
        output: &mut Rows,
    ) {
        let (count, width) = (texts.iter().sum(), queries.width());
        assert!(head_dim.is_multiple_of(LANES) && width.is_multiple_of(head_dim));
        assert!([queries, keys, values].iter().all(|rows| (rows.count(), rows.width()) == (count, width)));
        output.reshape(count, width);
        let (stride, output) = (output.stride(), Disjoint::new(output.padded_mut()));

        let mut starts = vec![0];
        for length in texts {
            starts.push(starts[starts.len() - 1] + length);
        }
        let (heads, backend, scratches) = (width / head_dim, self.backend, &self.attention.bidirectional);
        self.pool.run(texts.len() * heads, &|task, thread| {
            let (text, first_column) = (task / heads, task % heads * head_dim);
            let (rows, columns) = (starts[text]..starts[text + 1], first_column..first_column + head_dim);
            let head = Head { backend, queries, keys, values, rows, columns };
            let mut scratch = scratches[thread].lock().unwrap_or_else(PoisonError::into_inner);
            head.lay_out(&mut scratch);
            for first in head.rows.clone().step_by(QUERIES) {
                let rows = first..head.rows.end.min(first + QUERIES);
                let inverse_sums = head.attend(rows.clone(), &mut scratch);
                for (index, row) in rows.enumerate() {
                    // SAFETY: no other task has this row and this head.
                    let output = unsafe { output.part(row * stride + first_column, head_dim) };
                    for (output, mixed) in output.iter_mut().zip(scratch.mixed.row(index)) {
                        *output = mixed * inverse_sums[index];
                    }
                }
            }
        });
    }
}

impl Head<'_> {
    fn lay_out(&self, Scratch { keys, values, .. }: &mut Scratch) {
        let (length, head_dim) = (self.rows.len(), self.columns.len());
        keys.reshape(length.div_ceil(LANES), head_dim * LANES);
        values.reshape(head_dim / LANES, length * LANES);
        for (position, row) in self.rows.clone().enumerate() {
            let panel = vectors_mut(keys.row_mut(position / LANES));
            for (lanes, &key) in panel.iter_mut().zip(&self.keys.row(row)[self.columns.clone()]) {
                lanes[position % LANES] = key;
            }
            let own = self.values.row(row)[self.columns.clone()].as_chunks::<LANES>().0;
            for (panel, lanes) in own.iter().enumerate() {
                vectors_mut(values.row_mut(panel))[position] = *lanes;
            }
        }
    }

    /// Leaves each query's weighted sum of the values in `mixed`, and returns the inverse of its weights' sum.
    fn attend(
        &self,
        rows: Range<usize>,
        Scratch { keys, values, scores, mixed }: &mut Scratch,
    ) -> [f32; QUERIES] {
        let (length, head_dim) = (self.rows.len(), self.columns.len());
        scores.reshape(rows.len(), length.next_multiple_of(LANES));
        mixed.reshape(rows.len(), head_dim);

        self.multiply(self.queries, rows.start, self.columns.start, keys, scores);
        let (scale, mut inverse_sums) = (1.0 / (head_dim as f32).sqrt(), [0.0; QUERIES]);
        dispatch!(self.backend, |s| {
            for index in 0..rows.len() {
                let scores = scores.row_mut(index);
                // The lanes past the text scored whatever an earlier text left there.
                scores[length..].fill(f32::NEG_INFINITY);
                inverse_sums[index] = 1.0 / exponentiate(s, vectors_mut(scores), scale, None);
            }
        });
        self.multiply(scores, 0, 0, values, mixed);
        inverse_sums
    }

    /// Fills `output` with the product of `input`, from a row and a column on, and a panel in each row of `panels`.
    fn multiply(&self, input: &Rows, row: usize, column: usize, panels: &Rows, output: &mut Rows) {
        let steps = panels.width() / LANES;
        assert!(row + output.count() <= input.count() && column + steps <= input.width());
        assert_eq!(output.width(), panels.count() * LANES);
        let product = Product {
            element: Element::F32,
            weights: panels.padded().as_ptr().cast(),
            panels: panels.count(),
            panel_stride: panels.stride() * size_of::<f32>(),
            steps,
            scales: NO_SCALES,
            prefetch: Prefetch::Beside(panels.padded().as_ptr().cast()),
            rows: output.count(),
            input: input.padded()[row * input.stride() + column..].as_ptr(),
            input_stride: input.stride(),
            output_stride: output.stride(),
            output: output.padded_mut().as_mut_ptr(),
            resume: false,
        };
        // SAFETY: the assertions keep the counts and strides within the three tables, and `output` is ours.
        unsafe { product.run(self.backend) };
    }
}
