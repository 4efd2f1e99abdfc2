//! Turns a checkpoint's tensors into packed matrices and vectors, checking and hashing them on the way.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use pellucid_checkpoint::{Checkpoint, TensorInfo};
use pellucid_kernels::{Arena, Cpu, Format, Matrix, Quantize};
use pellucid_problem::Problem;
use xxhash_rust::xxh3::{Xxh3, xxh3_128_with_seed};

use crate::error::{ModelError, Result};

/// The rows of a stored tensor that make one matrix, and the entries of its bias.
#[derive(Clone)]
pub(super) struct Slice {
    /// Without `.weight` or `.bias`.
    pub name: String,
    /// The whole tensor's shape, with columns last. Any dimensions before the rows count as more rows.
    pub shape: Vec<usize>,
    pub rows: Range<usize>,
    pub order: Order,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Plain,
    /// Stored as `[columns, rows]`.
    Transposed,
    /// In each head, the rows of the first half alternate with those of the second.
    Interleaved {
        head_dim: usize,
    },
}

impl Slice {
    pub fn whole(name: String, rows: usize, columns: usize) -> Self {
        Self { name, shape: vec![rows, columns], rows: 0..rows, order: Order::Plain }
    }

    /// The same matrix of one of `count` experts.
    pub fn of_expert(mut self, index: usize, count: usize) -> Self {
        if self.name.contains("{}") {
            self.name = self.name.replace("{}", &index.to_string());
        } else {
            self.rows = index * self.shape[0] + self.rows.start..index * self.shape[0] + self.rows.end;
            self.shape.insert(0, count);
        }
        self
    }

    fn columns(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    fn stored_row(&self, row: usize) -> usize {
        self.rows.start
            + match self.order {
                Order::Plain | Order::Transposed => row,
                Order::Interleaved { head_dim } => {
                    let (within, half) = (row % head_dim, head_dim / 2);
                    row - within + 2 * (within % half) + within / half
                }
            }
    }
}

/// Values, and the memory that they take.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub values: u64,
    pub bytes: u64,
}

pub(super) struct Tensors<'a> {
    pub checkpoint: &'a Checkpoint,
    cpu: &'a Cpu,
    /// A survey checks and measures everything, but reads no matrix: those that it returns are empty.
    survey: bool,
    arena: Arena,
    pub used: BTreeSet<&'a str>,
    pub size: Size,
    pub hash: Xxh3,
}

