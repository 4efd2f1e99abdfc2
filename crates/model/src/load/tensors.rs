//! Turns a checkpoint's tensors into packed matrices and vectors, checking and hashing them on the way.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use pellucid_checkpoint::{Checkpoint, DType, TensorInfo};
use pellucid_kernels::{Arena, Cpu, Format, LANES, Matrix, Quantize};
use pellucid_problem::Problem;
use xxhash_rust::xxh3::{Xxh3, xxh3_128_with_seed};

use super::slice::{RowReader, Slice, Source};
use crate::error::{ModelError, Result};

/// Values, and the memory that they take.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub values: u64,
    pub bytes: u64,
    /// The values that are codes of under 7 bits, and those that are wider.
    pub integers: [u64; 2],
}

impl Size {
    /// Combines each figure with the other's.
    pub fn zip(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        let integers = [0, 1].map(|index| combine(self.integers[index], other.integers[index]));
        Self { values: combine(self.values, other.values), bytes: combine(self.bytes, other.bytes), integers }
    }
}

pub(super) struct Tensors<'a> {
    pub checkpoint: &'a Checkpoint,
    cpu: &'a Cpu,
    /// A survey checks and measures everything, but reads no matrix: those that it returns are empty.
    survey: bool,
    /// The checkpoint is an adapter, which lends only its format's names. Nothing is looked up or read.
    pub names_only: bool,
    arena: Arena,
    pub used: BTreeSet<&'a str>,
    pub size: Size,
    pub hash: Xxh3,
}

impl<'a> Tensors<'a> {
    pub fn new(checkpoint: &'a Checkpoint, cpu: &'a Cpu, survey: bool) -> Self {
        let (arena, used, size) = (Arena::default(), BTreeSet::new(), Size::default());
        Self { checkpoint, cpu, survey, names_only: false, arena, used, size, hash: Xxh3::new() }
    }

    pub fn has(&self, name: &str) -> bool {
        match self.names_only {
            true => self.checkpoint.tensor(&format!("{name}.lora_a")).is_some(),
            false => self.checkpoint.tensor(name).is_some(),
        }
    }

    /// The name of a part's weights, which have no ending where they are a parameter and not a module.
    pub fn weight_of(&self, part: &str) -> String {
        if self.has(part) { part.to_owned() } else { format!("{part}.weight") }
    }

    pub fn bias_of(&self, part: &str) -> String {
        Some(format!("{part}_bias")).filter(|name| self.has(name)).unwrap_or_else(|| format!("{part}.bias"))
    }

    /// A small tensor's values.
    pub fn vector(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        if self.names_only {
            return Ok(vec![0.0; shape.iter().product()]);
        }
        let tensor = self.find(name, shape)?;
        self.widened(tensor, 0, shape.iter().product())
    }

    pub fn bias(&mut self, slice: &Slice) -> Result<Vec<f32>> {
        if self.names_only {
            return Ok(Vec::new());
        }
        let tensor = self.find(&self.bias_of(&slice.name), &slice.stacked(&slice.shape[..1]))?;
        let first = slice.stack.map_or(0, |(index, _)| index * slice.shape[0]);
        let stored = self.widened(tensor, first, slice.shape[0])?;
        Ok((0..slice.count).map(|row| stored[slice.stored_row(row) - first]).collect())
    }

    fn widened(&mut self, tensor: &TensorInfo, first: usize, len: usize) -> Result<Vec<f32>> {
        let (name, format) = (&tensor.name, tensor.format()?);
        if format.is_quantized() {
            return Err(ModelError::mismatch(format!(
                "{name:?} is {format:?}, but vectors are never quantized"
            )));
        }
        let (mut stored, mut values) = (vec![0; format.bytes(len)], vec![0.0; len]);
        self.checkpoint.read(tensor, format.bytes(first), &mut stored)?;
        format.widen(&stored, &mut values);
        values.iter().for_each(|value| self.hash.update(&value.to_le_bytes()));
        Ok(values)
    }

    pub fn count(&mut self, values: usize, bytes: usize) {
        self.size.values += values as u64;
        self.size.bytes += bytes as u64;
    }

    pub fn matrix(&mut self, slice: &Slice, quantize: Option<Quantize>) -> Result<Matrix> {
        if self.names_only {
            return Matrix::pack(self.cpu, &mut self.arena, Format::F32, [0, LANES], |_, _| Ok(()));
        }
        let (name, rows, columns) = (self.weight_of(&slice.name), slice.count, slice.shape[1]);
        let (source, stored_format) = self.source(slice)?;
        // gpt-oss is released with only its experts quantized, which leaves the rest worth doing.
        let quantize = quantize.filter(|_| !matches!(source, Source::Blocks { .. }));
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
        if let Some(scheme) = format.scheme() {
            self.size.integers[usize::from(scheme.code_bits >= 7)] += (rows * columns) as u64;
        }

        let rows = if self.survey { 0 } else { rows };
        let mut reader = RowReader { checkpoint: self.checkpoint, source, format: stored_format, slice };
        if rows > 0 {
            reader.prepare()?;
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

    fn source(&mut self, slice: &Slice) -> Result<(Source<'a>, Format)> {
        let (name, [rows, columns]) = (&slice.name, slice.shape);
        if !self.has(&format!("{name}_blocks")) {
            let shape = if slice.transposed { [columns, rows] } else { [rows, columns] };
            let tensor = self.find(&self.weight_of(name), &slice.stacked(&shape))?;
            return Ok((Source::Tensor(tensor), tensor.format()?));
        }
        let blocks = columns / Format::MXFP4.unit().0;
        let codes = self.find(&format!("{name}_blocks"), &slice.stacked(&[rows, blocks, 16]))?;
        let scales = self.find(&format!("{name}_scales"), &slice.stacked(&[rows, blocks]))?;
        match [codes, scales].into_iter().find(|tensor| tensor.dtype != DType::Other("U8".into())) {
            Some(TensorInfo { name, dtype, .. }) => {
                Err(ModelError::mismatch(format!("{name:?} is {dtype}, but should be U8")))
            }
            None => Ok((Source::Blocks { codes, scales }, Format::MXFP4)),
        }
    }

    /// Converters drop dimensions of one, so those do not count.
    fn find(&mut self, name: &str, shape: &[usize]) -> Result<&'a TensorInfo> {
        let tensor = self
            .checkpoint
            .tensor(name)
            .ok_or_else(|| ModelError::mismatch(format!("{name:?} is missing")))?;
        if tensor.shape.iter().filter(|&&len| len != 1).ne(shape.iter().filter(|&&len| len != 1)) {
            let problem = format!("{name:?} has the shape {:?}, but should have {shape:?}", tensor.shape);
            return Err(ModelError::mismatch(problem));
        }
        self.used.insert(&tensor.name);
        Ok(tensor)
    }
}
