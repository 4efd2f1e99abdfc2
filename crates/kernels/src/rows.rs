//! Activations: one row of values for each token.

use bytemuck::{Pod, Zeroable};

use crate::memory::product;
use crate::simd::{LANES, Lanes};

/// Rows are padded to a multiple of this, so that a kernel can always store whole tiles.
pub(crate) const PADDING: usize = 64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Aligned(Lanes);

/// A table of `f32` that keeps its memory when it is reshaped.
#[derive(Clone, Default)]
pub struct Rows {
    storage: Vec<Aligned>,
    count: usize,
    width: usize,
}

impl Rows {
    /// Sets the shape. Only if the width is unchanged do the rows that remain keep their values.
    pub fn reshape(&mut self, count: usize, width: usize) {
        let vectors = product(&[count, Self::stride_of(width)]) / LANES;
        if self.storage.len() < vectors {
            self.storage.reserve_exact(vectors - self.storage.len());
            self.storage.resize(vectors, Aligned::zeroed());
        }
        (self.count, self.width) = (count, width);
    }

    /// The memory that so many rows take.
    pub fn bytes(count: usize, width: usize) -> usize {
        product(&[count, Self::stride_of(width), size_of::<f32>()])
    }

    /// The number of rows.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The number of values in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// One row.
    pub fn row(&self, index: usize) -> &[f32] {
        &self.padded()[index * self.stride()..][..self.width]
    }

    /// One row, to write.
    pub fn row_mut(&mut self, index: usize) -> &mut [f32] {
        let (stride, width) = (self.stride(), self.width);
        &mut self.padded_mut()[index * stride..][..width]
    }

    /// Keeps only the rows with these indices, which ascend.
    pub fn keep(&mut self, indices: &[usize]) {
        let stride = self.stride();
        for (to, &from) in indices.iter().enumerate() {
            self.padded_mut().copy_within(from * stride..(from + 1) * stride, to * stride);
        }
        self.count = indices.len();
    }

    /// Frees the memory if it has grown past `bytes`, which leaves no rows.
    pub(crate) fn free_if_over(&mut self, bytes: usize) {
        if size_of_val(&self.storage[..]) > bytes {
            *self = Self::default();
        }
    }

    /// A row, with as much of its padding as fills its last vector.
    pub(crate) fn vectors(&self, index: usize) -> &[Lanes] {
        &vectors(self.padded())[index * self.stride() / LANES..][..self.width.div_ceil(LANES)]
    }

    pub(crate) fn stride(&self) -> usize {
        Self::stride_of(self.width)
    }

    /// An odd number of cache lines, so that a column's values do not crowd into one set of the cache.
    fn stride_of(width: usize) -> usize {
        product(&[width.div_ceil(PADDING), PADDING]) + LANES
    }

    pub(crate) fn padded(&self) -> &[f32] {
        &bytemuck::cast_slice(&self.storage)[..self.count * self.stride()]
    }

    pub(crate) fn padded_mut(&mut self) -> &mut [f32] {
        let len = self.count * self.stride();
        &mut bytemuck::cast_slice_mut(&mut self.storage)[..len]
    }
}

/// A row as vectors.
#[inline(always)]
pub(crate) fn vectors(row: &[f32]) -> &[Lanes] {
    bytemuck::cast_slice(row)
}

#[inline(always)]
pub(crate) fn vectors_mut(row: &mut [f32]) -> &mut [Lanes] {
    bytemuck::cast_slice_mut(row)
}
