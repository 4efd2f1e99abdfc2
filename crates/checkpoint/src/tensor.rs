//! Where each tensor lies, and the open files that hold them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use crate::{DType, Error, Format, Result};

/// A tensor's description. Its bytes come from [`Checkpoint::read`](crate::Checkpoint::read).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorInfo {
    /// Its name in the file.
    pub name: String,
    /// How its numbers are stored.
    pub dtype: DType,
    /// Row-major, outermost first, for GGUF too (which stores the reverse).
    pub shape: Vec<usize>,
    /// Its stored size; 0 for a GGUF type that is [`DType::Other`].
    pub byte_len: usize,
    pub(crate) file: usize,
    pub(crate) offset: u64,
}

impl TensorInfo {
    /// Its format, or an error that names the type which we cannot compute with.
    pub fn format(&self) -> Result<Format> {
        match &self.dtype {
            DType::Supported(format) => Ok(*format),
            DType::Other(dtype) => {
                Err(Error::UnsupportedType { tensor: self.name.clone(), dtype: dtype.clone() })
            }
        }
    }
}

/// An open file of weights.
#[derive(Debug)]
pub(crate) struct WeightFile {
    pub path: PathBuf,
    pub file: File,
    pub len: u64,
}

impl WeightFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::io("open", path))?;
        let len = file.metadata().map_err(Error::io("read", path))?.len();
        let opened = Self { path: path.to_owned(), file, len };
        let mut start = vec![0; len.min(64) as usize];
        opened.read_at(0, &mut start)?;
        refuse_stand_in(path, &start)?;
        // A positioned read moves the cursor on Windows.
        (&opened.file).rewind().map_err(Error::io("read", path))?;
        Ok(opened)
    }

    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        read_exact_at(&self.file, out, offset).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => self.cut_off(offset + out.len() as u64),
            _ => Error::io("read", &self.path)(cause),
        })
    }

    pub fn cut_off(&self, needed: u64) -> Error {
        let len = self.file.metadata().map_or(self.len, |now| now.len());
        Error::damaged(&self.path, format!("it is cut off at {len} bytes, and needs at least {needed}"))
    }
}

/// Names the things that a failed clone or download leaves in a file's place.
pub(crate) fn refuse_stand_in(path: &Path, start: &[u8]) -> Result<()> {
    if start.starts_with(b"version https://git-lfs") {
        let problem = "is a Git LFS pointer, not the file itself";
        return Err(Error::unusable(path, problem, "run `git lfs pull` in its folder"));
    }
    let begins = |tag: &[u8]| start.get(..tag.len()).is_some_and(|s| s.eq_ignore_ascii_case(tag));
    if begins(b"<!doctype html") || begins(b"<html") {
        return Err(Error::damaged(path, "it is a web page, not the file itself"));
    }
    Ok(())
}

#[cfg(unix)]
fn read_exact_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, out, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, mut out: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !out.is_empty() {
        let count = std::os::windows::fs::FileExt::seek_read(file, out, offset)?;
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        out = &mut out[count..];
        offset += count as u64;
    }
    Ok(())
}

/// The tensors of all of a checkpoint's files.
#[derive(Debug, Default)]
pub(crate) struct Weights {
    pub files: Vec<WeightFile>,
    pub tensors: BTreeMap<String, TensorInfo>,
}

impl Weights {
    /// Takes a file and its tensors, which must lie inside it.
    pub fn add(&mut self, file: WeightFile, tensors: Vec<TensorInfo>) -> Result<()> {
        let end = tensors.iter().map(|t| t.offset.saturating_add(t.byte_len as u64)).max().unwrap_or(0);
        if end > file.len {
            return Err(file.cut_off(end));
        }
        for tensor in tensors {
            let placed = TensorInfo { file: self.files.len(), ..tensor };
            if let Some(twin) = self.tensors.insert(placed.name.clone(), placed) {
                return Err(Error::damaged(
                    &file.path,
                    format!("the tensor {:?} is stored twice", twin.name),
                ));
            }
        }
        self.files.push(file);
        Ok(())
    }
}
