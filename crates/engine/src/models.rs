//! Models on disk.

use std::path::{Path, PathBuf};

use pellucid_checkpoint::{Checkpoint, Hub, Want};
use serde::Serialize;

use crate::Result;

/// How far the download of one file has come. Files come one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The file's name in its repository.
    pub file: &'a str,
    /// The bytes on disk, with those of an earlier, interrupted download.
    pub done: u64,
    /// The file's size. The last report of a file has `done == total`.
    pub total: u64,
}

/// A model in the cache that Hugging Face's tools share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ModelOnDisk {
    /// The name to load it by.
    pub name: String,
    /// Its folder, or its GGUF file.
    pub path: PathBuf,
    /// The size of its files.
    pub bytes: u64,
    /// Why it cannot run, or `None` if it can.
    pub problem: Option<String>,
}

/// The models in the cache, in order of name. It reads their headers only, and uses no network.
///
/// # Errors
/// If the environment's hub settings are invalid.
pub fn models() -> Result<Vec<ModelOnDisk>> {
    let described = Hub::from_env()?.cached_models().into_iter().map(|model| {
        let problem = match check_supported(&model.path) {
            Err(error) => Some(error.to_string()),
            Ok(()) if !model.complete => Some("it is not fully downloaded".to_owned()),
            Ok(()) => Checkpoint::open(&model.path).err().map(|error| error.to_string()),
        };
        ModelOnDisk { name: model.name, path: model.path, bytes: model.bytes, problem }
    });
    Ok(described.collect())
}

/// Downloads a model's latest revision, replaces any damaged file, and returns where the model is.
///
/// # Errors
/// If the model is unknown, gated or unsupported, which is found before its weights are fetched, or if
/// the download fails.
pub fn pull(name: &str, mut progress: impl FnMut(Progress<'_>)) -> Result<PathBuf> {
    let hub = Hub::from_env()?;
    let mut pull = |want| pellucid_checkpoint::pull(name, want, &hub, forward_to(&mut progress));
    check_supported(&pull(Want::Tokenizer)?)?;
    Ok(pull(Want::Everything)?)
}

/// Finds a model, and downloads what the cache lacks of it.
pub(crate) fn resolve(name: &str, want: Want, progress: &mut dyn FnMut(Progress<'_>)) -> Result<PathBuf> {
    Ok(pellucid_checkpoint::resolve(name, want, &Hub::from_env()?, forward_to(progress))?)
}

pub(crate) fn check_supported(path: &Path) -> Result<()> {
    Ok(pellucid_model::check_supported(&Checkpoint::open_without_weights(path)?)?)
}

fn forward_to(progress: &mut dyn FnMut(Progress<'_>)) -> impl FnMut(pellucid_checkpoint::Progress<'_>) {
    |pellucid_checkpoint::Progress { file, done, total }| progress(Progress { file, done, total })
}
