//! A LoRA's correction to a product: `y += B · (scale · A · x)`.
//!
//! `A · x` is one chain of fused multiply-adds for each of the rank's values. `B`'s chains then go on from `y`.
//! They run in the tasks that compute `y`, since a parallel step of their own would take longer than they do.
//! A [`Matrix`] would pad so thin a pair to four times its size.

use std::ops::Range;

use half::{bf16, f16};

use crate::cpu::Cpu;
use crate::elementwise::add_row;
use crate::isa::Backend;
use crate::matrix::{Matrix, Written};
use crate::memory::{Arena, Buffer, Disjoint};
use crate::rows::Rows;
use crate::simd::LANES;
use crate::tile::{Element, NO_SCALES, Prefetch, Product};

/// The most tokens in one task of `A · x`.
const TASK_ROWS: usize = 24;

/// The two thin matrices that a LoRA puts beside one of the model's.
pub struct LowRank {
    a: Panels,
    b: Panels,
    scale: f32,
}

/// How closely a [`LowRank`] holds its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// As they are given.
    Exact,
    /// Values that need 32 bits are rounded to BF16, which halves what a token reads. `B` of an odd rank stays exact.
    Half,
}

/// A correction to some rows of one output.
#[derive(Clone)]
pub struct Correction<'a> {
    /// What to add.
    pub weights: &'a LowRank,
    /// The rows of the input and of the output.
    pub rows: Range<usize>,
    /// Which of the outputs.
    pub output: usize,
}

/// A matrix as `[panel][step][lane]`, in the narrowest type that its [`Precision`] allows.
struct Panels {
    element: Element,
    rows: usize,
    columns: usize,
    bytes: Buffer,
}

impl LowRank {
    /// Packs `a`, which is `[rank, inputs]`, and `b`, which is `[outputs, rank]`.
    pub fn pack(
        arena: &mut Arena,
        a: &[f32],
        b: &[f32],
        rank: usize,
        scale: f32,
        precision: Precision,
    ) -> Self {
        let a = Panels::pack(arena, a, a.len() / rank, precision);
        Self { a, b: Panels::pack(arena, b, rank, precision), scale }
    }
}

impl Panels {
    fn pack(arena: &mut Arena, values: &[f32], columns: usize, precision: Precision) -> Self {
        assert!(!values.is_empty() && values.len().is_multiple_of(columns));
        let has_pairs = columns.is_multiple_of(2);
        let element = if has_pairs && values.iter().all(|&x| bf16::from_f32(x).to_f32() == x) {
            Element::Bf16Pair
        } else if values.iter().all(|&x| f16::from_f32(x).to_f32() == x) {
            Element::F16
        } else if has_pairs && precision == Precision::Half {
            Element::Bf16Pair
        } else {
            Element::F32
        };
        let (rows, depth) = (values.len() / columns, element.depth());
        let mut bytes = arena.allocate(rows.div_ceil(LANES) * columns / depth * element.step_bytes());
        for (index, &value) in values.iter().enumerate() {
            let (row, column) = (index / columns, index % columns);
            let lane = (row / LANES * (columns / depth) + column / depth) * LANES + row % LANES;
            let place = &mut bytes.bytes_mut()[lane * element.bytes() + column % depth * 2..];
            match element {
                Element::F16 => place[..2].copy_from_slice(&f16::from_f32(value).to_le_bytes()),
                Element::Bf16Pair => place[..2].copy_from_slice(&bf16::from_f32(value).to_le_bytes()),
                _ => place[..4].copy_from_slice(&value.to_le_bytes()),
            }
        }
        Self { element, rows, columns, bytes }
    }

    fn count(&self) -> usize {
        self.rows.div_ceil(LANES)
    }

    /// The product of some panels with `rows` rows. Each operand is a pointer and a stride.
    fn product(
        &self,
        panels: Range<usize>,
        rows: usize,
        (input, input_stride): (*const f32, usize),
        (output, output_stride): (*mut f32, usize),
    ) -> Product {
        let steps = self.columns / self.element.depth();
        let panel_stride = steps * self.element.step_bytes();
        Product {
            element: self.element,
            weights: self.bytes.bytes()[panels.start * panel_stride..panels.end * panel_stride].as_ptr(),
            panels: panels.len(),
            panel_stride,
            steps,
            scales: NO_SCALES,
            prefetch: Prefetch::Along,
            rows,
            input,
            input_stride,
            output,
            output_stride,
            resume: false,
        }
    }
}

