//! Matrix products: several in one parallel step, each by its format's kernel.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::ops::Range;

use pellucid_formats::scheme::{PANELS, SLAB_ROWS};

use super::integer::{self, Sums};
use super::tasks::{MOST_TOKENS, Tasks};
use super::{Kind, Matrix, QuantizedRows, dense};
use crate::cpu::Cpu;
use crate::isa::Backend;
use crate::memory::{CACHE_LINE, Disjoint, prefetch_to_l2};
use crate::rows::Rows;
use crate::simd::{LANES, Lanes};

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

/// Consecutive rows of an input, and the matrices that they meet.
pub type Routed<'a, const N: usize> = (Range<usize>, [&'a Matrix; N]);

/// The outputs that a task has just written. Nothing else uses them until the parallel step ends.
pub(crate) struct Written {
    /// Which of the matrices.
    pub matrix: usize,
    /// Its rows, in whole panels, of which the last may be padding.
    pub rows: Range<usize>,
    pub tokens: Range<usize>,
    /// The first token's output for the first row, and the distance to the next token's.
    pub output: (*mut f32, usize),
}

/// What a task goes on to do with its outputs, while they are in its core's cache.
type Epilogue<'a> = &'a (dyn Fn(Written) + Sync);

struct Target<'a> {
    matrix: &'a Matrix,
    output: &'a Disjoint<'a, f32>,
    stride: usize,
}

impl Cpu {
    /// Multiplies each row of `input` by each matrix, all in one parallel step.
    pub fn project<const N: usize>(&mut self, input: &Rows, targets: [(&Matrix, &mut Rows); N]) {
        self.project_then(input, targets, &|_| {});
    }

    pub(crate) fn project_then<const N: usize>(
        &mut self,
        input: &Rows,
        targets: [(&Matrix, &mut Rows); N],
        epilogue: Epilogue<'_>,
    ) {
        let matrices = targets.each_ref().map(|(matrix, _)| *matrix);
        // Matrices that are used together are loaded one after another.
        let start = matrices.first().map_or(0, |matrix| matrix.slabs.bytes().as_ptr().addr());
        let bytes: usize = matrices.iter().map(|matrix| matrix.slabs.bytes().len()).sum();
        let upcoming = self.read_order.advance(start..start + bytes);
        self.multiply_routed(
            input,
            &[(0..input.count(), matrices)],
            targets.map(|(_, rows)| rows),
            upcoming,
            epilogue,
        );
    }

    /// The same, where each range of rows has matrices of its own, as the tokens of different experts do. The
    /// ranges follow one another from row 0.
    pub fn project_routed<const N: usize>(
        &mut self,
        input: &Rows,
        routes: &[Routed<'_, N>],
        outputs: [&mut Rows; N],
    ) {
        // The last pass does not say which experts this one will read.
        self.read_order.advance(0..0);
        self.multiply_routed(input, routes, outputs, None, &|_| {});
    }

    fn multiply_routed<const N: usize>(
        &mut self,
        input: &Rows,
        routes: &[Routed<'_, N>],
        outputs: [&mut Rows; N],
        upcoming: Option<Range<usize>>,
        epilogue: Epilogue<'_>,
    ) {
        let mut widths = (0..N).map(|index| routes.first().map_or(0, |(_, matrices)| matrices[index].rows));
        let outputs = outputs.map(|output| {
            output.reshape(input.count(), widths.next().unwrap_or(0));
            (output.width(), output.stride(), Disjoint::new(output.padded_mut()))
        });
        let mut end = 0;
        for (tokens, matrices) in routes {
            assert!(tokens.start == end && end <= tokens.end);
            assert!(
                matrices
                    .iter()
                    .zip(&outputs)
                    .all(|(it, output)| (it.columns, it.rows) == (input.width(), output.0))
            );
            end = tokens.end;
        }
        assert_eq!(end, input.count());
        if routes.iter().flat_map(|(_, matrices)| matrices).any(|matrix| matrix.format.is_quantized()) {
            self.quantized.fill(self.backend, &self.pool, input);
        }
        if let Some(upcoming) = upcoming.filter(|addresses| !addresses.is_empty()) {
            self.pool.announce(upcoming);
        }

        let (backend, quantized, tasks) =
            (self.backend, &self.quantized, Tasks::new(routes, self.pool.threads()));
        self.pool.run(tasks.count(), &|task, _| {
            tasks.visit(task, |index, matrix, rows, tokens| {
                let (_, stride, output) = &outputs[index];
                let target = Target { matrix, output, stride: *stride };
                // SAFETY: no other task has these rows of this matrix and these tokens.
                unsafe { target.multiply(backend, rows.clone(), input, quantized, tokens.clone()) };
                let output = (target.output_at(&rows, tokens.start), *stride);
                epilogue(Written { matrix: index, rows, tokens, output });
            });
        });
    }
}

impl Target<'_> {
    /// Rows are padded, so there is room for the whole of the last slab.
    fn output_at(&self, rows: &Range<usize>, token: usize) -> *mut f32 {
        self.output.at(token * self.stride + rows.start, rows.len())
    }

    /// `rows` are whole slabs, or whole panels of a floating-point matrix.
    ///
    /// # Safety
    /// `tokens` are rows of the input and the output, and nothing else uses their outputs for these rows.
    unsafe fn multiply(
        &self,
        backend: Backend,
        rows: Range<usize>,
        input: &Rows,
        quantized: &QuantizedRows,
        tokens: Range<usize>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.matrix.kind {
                Kind::Dense(element) => {
                    let row_bytes = self.matrix.format.bytes(self.matrix.columns);
                    let weights = &self.matrix.slabs.bytes()[rows.start * row_bytes..rows.end * row_bytes];
                    let output = (self.output_at(&rows, tokens.start), self.stride);
                    dense::multiply(backend, element, weights, input, tokens, output);
                }
                Kind::Quantized(_) => self.multiply_quantized(backend, rows, quantized, tokens),
            }
        }
    }

    /// # Safety
    /// As for [`Self::multiply`].
    unsafe fn multiply_quantized(
        &self,
        backend: Backend,
        rows: Range<usize>,
        input: &QuantizedRows,
        tokens: Range<usize>,
    ) {
        let slabs = rows.start / SLAB_ROWS..rows.end / SLAB_ROWS;
        for token in tokens.clone() {
            let output = self.output_at(&rows, token).addr();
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
                unsafe {
                    *self
                        .output_at(&(slab * SLAB_ROWS..(slab + 1) * SLAB_ROWS), token)
                        .cast::<[Lanes; PANELS]>() = sums.0
                };
            }
        }
    }
}
