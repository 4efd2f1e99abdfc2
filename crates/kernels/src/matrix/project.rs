//! Matrix products, cut into tasks of one slab and a run of tokens.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::format::Kind;
use super::integer::{self, MOST_TOKENS, Sums};
use super::scheme::PANELS;
use super::{DENSE_SLAB_ROWS, Matrix, QuantizedRows};
use crate::cpu::Cpu;
use crate::isa::Backend;
use crate::memory::{CACHE_LINE, Disjoint, prefetch_to_l2};
use crate::rows::Rows;
use crate::simd::{LANES, Lanes};
use crate::tile::Product;

/// Which weights were read after which, by address. A model goes through its matrices in the same order
/// for every token, so the last pass predicts this one.
#[derive(Default)]
pub(crate) struct Succession {
    last: usize,
    next: BTreeMap<usize, Range<usize>>,
}

impl Succession {
    /// Notes that `weights` are read now, and returns what followed them last time.
    fn advance(&mut self, weights: Range<usize>) -> Option<Range<usize>> {
        self.next.insert(std::mem::replace(&mut self.last, weights.start), weights);
        self.next.get(&self.last).cloned()
    }
}

struct Target<'a> {
    matrix: &'a Matrix,
    output: Disjoint<f32>,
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
        if targets.iter().any(|target| target.matrix.format.is_quantized()) {
            self.quantized.fill(self.backend, &self.pool, input);
        }
        // Matrices that are used together are loaded one after another.
        let start = targets.first().map_or(0, |target| target.matrix.slabs.bytes().as_ptr().addr());
        let bytes: usize = targets.iter().map(|target| target.matrix.slabs.bytes().len()).sum();
        if let Some(upcoming) = self.succession.advance(start..start + bytes) {
            self.pool.announce(upcoming);
        }

        let (backend, quantized) = (self.backend, &self.quantized);
        let slabs: usize = targets.iter().map(|target| target.matrix.slab_count()).sum();
        // Tokens are the outer loop, so that a run's activations stay in one core's cache.
        self.pool.run(tokens.div_ceil(MOST_TOKENS) * slabs, &|task, _| {
            let first = task / slabs * MOST_TOKENS;
            let mut slab = task % slabs;
            for target in &targets {
                if slab < target.matrix.slab_count() {
                    let tokens = first..tokens.min(first + MOST_TOKENS);
                    // SAFETY: no other task has this slab and these tokens.
                    return unsafe { target.multiply(backend, slab, input, quantized, tokens) };
                }
                slab -= target.matrix.slab_count();
            }
        });
    }
}

impl Target<'_> {
    /// # Safety
    /// `tokens` are rows of the input and the output, and nothing else uses their outputs for this slab.
    unsafe fn multiply(
        &self,
        backend: Backend,
        slab: usize,
        input: &Rows,
        quantized: &QuantizedRows,
        tokens: Range<usize>,
    ) {
        let (format, weights) = (self.matrix.format, self.matrix.slab(slab));
        // Rows are padded, so there is room for the whole of the last slab.
        let output_at = |token: usize| self.output.at(token * self.stride + slab * format.slab_rows());
        match format.kind() {
            Kind::Dense(element) => {
                let product = Product {
                    element,
                    weights: weights.as_ptr(),
                    panels: DENSE_SLAB_ROWS / LANES,
                    panel_stride: LANES * format.bytes(self.matrix.columns),
                    steps: self.matrix.columns / element.depth(),
                    ahead: None,
                    rows: tokens.len(),
                    input: input.padded()[tokens.start * input.stride()..].as_ptr(),
                    input_stride: input.stride(),
                    output: output_at(tokens.start),
                    output_stride: self.stride,
                    resume: false,
                };
                // SAFETY: the counts and strides describe the slab and the caller's tokens.
                unsafe { product.run(backend) };
            }
            Kind::Quantized(_) => {
                for token in tokens.clone() {
                    (0..PANELS)
                        .for_each(|panel| prefetch_to_l2(output_at(token).addr() + panel * CACHE_LINE));
                }
                let mut sums = [MaybeUninit::uninit(); MOST_TOKENS];
                let sums = &mut sums[..tokens.len()];
                sums.fill(MaybeUninit::new(Sums([[0.0; LANES]; PANELS])));
                // SAFETY: just filled.
                let sums = unsafe { sums.assume_init_mut() };
                integer::multiply(backend, format, weights, quantized, tokens.clone(), sums);
                for (token, sums) in tokens.zip(sums) {
                    // SAFETY: the caller's promise.
                    unsafe { *output_at(token).cast::<[Lanes; PANELS]>() = sums.0 };
                }
            }
        }
    }
}
