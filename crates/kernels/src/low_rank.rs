//! A LoRA's correction to a product: `y += B · (scale · A · x)`.
//!
//! `A · x` is one chain of fused multiply-adds for each of the rank's values. `B`'s chains then go on from `y`.
//! A [`Matrix`](crate::Matrix) would pad so thin a pair to four times its size.

use std::ops::Range;

use half::{bf16, f16};

use crate::cpu::Cpu;
use crate::memory::{Arena, Buffer, Disjoint};
use crate::rows::{PADDING, Rows};
use crate::simd::LANES;
use crate::tile::{Element, NO_SCALES, Prefetch, Product};

/// The most tokens in one task.
const TASK_ROWS: usize = 24;

/// The two thin matrices that a LoRA puts beside one of the model's.
pub struct LowRank {
    a: Panels,
    b: Panels,
    scale: f32,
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

/// A matrix as `[panel][step][lane]`, in the narrowest type that holds its values exactly.
struct Panels {
    element: Element,
    rows: usize,
    columns: usize,
    bytes: Buffer,
}

impl LowRank {
    /// Packs `a`, which is `[rank, inputs]`, and `b`, which is `[outputs, rank]`.
    pub fn pack(arena: &mut Arena, a: &[f32], b: &[f32], rank: usize, scale: f32) -> Self {
        Self { a: Panels::pack(arena, a, a.len() / rank), b: Panels::pack(arena, b, rank), scale }
    }
}

impl Panels {
    fn pack(arena: &mut Arena, values: &[f32], columns: usize) -> Self {
        assert!(!values.is_empty() && values.len().is_multiple_of(columns));
        let element = if columns.is_multiple_of(2) && values.iter().all(|&x| bf16::from_f32(x).to_f32() == x)
        {
            Element::Bf16Pair
        } else if values.iter().all(|&x| f16::from_f32(x).to_f32() == x) {
            Element::F16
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
    /// Corrects `outputs`, which are products of `input`. One output's corrections must have ascending rows.
    pub fn correct<const N: usize>(&mut self, input: &Rows, outputs: [&mut Rows; N], all: &[Correction<'_>]) {
        let (count, mut ends, mut tasks) = (input.count(), [0; N], Vec::new());
        for Correction { weights, rows, output } in all {
            assert!(ends[*output] <= rows.start && rows.start <= rows.end && rows.end <= count);
            assert_eq!((weights.a.columns, weights.a.rows), (input.width(), weights.b.columns));
            assert_eq!((outputs[*output].count(), outputs[*output].width()), (count, weights.b.rows));
            ends[*output] = rows.end;
            let blocks = rows.clone().step_by(TASK_ROWS).map(|first| first..rows.end.min(first + TASK_ROWS));
            tasks.extend(blocks.map(|rows| Correction { weights, rows, output: *output }));
        }
        self.low_rank.reshape(N * count, all.iter().map(|each| each.weights.a.rows).max().unwrap_or(0));
        let (backend, stride) = (self.backend, self.low_rank.stride());
        let reduced = Disjoint::new(self.low_rank.padded_mut());
        let place = |task: &Correction<'_>| {
            ((task.output * count + task.rows.start) * stride, task.rows.len() * stride)
        };

        self.pool.run(tasks.len(), &|index, _| {
            let (task @ Correction { weights, rows, .. }, (start, len)) =
                (&tasks[index], place(&tasks[index]));
            let from = (input.padded()[task.rows.start * input.stride()..].as_ptr(), input.stride());
            // SAFETY: these rows of `reduced` are this task's alone, and are padded to whole panels.
            let own = unsafe { reduced.part(start, len) };
            let product =
                weights.a.product(0..weights.a.count(), rows.len(), from, (own.as_mut_ptr(), stride));
            // SAFETY: as above, and the input has these rows and `A`'s columns.
            unsafe { product.run(backend) };
            for row in own.chunks_exact_mut(stride) {
                row[..weights.a.rows].iter_mut().for_each(|value| *value *= weights.scale);
            }
        });

        let outputs = outputs.map(|rows| (rows.stride(), Disjoint::new(rows.padded_mut())));
        let parts = self.pool.threads().div_ceil(tasks.len().max(1));
        self.pool.run(tasks.len() * parts, &|index, _| {
            let (task @ Correction { weights, rows, .. }, part) = (&tasks[index / parts], index % parts);
            let edge = |part: usize| {
                (part * weights.b.count() / parts).next_multiple_of(PADDING / LANES).min(weights.b.count())
            };
            let ((start, len), (output_stride, output)) = (place(task), &outputs[task.output]);
            let (panels, from) = (edge(part)..edge(part + 1), (reduced.at(start, len).cast_const(), stride));
            let to = output.at(rows.start * output_stride + panels.start * LANES, panels.len() * LANES);
            let product = weights.b.product(panels, rows.len(), from, (to, *output_stride));
            // SAFETY: no other task has these rows and panels of this output, and `reduced` is only read now.
            unsafe { Product { resume: true, ..product }.run(backend) };
        });
    }
}
