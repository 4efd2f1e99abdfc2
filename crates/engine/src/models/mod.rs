//! Models on disk and on the hub: fetching, listing, describing and deleting them.

mod fetch;
mod info;

use std::path::PathBuf;

use pellucid_checkpoint::{CachedModel, Checkpoint, Hub};
use serde::Serialize;

pub use pellucid_checkpoint::Progress;

pub(crate) use self::fetch::Fetcher;
use self::fetch::check_runs;
pub use self::info::ModelInfo;
use crate::{Error, ErrorKind, Result};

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

/// What [`remove_model`] deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RemovedModels {
    /// The names that [`models`] no longer lists.
    pub removed: Vec<String>,
    /// The disk space that came free.
    pub bytes: u64,
}

/// The models in the cache, in order of name. It reads no weights, and uses no network.
///
/// # Errors
/// If the environment's hub settings are invalid.
pub fn models() -> Result<Vec<ModelOnDisk>> {
    let described = Hub::from_env()?.cached_models().into_iter().map(|model| {
        let problem = check_cached(&model).err().map(|error| error.to_string());
        ModelOnDisk { name: model.name, path: model.path, bytes: model.bytes, problem }
    });
    Ok(described.collect())
}

fn check_cached(model: &CachedModel) -> Result<()> {
    check_runs(&model.name, &Checkpoint::open_headers(&model.path)?)?;
    if !model.complete {
        return Err(Error::new(ErrorKind::Model, "it is not fully downloaded"));
    }
    Ok(Checkpoint::open(&model.path).map(drop)?)
}

/// Downloads a model's latest revision, replaces any damaged file, and returns where the model is.
///
/// # Errors
/// If the model is unknown, gated or unsupported, which is found before its weights are fetched, or if
/// the download fails.
pub fn pull(name: &str, progress: impl FnMut(Progress<'_>)) -> Result<PathBuf> {
    Fetcher::new(progress).pull(name)
}

/// Deletes a model from the cache: all of `owner/name`, or with `@revision` or `:TAG` only that part.
///
/// # Errors
/// If the cache has no such model. A file or folder outside the cache is never deleted.
pub fn remove_model(name: &str) -> Result<RemovedModels> {
    let removed = Hub::from_env()?.remove(name)?;
    Ok(RemovedModels { removed: removed.models, bytes: removed.bytes })
}
