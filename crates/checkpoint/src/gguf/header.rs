//! The bytes at the head of a GGUF file.
//!
//! No count is trusted: lists grow only as their items are read, and the header's size is bounded.

use std::io::Read;
use std::path::Path;

use super::{Metadata, Value, ollama};
use crate::{DType, Error, Format, Result, TensorInfo};

/// The largest vocabularies in use take about 15 MB.
const MAX_HEADER_BYTES: u64 = 128 << 20;
const MAX_LIST_ITEMS: u64 = 1 << 22;
const MAX_KEYS_OR_TENSORS: u64 = 1 << 18;
const MAX_NESTING: usize = 8;
const MAX_DIMENSIONS: u32 = 4;

// The ids of value types, other than the integers.
const F32: u32 = 6;
const BOOL: u32 = 7;
const STRING: u32 = 8;
const LIST: u32 = 9;
const F64: u32 = 12;

/// Reads a header from its start: all of it, or only the metadata.
pub(crate) struct Parser<'a, R> {
    input: R,
    path: &'a Path,
    file_len: u64,
    position: u64,
    tensor_count: u64,
}

impl<'a, R: Read> Parser<'a, R> {
    pub fn new(input: R, path: &'a Path, file_len: u64) -> Self {
        Self { input, path, file_len, position: 0, tensor_count: 0 }
    }

    pub fn header(&mut self) -> Result<(Metadata, Vec<TensorInfo>)> {
        let metadata = self.metadata()?;
        let mut tensors = self.tensors(&metadata)?;
        tensors.retain(|tensor| !ollama::is_not_for_text(tensor));
        Ok((metadata, tensors))
    }

    pub fn metadata(&mut self) -> Result<Metadata> {
        self.magic_and_version()?;
        self.tensor_count = self.count("tensors", MAX_KEYS_OR_TENSORS)?;
        let mut metadata = Metadata::default();
        for _ in 0..self.count("keys", MAX_KEYS_OR_TENSORS)? {
            let key = self.name()?;
            let kind = self.u32()?;
            let value = self.value(kind, 0)?;
            if metadata.0.insert(key.clone(), value).is_some() {
                return Err(self.damaged(format!("the key {key:?} appears twice")));
            }
        }
        ollama::complete(&mut metadata);
        Ok(metadata)
    }

    /// The tensors, with their offsets counted from the start of the file.
    fn tensors(&mut self, metadata: &Metadata) -> Result<Vec<TensorInfo>> {
        let alignment = u64::from(metadata.get::<u32>("general.alignment")?.unwrap_or(32));
        if !alignment.is_power_of_two() {
            return Err(self.damaged(format!("its alignment, {alignment}, is not a power of two")));
        }
        let mut tensors = self.repeat(self.tensor_count, Self::tensor)?;
        tensors.sort_by_key(|tensor| (tensor.offset, tensor.byte_len));
        let data_start = self.position.next_multiple_of(alignment);
        // Were overlaps allowed, a small file could describe a model of any size.
        let mut end = 0;
        for tensor in &mut tensors {
            if tensor.offset < end || !tensor.offset.is_multiple_of(alignment) {
                return Err(self.damaged(format!("the tensor {:?} is misplaced", tensor.name)));
            }
            end = tensor.offset.saturating_add(tensor.byte_len as u64);
            tensor.offset = tensor.offset.saturating_add(data_start);
        }
        Ok(tensors)
    }

    fn magic_and_version(&mut self) -> Result<()> {
        let remedy = "name a GGUF file of version 2 or 3, or a folder with safetensors";
        let problem = match (&self.bytes()?, self.u32()?) {
            (b"GGUF", 2 | 3) => return Ok(()),
            (b"GGUF", version) if matches!(version.swap_bytes(), 2 | 3) => "is a big-endian GGUF file".into(),
            (b"GGUF", version) => format!("is a GGUF file of version {version}"),
            (b"lmgg" | b"fmgg" | b"tjgg", _) => "is in the GGML format, which GGUF replaced".into(),
            _ => "is not a GGUF file".into(),
        };
        Err(Error::unusable(self.path, problem, remedy))
    }

    fn tensor(&mut self) -> Result<TensorInfo> {
        let name = self.name()?;
        let rank = self.u32()?;
        if rank > MAX_DIMENSIONS {
            return Err(self.damaged(format!("the tensor {name:?} has {rank} dimensions")));
        }
        let mut shape = self.repeat(rank.into(), |this| Ok(this.u64()?.try_into().unwrap_or(usize::MAX)))?;
        shape.reverse();
        let dtype = dtype(self.u32()?);
        let offset = self.u64()?;
        let Some(byte_len) = byte_len(&shape, &dtype) else {
            return Err(self.damaged(format!("the {dtype} tensor {name:?} cannot have the shape {shape:?}")));
        };
        Ok(TensorInfo { name, dtype, shape, byte_len, file: 0, offset })
    }

    fn value(&mut self, kind: u32, depth: usize) -> Result<Value> {
        Ok(match kind {
            F32 | F64 => Value::Float(self.float(kind)?),
            BOOL => Value::Bool(self.bool()?),
            STRING => self.string()?.map_or(Value::Other("a string that is not UTF-8"), Value::String),
            LIST => self.list(depth)?,
            _ => Value::Int(self.int(kind)?),
        })
    }

