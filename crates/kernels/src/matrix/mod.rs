//! Weight matrices, packed at load into the order in which the kernels read them.
//!
//! A matrix is a run of *slabs*, each holding a few dozen rows interleaved, so that a vector's lanes are
//! different outputs and a thread reads unbroken streams.

mod activations;
mod dense;
mod integer;
mod project;
mod quantize;
mod tasks;
mod unpack;

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

pub(crate) use activations::{QuantizedRows, quantize_block};
use pellucid_formats::{Format, Group, Scheme, scheme, with_scheme};
pub use project::Routed;
pub(crate) use project::{ReadOrder, Written};
pub use quantize::Quantize;

use crate::cpu::Cpu;
use crate::memory::{Arena, Buffer, Disjoint, product};
use crate::simd::LANES;
use crate::tile::Element;

/// The rows of a floating-point slab, which is laid out as `[panel][step][lane]`. Decoding reads its panels
/// side by side, as [`STREAMS`](crate::memory::STREAMS).
const DENSE_SLAB_ROWS: usize = crate::rows::PADDING;

/// A linear map from `columns` inputs to `rows` outputs, in any [`Format`].
pub struct Matrix {
    format: Format,
    kind: Kind,
    rows: usize,
    columns: usize,
    slabs: Buffer,
}

/// Which kernel a format takes.
#[derive(Clone, Copy)]
enum Kind {
    Dense(Element),
    Quantized(Scheme),
}

impl Kind {
    fn of(format: Format) -> Self {
        match (format, format.scheme()) {
            (_, Some(scheme)) => Self::Quantized(scheme),
            (Format::BF16, _) => Self::Dense(Element::Bf16Pair),
            (Format::F16, _) => Self::Dense(Element::F16),
            _ => Self::Dense(Element::F32),
        }
    }

    fn slab_rows(self) -> usize {
        if matches!(self, Self::Dense(_)) { DENSE_SLAB_ROWS } else { scheme::SLAB_ROWS }
    }

    fn slab_bytes(self, columns: usize) -> usize {
        match self {
            Self::Dense(element) => product(&[DENSE_SLAB_ROWS, columns / element.depth(), element.bytes()]),
            Self::Quantized(scheme) => {
                product(&[columns / (scheme.blocks * scheme::BLOCK), scheme.group_bytes()])
            }
        }
    }
}

impl Matrix {
    /// What the number of columns must be a multiple of.
    pub fn column_multiple(format: Format) -> usize {
        format.unit().0.max(LANES)
    }

    /// The memory that a packed matrix takes.
    pub fn packed_bytes(format: Format, rows: usize, columns: usize) -> usize {
        let kind = Kind::of(format);
        product(&[rows.div_ceil(kind.slab_rows()), kind.slab_bytes(columns)])
    }

    /// Packs a matrix on all threads. `read` fills a buffer with a few rows as `format` stores them; the
    /// ranges that it is given depend on the format alone.
    ///
    /// # Errors
    /// One of those that `read` returns.
    ///
    /// # Panics
    /// If `columns` is zero or no multiple of [`Matrix::column_multiple`].
    pub fn pack<E: Send>(
        cpu: &Cpu,
        arena: &mut Arena,
        format: Format,
        [rows, columns]: [usize; 2],
        read: impl Fn(Range<usize>, &mut [u8]) -> Result<(), E> + Sync,
    ) -> Result<Self, E> {
        assert!(columns > 0 && columns.is_multiple_of(Self::column_multiple(format)));
        let kind = Kind::of(format);
        let (slab_rows, slab_bytes) = (kind.slab_rows(), kind.slab_bytes(columns));
        let mut slabs = arena.allocate(Self::packed_bytes(format, rows, columns));
        let packed = Disjoint::new(slabs.bytes_mut());
        let buffers: Vec<Mutex<Vec<u8>>> = (0..cpu.threads()).map(|_| Mutex::default()).collect();
        let failure = Mutex::new(None);
        cpu.pool.run(rows.div_ceil(slab_rows), &|slab, thread| {
            let rows = slab * slab_rows..rows.min((slab + 1) * slab_rows);
            let mut stored = buffers[thread].lock().unwrap_or_else(PoisonError::into_inner);
            stored.resize(rows.len() * format.bytes(columns), 0);
            match read(rows, &mut stored) {
                Ok(()) => {
                    // SAFETY: the slab exists, and belongs to this task alone.
                    let slab = unsafe { packed.part(slab * slab_bytes, slab_bytes) };
                    pack_slab(format, columns, &stored, slab);
                }
                Err(error) => *failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(error),
            }
        });
        match failure.into_inner().unwrap_or_else(PoisonError::into_inner) {
            Some(error) => Err(error),
            None => Ok(Self { format, kind, rows, columns, slabs }),
        }
    }

