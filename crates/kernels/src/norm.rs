//! RMS and layer normalization.

use crate::cpu::Cpu;
use crate::isa::dispatch;
use crate::rows::{Rows, vectors, vectors_mut};
use crate::simd::{Simd, sum_lanes};

/// A normalization's learned values.
#[derive(Clone, Debug)]
pub struct Norm {
    /// Multiplies the normalized values. A row wider than this is normalized piece by piece, as heads are.
    pub weight: Vec<f32>,
    /// With a bias this is a layer norm, which also subtracts the mean; without, an RMS norm.
    pub bias: Option<Vec<f32>>,
    /// Added to the variance.
    pub epsilon: f32,
}

impl Cpu {
    /// Writes the normalized `input` to `output`.
    pub fn normalize(&self, norm: &Norm, input: &Rows, output: &mut Rows) {
        output.reshape(input.count(), input.width());
        let backend = self.backend;
        self.update_rows(output, |index, row| {
            row.copy_from_slice(input.row(index));
            dispatch!(backend, |s| normalize_row(s, norm, row));
        });
    }

    /// Normalizes `rows` where they are.
    pub fn normalize_in_place(&self, norm: &Norm, rows: &mut Rows) {
        let backend = self.backend;
        self.update_rows(rows, |_, row| dispatch!(backend, |s| normalize_row(s, norm, row)));
    }
}

#[inline(always)]
fn normalize_row<S: Simd>(s: S, norm: &Norm, row: &mut [f32]) {
    let width = norm.weight.len();
    assert!(row.len().is_multiple_of(width));
    for piece in row.chunks_exact_mut(width) {
        let piece = vectors_mut(piece);
        if norm.bias.is_some() {
            let mut sum = s.splat(0.0);
            for x in &*piece {
                sum = s.add(sum, s.load(x));
            }
            let mean = s.splat(sum_lanes(s.lanes(sum)) / width as f32);
            for x in &mut *piece {
                *x = s.lanes(s.sub(s.load(x), mean));
            }
        }
        let mut squares = s.splat(0.0);
        for x in &*piece {
            squares = s.mul_add(s.load(x), s.load(x), squares);
        }
        let scale = s.splat(1.0 / (sum_lanes(s.lanes(squares)) / width as f32 + norm.epsilon).sqrt());
        for (x, weight) in piece.iter_mut().zip(vectors(&norm.weight)) {
            *x = s.lanes(s.mul(s.mul(s.load(x), scale), s.load(weight)));
        }
        if let Some(bias) = &norm.bias {
            for (x, bias) in piece.iter_mut().zip(vectors(bias)) {
                *x = s.lanes(s.add(s.load(x), s.load(bias)));
            }
        }
    }
}
