//! The files that are loaded beside a model, and their names.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pellucid_checkpoint::Checkpoint;
use pellucid_model::{Decoder, Forward, read_control_vector};
use pellucid_problem::Problem;
use sha2::{Digest, Sha256};

use super::{Loaded, Vector, bytes_of};
use crate::request::NO_ADAPTER;
use crate::{Error, Result};

/// An adapter or a control vector to load, and the name by which requests ask for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedFile {
    /// What requests call it.
    pub name: String,
    /// A path or a hub name.
    pub source: String,
}

impl NamedFile {
    /// Reads `NAME=PATH`, or a path alone.
    pub fn parse(text: &str) -> Self {
        match text.split_once('=') {
            Some((name, source)) if !name.is_empty() && !Path::new(text).exists() => {
                Self { name: name.to_owned(), source: source.to_owned() }
            }
            _ => Self::unnamed(text),
        }
    }

    /// Names it after its file or folder, without `.gguf`.
    pub fn unnamed(source: &str) -> Self {
        let mut path = std::path::absolute(source).unwrap_or_else(|_| source.into());
        if path.ends_with("adapter_model.safetensors") || path.ends_with("adapter_config.json") {
            path.pop();
        }
        let name = path.file_name().map_or(source.into(), |name| name.to_string_lossy());
        Self { name: name.strip_suffix(".gguf").unwrap_or(&name).to_owned(), source: source.to_owned() }
    }
}

/// As [`NamedFile::parse`] reads it.
impl fmt::Display for NamedFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={}", self.name, self.source)
    }
}

/// The headers of the files to load, by name. They are read before the model's weights, so a fault shows early.
pub(crate) type Opened = BTreeMap<String, Checkpoint>;

impl Loaded {
    /// Opens the files of the load option `option`. `locate` finds one, and downloads it if need be.
    pub fn open(
        option: &str,
        files: &[NamedFile],
        mut locate: impl FnMut(&str) -> Result<PathBuf>,
    ) -> Result<Opened> {
        let mut opened = Opened::new();
        for (index, file @ NamedFile { name, source }) in files.iter().enumerate() {
            let refuse = |fault: String| {
                Error::invalid(
                    option,
                    Problem::new(fault).remedy(format!("give it another, as in other={source}")),
                )
            };
            if option == "lora" && name == NO_ADAPTER {
                return Err(refuse(format!(
                    "an adapter cannot have the name {NO_ADAPTER:?}, which means no adapter"
                )));
            }
            if !files[..index].contains(file)
                && opened.insert(name.clone(), Checkpoint::open_adapter(locate(source)?)?).is_some()
            {
                return Err(refuse(format!("`{option}` gives two files the name {name:?}")));
            }
        }
        Ok(opened)
    }

    /// Reads adapters and vectors for `decoder`, which was loaded from `base`.
    pub fn read(decoder: &Decoder, base: &Checkpoint, adapters: Opened, vectors: Opened) -> Result<Self> {
        let mut loaded = Self::default();
        for (name, file) in adapters {
            loaded.adapters.insert(name, Arc::new(decoder.load_adapter(&file, base)?));
        }
        for (name, file) in vectors {
            let (directions, mut hash) = (read_control_vector(&file, decoder.shape())?, Sha256::new());
            for (&layer, direction) in &directions {
                hash.update((layer as u64).to_le_bytes());
                hash.update(bytes_of(direction));
            }
            loaded.vectors.insert(name, Vector { directions, digest: hash.finalize().into() });
        }
        Ok(loaded)
    }
}
