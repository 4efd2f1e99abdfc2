//! Matrix products, cut into tasks of a few slabs and a run of tokens.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::ops::Range;

use pellucid_formats::scheme::PANELS;

use super::integer::{self, Sums};
use super::{DENSE_SLAB_ROWS, Kind, Matrix, QuantizedRows};
use crate::cpu::Cpu;
use crate::isa::Backend;
use crate::memory::{CACHE_LINE, Disjoint, STREAMS, prefetch_to_l2};
use crate::rows::Rows;
use crate::simd::{LANES, Lanes};
use crate::tile::{Element, Product};

/// The most tokens in one task: their sums must stay in the first-level cache.
const MOST_TOKENS: usize = 128;

/// Which weights were read after which, by address. A model goes through its matrices in the same order
/// for every token, so the last pass predicts this one.
#[derive(Default)]
pub(crate) struct ReadOrder {
    last: usize,
    next: BTreeMap<usize, Range<usize>>,
}

impl ReadOrder {
    /// Notes that `weights` are read now, and returns what followed them last time.
    fn advance(&mut self, weights: Range<usize>) -> Option<Range<usize>> {
        self.next.insert(std::mem::replace(&mut self.last, weights.start), weights);
        self.next.get(&self.last).cloned()
    }
}

struct Target<'a> {
    matrix: &'a Matrix,
    output: Disjoint<'a, f32>,
    stride: usize,
}

impl Cpu {
    /// Multiplies each row of `input` by each matrix, all in one parallel step.
    pub fn project<const N: usize>(&mut self, input: &Rows, targets: [(&Matrix, &mut Rows); N]) {
        let tokens = input.count();
        let targets = targets.map(|(matrix, output)| {
            assert_eq!(input.width(), matrix.columns);
            output.reshape(tokens, matrix.rows);
            Target { matrix, stride: output.stride(), output: Disjoint::new(output.padded_mut()) }
        });
        let is_quantized = targets.iter().any(|target| target.matrix.format.is_quantized());
        if is_quantized {
            self.quantized.fill(self.backend, &self.pool, input);
        }
        // Matrices that are used together are loaded one after another.
        let start = targets.first().map_or(0, |target| target.matrix.slabs.bytes().as_ptr().addr());
        let bytes: usize = targets.iter().map(|target| target.matrix.slabs.bytes().len()).sum();
        if let Some(upcoming) = self.read_order.advance(start..start + bytes) {
            self.pool.announce(upcoming);
        }

        let (backend, quantized) = (self.backend, &self.quantized);
        let slabs: usize = targets.iter().map(|target| target.matrix.slab_count()).sum();
        // A lone token takes a quantized slab for each stream. A dense slab has streams of its own.
        let parts = match is_quantized && tokens == 1 {
            true => slabs.div_ceil(STREAMS).next_multiple_of(self.pool.threads()).min(slabs),
            false => slabs,
        };
        // Tokens are the outer loop, so that a run's activations stay in one core's cache.
        self.pool.run(tokens.div_ceil(MOST_TOKENS) * parts, &|task, _| {
            let (first, part) = (task / parts * MOST_TOKENS, task % parts);
            let (mut start, mut end) = (part * slabs / parts, (part + 1) * slabs / parts);
            for target in &targets {
                let count = target.matrix.slab_count();
                let (slabs, tokens) = (start..end.min(count), first..tokens.min(first + MOST_TOKENS));
                // SAFETY: no other task has these slabs and these tokens.
                unsafe {
                    match target.matrix.kind {
                        _ if slabs.is_empty() => {}
                        Kind::Dense(element) => target.multiply_dense(backend, element, slabs, input, tokens),
                        Kind::Quantized(_) => target.multiply_quantized(backend, slabs, quantized, tokens),
                    }
                }
                (start, end) = (start.saturating_sub(count), end.saturating_sub(count));
            }
        });
    }
}

impl Target<'_> {
    /// Rows are padded, so there is room for the whole of the last slab.
    fn output_at(&self, slab: usize, token: usize) -> *mut f32 {
        let rows = self.matrix.kind.slab_rows();
        self.output.at(token * self.stride + slab * rows, rows)
    }

    /// # Safety
    /// `tokens` are rows of the input and the output, and nothing else uses their outputs for these slabs.
    unsafe fn multiply_dense(
        &self,
        backend: Backend,
        element: Element,
        slabs: Range<usize>,
        input: &Rows,
        tokens: Range<usize>,
    ) {
        let steps = self.matrix.columns / element.depth();
        let product = Product {
            element,
            weights: self.matrix.slabs(slabs.clone()).as_ptr(),
            panels: slabs.len() * DENSE_SLAB_ROWS / LANES,
            panel_stride: steps * element.step_bytes(),
            steps,
            ahead: None,
            rows: tokens.len(),
            input: input.padded()[tokens.start * input.stride()..].as_ptr(),
            input_stride: input.stride(),
            output: self.output_at(slabs.start, tokens.start),
            output_stride: self.stride,
            resume: false,
        };
        // SAFETY: the counts and strides describe the caller's slabs and tokens.
        unsafe { product.run(backend) };
    }

    /// # Safety
    /// As for [`Self::multiply_dense`].
    unsafe fn multiply_quantized(
        &self,
        backend: Backend,
        slabs: Range<usize>,
        input: &QuantizedRows,
        tokens: Range<usize>,
    ) {
        for token in tokens.clone() {
            let output = self.output_at(slabs.start, token).addr();
            (0..slabs.len() * PANELS).for_each(|panel| prefetch_to_l2(output + panel * CACHE_LINE));
        }
        // Only a lone token has several slabs, so this is room enough.
        let mut sums = [MaybeUninit::uninit(); MOST_TOKENS];
        let sums = &mut sums[..slabs.len() * tokens.len()];
        sums.fill(MaybeUninit::new(Sums([[0.0; LANES]; PANELS])));
        // SAFETY: just filled.
        let sums = unsafe { sums.assume_init_mut() };
        let weights = self.matrix.slabs(slabs.clone());
        integer::multiply(backend, self.matrix.format, weights, input, tokens.clone(), sums);
        for (slab, sums) in slabs.zip(sums.chunks_exact(tokens.len())) {
            for (token, sums) in tokens.clone().zip(sums) {
                // SAFETY: the caller's promise.
                unsafe { *self.output_at(slab, token).cast::<[Lanes; PANELS]>() = sums.0 };
            }
        }
    }
}