impl Cpu {
    /// As [`Cpu::project`], and then adds each output's bias and its corrections, which must have ascending rows.
    pub fn project_corrected<const N: usize>(
        &mut self,
        input: &Rows,
        targets: [(&Matrix, &mut Rows); N],
        biases: [Option<&[f32]>; N],
        corrections: &[Correction<'_>],
    ) {
        let (count, widths, mut ends) = (input.count(), targets.each_ref().map(|(it, _)| it.rows()), [0; N]);
        assert!(biases.iter().zip(widths).all(|(bias, width)| bias.is_none_or(|bias| bias.len() == width)));
        for Correction { weights: LowRank { a, b, .. }, rows, output } in corrections {
            assert!(ends[*output] <= rows.start && rows.start <= rows.end && rows.end <= count);
            assert_eq!((a.columns, a.rows, b.rows), (input.width(), b.columns, widths[*output]));
            ends[*output] = rows.end;
        }
        let (backend, mut reduced) = (self.backend, std::mem::take(&mut self.low_rank));
        reduced.reshape(N * count, corrections.iter().map(|each| each.weights.a.rows).max().unwrap_or(0));
        self.reduce(input, corrections, &mut reduced);
        self.project_then(input, targets, &|written| {
            // SAFETY: the outputs are this task's, and the shapes were checked above.
            unsafe {
                if let Some(bias) = biases[written.matrix] {
                    add_bias(&written, bias);
                }
                for correction in corrections.iter().filter(|each| each.output == written.matrix) {
                    correction.add(backend, &written, &reduced, written.matrix * count);
                }
            }
        });
        self.low_rank = reduced;
    }

    /// Writes `scale · A · x` to `reduced`, which has as many rows as `input` for each output.
    fn reduce(&self, input: &Rows, corrections: &[Correction<'_>], reduced: &mut Rows) {
        let mut tasks = Vec::new();
        for correction @ Correction { rows, .. } in corrections {
            let blocks = rows.clone().step_by(TASK_ROWS).map(|first| first..rows.end.min(first + TASK_ROWS));
            tasks.extend(blocks.map(|rows| Correction { rows, ..*correction }));
        }
        let (backend, count, stride) = (self.backend, input.count(), reduced.stride());
        let reduced = Disjoint::new(reduced.padded_mut());
        self.pool.run(tasks.len(), &|index, _| {
            let Correction { weights, rows, output } = &tasks[index];
            let from = (input.padded()[rows.start * input.stride()..].as_ptr(), input.stride());
            // SAFETY: these rows of `reduced` are this task's alone, and are padded to whole panels.
            let own = unsafe { reduced.part((output * count + rows.start) * stride, rows.len() * stride) };
            let product =
                weights.a.product(0..weights.a.count(), rows.len(), from, (own.as_mut_ptr(), stride));
            // SAFETY: as above, and the input has these rows and `A`'s columns.
            unsafe { product.run(backend) };
            for row in own.chunks_exact_mut(stride) {
                row[..weights.a.rows].iter_mut().for_each(|value| *value *= weights.scale);
            }
        });
    }
}

impl Correction<'_> {
    /// Adds the product of `B` with the rows of `reduced` from `first` on, for those tokens that are its own.
    ///
    /// # Safety
    /// `written` is the calling task's, and `reduced` is as wide as the rank.
    unsafe fn add(&self, backend: Backend, written: &Written, reduced: &Rows, first: usize) {
        let (b, (output, stride)) = (&self.weights.b, written.output);
        let tokens = self.rows.start.max(written.tokens.start)..self.rows.end.min(written.tokens.end);
        if tokens.is_empty() {
            return;
        }
        let from = reduced.padded()[(first + tokens.start) * reduced.stride()..].as_ptr();
        let to = output.wrapping_add((tokens.start - written.tokens.start) * stride);
        let panels = written.rows.start / LANES..b.count().min(written.rows.end / LANES);
        let product = b.product(panels, tokens.len(), (from, reduced.stride()), (to, stride));
        // This thread's next task most likely has the panels that follow.
        let next = product.weights.wrapping_add(product.panels * product.panel_stride);
        // SAFETY: the caller's promise.
        unsafe { Product { resume: true, prefetch: Prefetch::Beside(next), ..product }.run(backend) };
    }
}

/// # Safety
/// `written` is the calling task's.
unsafe fn add_bias(written: &Written, bias: &[f32]) {
    let (Written { rows, tokens, .. }, (output, stride)) = (written, written.output);
    for token in 0..tokens.len() {
        // SAFETY: the caller's promise.
        let values = unsafe { std::slice::from_raw_parts_mut(output.add(token * stride), rows.len()) };
        add_row(values, &bias[rows.start..]);
    }
}