    fn list(&mut self, depth: usize) -> Result<Value> {
        let kind = self.u32()?;
        let len = self.count("items in a list", MAX_LIST_ITEMS)?;
        Ok(match kind {
            F32 | F64 => Value::Floats(self.repeat(len, |this| Ok(this.float(kind)? as f32))?),
            BOOL => Value::Bools(self.repeat(len, Self::bool)?),
            STRING => {
                let strings: Option<_> = self.repeat(len, Self::string)?.into_iter().collect();
                strings.map_or(Value::Other("a list with a string that is not UTF-8"), Value::Strings)
            }
            LIST if depth == MAX_NESTING => {
                return Err(self.damaged(format!("its lists nest more than {MAX_NESTING} deep")));
            }
            LIST => {
                self.repeat(len, |this| this.list(depth + 1).map(drop))?;
                Value::Other("a list of lists")
            }
            _ => {
                let ints: Option<_> =
                    self.repeat(len, |this| Ok(i64::try_from(this.int(kind)?).ok()))?.into_iter().collect();
                ints.map_or(Value::Other("a list of integers that need all 64 bits"), Value::Ints)
            }
        })
    }

    fn repeat<T>(&mut self, count: u64, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..count).map(|_| item(self)).collect()
    }

    fn count(&mut self, what: &str, limit: u64) -> Result<u64> {
        match self.u64()? {
            count if count <= limit => Ok(count),
            count => Err(self.damaged(format!("it claims {count} {what}, and the limit is {limit}"))),
        }
    }

    fn int(&mut self, kind: u32) -> Result<i128> {
        Ok(match kind {
            0 => u8::from_le_bytes(self.bytes()?).into(),
            1 => i8::from_le_bytes(self.bytes()?).into(),
            2 => u16::from_le_bytes(self.bytes()?).into(),
            3 => i16::from_le_bytes(self.bytes()?).into(),
            4 => self.u32()?.into(),
            5 => i32::from_le_bytes(self.bytes()?).into(),
            10 => self.u64()?.into(),
            11 => i64::from_le_bytes(self.bytes()?).into(),
            _ => return Err(self.damaged(format!("a value at byte {} has the type {kind}", self.position))),
        })
    }

    fn float(&mut self, kind: u32) -> Result<f64> {
        Ok(if kind == F32 { f32::from_bits(self.u32()?).into() } else { f64::from_bits(self.u64()?) })
    }

    fn bool(&mut self) -> Result<bool> {
        Ok(self.bytes()? != [0])
    }

    fn name(&mut self) -> Result<String> {
        self.string()?
            .ok_or_else(|| self.damaged(format!("the name before byte {} is not UTF-8", self.position)))
    }

    /// `None` if it is not UTF-8.
    fn string(&mut self) -> Result<Option<String>> {
        let len = self.u64()?;
        self.advance(len)?;
        let mut bytes = vec![0; len as usize];
        self.fill(&mut bytes)?;
        Ok(String::from_utf8(bytes).ok())
    }

    fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.advance(N as u64)?;
        let mut bytes = [0; N];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    /// Accounts for the next `len` bytes, before any room is made for them.
    fn advance(&mut self, len: u64) -> Result<()> {
        self.position = self.position.saturating_add(len);
        if self.position > self.file_len {
            return Err(self.damaged(format!("it is cut off at {} bytes, inside its header", self.file_len)));
        }
        if self.position > MAX_HEADER_BYTES {
            return Err(self.damaged(format!("its header is over the limit of {MAX_HEADER_BYTES} bytes")));
        }
        Ok(())
    }

    fn fill(&mut self, out: &mut [u8]) -> Result<()> {
        self.input.read_exact(out).map_err(Error::io("read", self.path))
    }

    fn damaged(&self, problem: String) -> Error {
        Error::damaged(self.path, problem)
    }
}

/// `None` if the size overflows, or a row is not a whole number of blocks.
fn byte_len(shape: &[usize], dtype: &DType) -> Option<usize> {
    let values = shape.iter().try_fold(1_usize, |product, &len| product.checked_mul(len))?;
    let (block_values, block_bytes) =
        if let DType::Supported(format) = dtype { format.unit() } else { (1, 0) };
    let whole_blocks = shape.last().unwrap_or(&1).is_multiple_of(block_values);
    (values / block_values).checked_mul(block_bytes).filter(|_| whole_blocks)
}

/// The type that ggml numbers `id`.
fn dtype(id: u32) -> DType {
    if let Some(format) = Format::of_ggml_id(id) {
        return DType::Supported(format);
    }
    let name = match id {
        9 => "Q8_1",
        15 => "Q8_K",
        24 => "I8",
        25 => "I16",
        26 => "I32",
        27 => "I64",
        28 => "F64",
        34 => "TQ1_0",
        35 => "TQ2_0",
        40 => "NVFP4",
        41 => "Q1_0",
        42 => "Q2_0",
        43 => "F8_E4M3",
        _ => return DType::Other(format!("number {id}")),
    };
    DType::Other(name.into())
}
