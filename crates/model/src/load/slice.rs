//! Where a matrix lies in a stored tensor, and how its rows are read from there.

use std::ops::Range;

use pellucid_checkpoint::{Checkpoint, TensorInfo};
use pellucid_kernels::Format;

use crate::error::Result;

/// The rows of a stored tensor that make one matrix, and the entries of its bias.
#[derive(Clone)]
pub(crate) struct Slice {
    /// Without `.weight` or `.bias`.
    pub name: String,
    /// The rows and the columns of the stored matrix.
    pub shape: [usize; 2],
    /// Whether it is stored as `[columns, rows]`.
    pub transposed: bool,
    /// Where the tensor is a stack of such matrices: which one it is, and of how many.
    pub stack: Option<(usize, usize)>,
    /// The first of the stored rows that are ours, and how many are.
    pub first: usize,
    pub count: usize,
    pub order: Order,
}

#[derive(Clone, Copy)]
pub(crate) enum Order {
    Plain,
    /// In each head, the rows of the first half alternate with those of the second.
    Interleaved {
        head_dim: usize,
    },
    /// Runs of so many of our rows alternate with as many of another matrix's.
    Alternating {
        run: usize,
    },
}

impl Slice {
    pub fn whole(name: String, rows: usize, columns: usize) -> Self {
        Self {
            name,
            shape: [rows, columns],
            transposed: false,
            stack: None,
            first: 0,
            count: rows,
            order: Order::Plain,
        }
    }

    /// The two matrices whose runs of rows alternate in this one.
    pub fn alternating(self, run: usize) -> [Self; 2] {
        let (count, order) = (self.count / 2, Order::Alternating { run });
        [self.first, self.first + run].map(|first| Self { first, count, order, ..self.clone() })
    }

    /// The same matrix of one of `count` experts.
    pub fn of_expert(self, index: usize, count: usize) -> Self {
        match self.name.contains("{}") {
            true => Self { name: self.name.replace("{}", &index.to_string()), ..self },
            false => Self { stack: Some((index, count)), ..self },
        }
    }

    /// The shape of a tensor that has these dimensions for each matrix.
    pub fn stacked(&self, dimensions: &[usize]) -> Vec<usize> {
        self.stack.iter().map(|&(_, count)| count).chain(dimensions.iter().copied()).collect()
    }

    /// Where one of our rows lies, among those of the whole stack.
    pub fn stored_row(&self, row: usize) -> usize {
        self.first_of_matrix()
            + self.first
            + match self.order {
                Order::Plain => row,
                Order::Interleaved { head_dim } => {
                    let (within, half) = (row % head_dim, head_dim / 2);
                    row - within + 2 * (within % half) + within / half
                }
                Order::Alternating { run } => row + row / run * run,
            }
    }

    fn first_of_matrix(&self) -> usize {
        self.stack.map_or(0, |(index, _)| index * self.shape[0])
    }
}

/// Where a matrix's values are.
pub(super) enum Source<'a> {
    Tensor(&'a TensorInfo),
    /// The whole stored matrix, of floating-point values.
    Transposed(Vec<u8>),
    /// MXFP4 as safetensors holds it: the codes of neighbouring weights share a byte, and the scales lie apart.
    Blocks {
        codes: &'a TensorInfo,
        scales: &'a TensorInfo,
    },
}

/// Reads a slice's rows in their proper order.
pub(super) struct RowReader<'a> {
    pub checkpoint: &'a Checkpoint,
    pub source: Source<'a>,
    pub format: Format,
    pub slice: &'a Slice,
}

impl RowReader<'_> {
    /// Reads a transposed matrix into memory, since each of its rows is spread over all of it.
    pub fn prepare(&mut self) -> Result<()> {
        if let (Source::Tensor(tensor), true) = (&self.source, self.slice.transposed) {
            let row_bytes = self.format.bytes(self.slice.shape[1]);
            let mut whole = vec![0; self.slice.shape[0] * row_bytes];
            self.checkpoint.read(tensor, self.slice.first_of_matrix() * row_bytes, &mut whole)?;
            self.source = Source::Transposed(whole);
        }
        Ok(())
    }

    pub fn read(&self, rows: Range<usize>, output: &mut [u8]) -> Result<()> {
        match &self.source {
            Source::Tensor(tensor) => self.read_rows(tensor, rows, output)?,
            Source::Transposed(whole) if self.format == Format::F32 => {
                self.transpose::<4>(whole, rows, output)
            }
            Source::Transposed(whole) => self.transpose::<2>(whole, rows, output),
            Source::Blocks { codes, scales } => {
                let blocks = output.as_chunks_mut::<17>().0;
                let (mut pairs, mut exponents) = (vec![0; 16 * blocks.len()], vec![0; blocks.len()]);
                self.read_rows(codes, rows.clone(), &mut pairs)?;
                self.read_rows(scales, rows, &mut exponents)?;
                for ((block, pairs), exponent) in blocks.iter_mut().zip(pairs.chunks_exact(16)).zip(exponents)
                {
                    let code = |weight: usize| pairs[weight / 2] >> (4 * (weight % 2)) & 15;
                    *block = std::array::from_fn(|at| {
                        if at == 0 { exponent } else { code(at - 1) | code(at + 15) << 4 }
                    });
                }
            }
        }
        Ok(())
    }

    fn read_rows(&self, tensor: &TensorInfo, rows: Range<usize>, output: &mut [u8]) -> Result<()> {
        let row_bytes = output.len() / rows.len();
        let run = if matches!(self.slice.order, Order::Plain) { rows.len() } else { 1 };
        for (row, output) in rows.step_by(run).zip(output.chunks_exact_mut(run * row_bytes)) {
            self.checkpoint.read(tensor, self.slice.stored_row(row) * row_bytes, output)?;
        }
        Ok(())
    }

    fn transpose<const N: usize>(&self, whole: &[u8], rows: Range<usize>, output: &mut [u8]) {
        let (output, [stored_rows, columns]) = (output.as_chunks_mut::<N>().0, self.slice.shape);
        let rows: Vec<_> =
            rows.map(|row| self.slice.stored_row(row) - self.slice.first_of_matrix()).collect();
        for (column, stored) in whole.as_chunks::<N>().0.chunks_exact(stored_rows).enumerate() {
            for (row, &stored_row) in rows.iter().enumerate() {
                output[row * columns + column] = stored[stored_row];
            }
        }
    }
}
