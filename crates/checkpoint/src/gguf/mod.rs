//! GGUF files, versions 2 and 3, whole or split.

mod header;
mod metadata;
mod ollama;

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

pub(crate) use header::Parser;
pub use metadata::{FromValue, Metadata, Value};

use crate::tensor::{WeightFile, Weights};
use crate::{Error, Result, TensorInfo};

/// Ends the name of a file that keeps only the header of a GGUF file. Those of release 0.1 list no tensors.
pub(crate) const HEADER_ONLY: &str = ".metadata.gguf";

/// A name such as `model-00002-of-00005.gguf`.
pub(crate) struct SplitName<'a> {
    pub stem: &'a str,
    pub part: usize,
    pub count: usize,
}

impl<'a> SplitName<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let number = |digits: &str| digits.parse().ok().filter(|_| digits.len() == 5);
        let (rest, count) = name.strip_suffix(".gguf")?.rsplit_once("-of-")?;
        let (stem, part) = rest.rsplit_once('-')?;
        Some(Self { stem, part: number(part)?, count: number(count)? })
    }

    /// The names of all of a model's files, given the first.
    pub fn parts_of(first: &str) -> Vec<String> {
        match SplitName::parse(first) {
            Some(split) => (1..=split.count.max(1)).map(|part| split.name_of(part)).collect(),
            None => vec![first.to_owned()],
        }
    }

    fn of_path(path: &'a Path) -> Option<Self> {
        Self::parse(path.file_name()?.to_str()?)
    }

    /// The name of a part, counted from 1.
    pub fn name_of(&self, part: usize) -> String {
        format!("{}-{part:05}-of-{:05}.gguf", self.stem, self.count)
    }

    fn sibling(&self, path: &Path, part: usize) -> Result<PathBuf> {
        let sibling = path.with_file_name(self.name_of(part));
        if sibling.exists() {
            return Ok(sibling);
        }
        let problem = format!("is one of {} parts, and {} is missing", self.count, self.name_of(part));
        Err(Error::unusable(path, problem, "put every part in the same folder"))
    }
}

/// Any part names the model, but only the first holds its metadata.
pub(crate) fn first_part(path: &Path) -> Result<PathBuf> {
    SplitName::of_path(path).map_or_else(|| Ok(path.to_owned()), |split| split.sibling(path, 1))
}

fn parser(file: &WeightFile) -> Parser<'_, BufReader<&File>> {
    Parser::new(BufReader::with_capacity(1 << 16, &file.file), &file.path, file.len)
}

pub(crate) fn open_metadata(path: &Path) -> Result<Metadata> {
    parser(&WeightFile::open(path)?).metadata()
}

/// The metadata and the tensors that the headers list, of those parts whose headers are beside the first.
pub(crate) fn open_headers(path: &Path) -> Result<(Metadata, Vec<TensorInfo>)> {
    let header = |path: &Path| parser(&WeightFile::open(path)?).header();
    let (metadata, mut tensors) = header(path)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (first, ending) = name.strip_suffix(HEADER_ONLY).map_or((&*name, ""), |first| (first, HEADER_ONLY));
    for part in SplitName::parts_of(first).iter().skip(1) {
        let part = path.with_file_name(format!("{part}{ending}"));
        if part.is_file() {
            tensors.extend(header(&part)?.1);
        }
    }
    Ok((metadata, tensors))
}

pub(crate) fn open(path: &Path) -> Result<(Metadata, Weights)> {
    let mut weights = Weights::default();
    let metadata = add_file(&mut weights, path)?;
    let count = metadata.get::<usize>("split.count")?.unwrap_or(1);
    if count <= 1 {
        return Ok((metadata, weights));
    }
    let Some(split) = SplitName::of_path(path).filter(|split| split.count == count) else {
        let remedy = format!("give the parts their first names, such as NAME-00001-of-{count:05}.gguf");
        return Err(Error::unusable(path, format!("is one of {count} parts, but is not named so"), remedy));
    };
    check_place(&metadata, path, 1, count)?;
    for part in 2..=count {
        let path = split.sibling(path, part)?;
        check_place(&add_file(&mut weights, &path)?, &path, part, count)?;
    }
    let (found, listed) = (weights.tensors.len(), metadata.require::<usize>("split.tensors.count")?);
    if found != listed {
        return Err(Error::damaged(
            path,
            format!("its parts hold {found} tensors, and should hold {listed}"),
        ));
    }
    Ok((metadata, weights))
}

fn check_place(metadata: &Metadata, path: &Path, part: usize, count: usize) -> Result<()> {
    if (metadata.get("split.no")?, metadata.get("split.count")?) == (Some(part - 1), Some(count)) {
        return Ok(());
    }
    Err(Error::damaged(path, format!("it is not part {part} of {count}, as its name says")))
}

fn add_file(weights: &mut Weights, path: &Path) -> Result<Metadata> {
    let file = WeightFile::open(path)?;
    let (metadata, tensors) = parser(&file).header()?;
    weights.add(file, tensors)?;
    Ok(metadata)
}