impl<'a> Tensors<'a> {
    pub fn new(checkpoint: &'a Checkpoint, cpu: &'a Cpu, survey: bool) -> Self {
        let (arena, used, size) = (Arena::default(), BTreeSet::new(), Size::default());
        Self { checkpoint, cpu, survey, arena, used, size, hash: Xxh3::new() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.checkpoint.tensor(name).is_some()
    }

    pub fn vector(&mut self, name: &str, len: usize) -> Result<Vec<f32>> {
        let (tensor, format) = self.find(name, &[len])?;
        if format.is_quantized() {
            return Err(ModelError::mismatch(format!(
                "{name:?} is {format:?}, but vectors are never quantized"
            )));
        }
        let (mut stored, mut values) = (vec![0; tensor.byte_len], vec![0.0; len]);
        self.checkpoint.read(tensor, 0, &mut stored)?;
        format.widen(&stored, &mut values);
        values.iter().for_each(|value| self.hash.update(&value.to_le_bytes()));
        Ok(values)
    }

    pub fn bias(&mut self, slice: &Slice) -> Result<Vec<f32>> {
        let stored = self.vector(&format!("{}.bias", slice.name), slice.shape[0])?;
        Ok((0..slice.rows.len()).map(|row| stored[slice.stored_row(row)]).collect())
    }

    pub fn count(&mut self, values: usize, bytes: usize) {
        self.size.values += values as u64;
        self.size.bytes += bytes as u64;
    }

    pub fn matrix(&mut self, slice: &Slice, quantize: Option<Quantize>) -> Result<Matrix> {
        let (name, rows, columns) = (format!("{}.weight", slice.name), slice.rows.len(), slice.columns());
        let mut shape = slice.shape.clone();
        if slice.order == Order::Transposed {
            shape.reverse();
        }
        let (tensor, stored_format) = self.find(&name, &shape)?;
        if stored_format.is_quantized() && quantize.is_some() {
            let problem =
                Problem::new(format!("this model is already quantized ({name:?} is {stored_format:?})"));
            return Err(ModelError::Options(problem.remedy("leave out `quantize`").about("quantize")));
        }
        let format = quantize.map_or(stored_format, Quantize::format);
        if !columns.is_multiple_of(Matrix::column_multiple(format)) {
            return Err(ModelError::unsupported(
                format!("a {format:?} matrix of {columns} columns ({name:?})"),
                format!("that format needs a multiple of {}", Matrix::column_multiple(format)),
            ));
        }
        self.count(rows * columns, Matrix::packed_bytes(format, rows, columns));

        let rows = if self.survey { 0 } else { rows };
        let mut reader = RowReader {
            checkpoint: self.checkpoint,
            tensor,
            format: stored_format,
            slice,
            whole: Vec::new(),
        };
        if slice.order == Order::Transposed && rows > 0 {
            reader.whole.resize(tensor.byte_len, 0);
            self.checkpoint.read(tensor, 0, &mut reader.whole)?;
        }
        // A sum of the pieces' hashes does not depend on which thread finishes first.
        let hash_sum = Mutex::new(0u128);
        let matrix =
            Matrix::pack(self.cpu, &mut self.arena, format, [rows, columns], |rows, output| -> Result<()> {
                match quantize {
                    None => reader.read(rows.clone(), output)?,
                    Some(quantize) => {
                        let mut stored = vec![0; rows.len() * stored_format.bytes(columns)];
                        reader.read(rows.clone(), &mut stored)?;
                        quantize.convert(stored_format, &stored, output);
                    }
                }
                let hash = xxh3_128_with_seed(output, rows.start as u64);
                let mut sum = hash_sum.lock().unwrap_or_else(PoisonError::into_inner);
                *sum = sum.wrapping_add(hash);
                Ok(())
            })?;
        self.hash.update(format!("{format:?} {rows} {columns}").as_bytes());
        self.hash.update(&hash_sum.into_inner().unwrap_or_else(PoisonError::into_inner).to_le_bytes());
        Ok(matrix)
    }

    /// Whether two tensors start alike, as a tied one and its copy do and two trained apart never would.
    pub fn start_alike(&self, names: [&str; 2]) -> Result<bool> {
        let mut starts = Vec::new();
        for tensor in names.into_iter().filter_map(|name| self.checkpoint.tensor(name)) {
            let mut start = vec![0; tensor.byte_len.min(1 << 16)];
            self.checkpoint.read(tensor, 0, &mut start)?;
            starts.push(start);
        }
        Ok(starts.first() == starts.last())
    }

    fn find(&mut self, name: &str, shape: &[usize]) -> Result<(&'a TensorInfo, Format)> {
        let tensor = self
            .checkpoint
            .tensor(name)
            .ok_or_else(|| ModelError::mismatch(format!("{name:?} is missing")))?;
        let format = tensor.format()?;
        if tensor.shape != shape {
            let problem = format!("{name:?} has the shape {:?}, but should have {shape:?}", tensor.shape);
            return Err(ModelError::mismatch(problem));
        }
        self.used.insert(&tensor.name);
        Ok((tensor, format))
    }
}

/// Reads a slice's rows in their proper order.
struct RowReader<'a> {
    checkpoint: &'a Checkpoint,
    tensor: &'a TensorInfo,
    format: Format,
    slice: &'a Slice,
    /// The whole tensor, if it is transposed.
    whole: Vec<u8>,
}

impl RowReader<'_> {
    fn read(&self, rows: Range<usize>, output: &mut [u8]) -> Result<()> {
        let row_bytes = self.format.bytes(self.slice.columns());
        let read_from = |row, output: &mut [u8]| {
            self.checkpoint.read(self.tensor, self.slice.stored_row(row) * row_bytes, output)
        };
        match self.slice.order {
            Order::Plain => read_from(rows.start, output)?,
            Order::Interleaved { .. } => {
                rows.zip(output.chunks_exact_mut(row_bytes))
                    .try_for_each(|(row, output)| read_from(row, output))?;
            }
            Order::Transposed if self.format == Format::F32 => self.transpose::<4>(rows, output),
            Order::Transposed => self.transpose::<2>(rows, output),
        }
        Ok(())
    }

    fn transpose<const N: usize>(&self, rows: Range<usize>, output: &mut [u8]) {
        let (output, columns) = (output.as_chunks_mut::<N>().0, self.slice.columns());
        for (column, stored) in self.whole.as_chunks::<N>().0.chunks_exact(self.slice.shape[0]).enumerate() {
            for (row, &value) in stored[self.slice.stored_row(rows.start)..][..rows.len()].iter().enumerate()
            {
                output[row * columns + column] = value;
            }
        }
    }
}
