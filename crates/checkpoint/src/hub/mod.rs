//! Models by name, from the Hugging Face hub or its cache on disk.

mod cache;
mod cached_models;
mod client;
mod download;
mod listing;
mod name;
mod plan;
mod remove;
mod retry;
mod settings;

use std::path::{Path, PathBuf};

pub use cached_models::CachedModel;
pub use remove::Removed;
pub use settings::Hub;

use self::cache::Repository;
use self::client::Client;
use self::download::Downloader;
use self::listing::Listing;
use self::name::{HubName, ModelName};
use self::plan::Plan;
use crate::{Error, Result};

/// How much of a model is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// The tokenizer, chat template and configuration; of a GGUF model, only its first file's header. Open the
    /// result with [`Checkpoint::open_without_weights`](crate::Checkpoint::open_without_weights).
    Tokenizer,
    /// The same, and the headers of a GGUF model's other files. Open the result with
    /// [`Checkpoint::open_headers`](crate::Checkpoint::open_headers).
    ///
    /// Asking for this first lets a caller refuse a model before its weights are downloaded.
    Headers,
    /// The weights too.
    Everything,
}

/// How far the download of one file has come. Files come one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The file's name in its repository.
    pub file: &'a str,
    /// The bytes on disk, with those of an earlier, interrupted download.
    pub done: u64,
    /// The file's size. The last report of a finished file has `done == total`.
    pub total: u64,
}

/// Finds the model that `name` stands for, and downloads what the cache lacks.
///
/// A name is a folder, a GGUF file, a hub name with an optional `@revision`, or a URL of the hub. `:Q4_K_M`
/// after a folder or a hub name picks one of its GGUF files. A cached model needs no network at all.
pub fn resolve(name: &str, want: Want, hub: &Hub, mut progress: impl FnMut(Progress<'_>)) -> Result<PathBuf> {
    let name = match ModelName::parse(name)? {
        ModelName::Local(path) => return Ok(path),
        ModelName::Hub(name) => name,
    };
    let repository = Repository::new(hub.cache_dir(), &name.repository);
    let commit = repository.commit(&name.revision);
    let cached = commit.as_ref().and_then(|commit| Plan::from_cache(&repository, commit, &name, want));
    if let Some(plan) = cached.as_ref().filter(|plan| plan.missing().is_empty()) {
        // Release 0.1 made no snapshot for a GGUF file's header. A read-only cache is used as it is.
        let _ = commit.map(|commit| repository.create_snapshot(&commit));
        return Ok(plan.entry());
    }

    // Staying on the cached commit keeps a tokenizer and the weights fetched later together.
    let client = Client::new(hub, &name);
    let fetched = commit.map_or_else(|| listing::latest_commit(&client, &name), Ok).and_then(|commit| {
        let path = Downloader::new(&client, &repository, &commit, &mut progress).fetch(&name, want)?;
        repository.set_commit(&name.revision, &commit)?;
        Ok(path)
    });
    match cached {
        // Python may have cached a tokenizer without the model's configuration.
        Some(plan) if fetched.is_err() && want != Want::Everything && plan.can_tokenize() => Ok(plan.entry()),
        _ => fetched,
    }
}

/// Like [`resolve`], but moves to the hub's latest commit and replaces files that fail their checksum.
///
/// The cached model keeps working until the new one is complete.
pub fn pull(name: &str, want: Want, hub: &Hub, mut progress: impl FnMut(Progress<'_>)) -> Result<PathBuf> {
    let name = match ModelName::parse(name)? {
        ModelName::Local(path) => return Ok(path),
        ModelName::Hub(name) => name,
    };
    let repository = Repository::new(hub.cache_dir(), &name.repository);
    let client = Client::new(hub, &name);
    let commit = listing::latest_commit(&client, &name)?;
    let path =
        Downloader::new(&client, &repository, &commit, &mut progress).distrusting().fetch(&name, want)?;

    let has_weights = |old: String| {
        Plan::from_cache(&repository, &old, &name, Want::Everything)
            .is_some_and(|plan| plan.missing().is_empty())
    };
    if want == Want::Everything || !repository.commit(&name.revision).is_some_and(has_weights) {
        repository.set_commit(&name.revision, &commit)?;
    }
    Ok(path)
}

fn unavailable(problem: impl Into<String>, remedy: impl Into<String>) -> Error {
    Error::Unavailable { problem: problem.into(), remedy: remedy.into() }
}

fn create_parent(path: &Path) -> Result<()> {
    path.parent()
        .map_or(Ok(()), |parent| std::fs::create_dir_all(parent).map_err(Error::io("create", parent)))
}