    /// The number of outputs.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Writes one row's weights, as an embedding lookup does.
    pub fn read_row(&self, row: usize, weights: &mut [f32]) {
        assert!(row < self.rows && weights.len() == self.columns);
        let (index, row) = (row / self.kind.slab_rows(), row % self.kind.slab_rows());
        let slab = self.slabs(index..index + 1);
        match self.kind {
            Kind::Dense(element) => {
                let panel = &slab[row / LANES * LANES * self.format.bytes(self.columns)..];
                let lanes = panel.chunks_exact(element.bytes()).skip(row % LANES).step_by(LANES);
                for (lane, weights) in lanes.zip(weights.chunks_exact_mut(element.depth())) {
                    self.format.widen(lane, weights);
                }
            }
            Kind::Quantized(scheme) => {
                let groups = slab.chunks_exact(scheme.group_bytes());
                for (packed, weights) in groups.zip(weights.chunks_exact_mut(self.format.unit().0)) {
                    Group::decode(scheme, row, packed, weights);
                }
            }
        }
    }

    fn slabs(&self, indices: Range<usize>) -> &[u8] {
        let bytes = self.kind.slab_bytes(self.columns);
        &self.slabs.bytes()[indices.start * bytes..indices.end * bytes]
    }
}

/// Rows past the end of the matrix stay zero.
fn pack_slab(format: Format, columns: usize, stored: &[u8], slab: &mut [u8]) {
    let row_bytes = format.bytes(columns);
    match Kind::of(format) {
        Kind::Dense(element) if element.bytes() == 2 => interleave::<2>(stored, row_bytes, slab),
        Kind::Dense(_) => interleave::<4>(stored, row_bytes, slab),
        Kind::Quantized(_) => with_scheme!(format, |SCHEME| {
            let (mut group, unit_bytes) = (Group::default(), format.unit().1);
            for (index, packed) in slab.chunks_exact_mut(SCHEME.group_bytes()).enumerate() {
                for (row, stored) in stored.chunks_exact(row_bytes).enumerate() {
                    format.parse(&stored[index * unit_bytes..][..unit_bytes], &mut group);
                    group.pack(SCHEME, row, packed);
                }
            }
        }),
    }
}

/// Transposes lanes of `N` bytes, a few steps at a time so that both sides stay in the cache.
fn interleave<const N: usize>(stored: &[u8], row_bytes: usize, slab: &mut [u8]) {
    const STEPS: usize = LANES / 2;
    for (stored, panel) in stored.chunks(LANES * row_bytes).zip(slab.chunks_exact_mut(LANES * row_bytes)) {
        let steps = panel.as_chunks_mut::<N>().0.as_chunks_mut::<LANES>().0;
        for (index, steps) in steps.as_chunks_mut::<STEPS>().0.iter_mut().enumerate() {
            for (row, stored) in (0..LANES).zip(stored.chunks_exact(row_bytes)) {
                let lanes = &stored.as_chunks::<N>().0.as_chunks::<STEPS>().0[index];
                for step in 0..STEPS {
                    steps[step][row] = lanes[step];
                }
            }
        }
    }
}
