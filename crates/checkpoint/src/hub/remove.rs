//! Deleting models from the cache.

use std::path::Path;

use super::cache::{Repository, files_under};
use super::cached_models::ggufs_begun;
use super::name::{DEFAULT_REVISION, HubName, expand_home};
use super::plan::pick_gguf;
use super::{Hub, unavailable};
use crate::gguf::SplitName;
use crate::{Error, Result};

/// What [`Hub::remove`] deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Removed {
    /// The names that [`Hub::cached_models`] listed before, and no longer does.
    pub models: Vec<String>,
    /// The disk space that came free. A file that another revision shares is kept.
    pub bytes: u64,
}

impl Hub {
    /// Deletes a repository from the cache, or with `@revision` or `:TAG` only that part of it.
    ///
    /// Nothing outside the cache is ever deleted.
    pub fn remove(&self, typed: &str) -> Result<Removed> {
        let name = HubName::parse(typed).ok_or_else(|| self.not_cached(typed))?;
        let repository = Repository::new(self.cache_dir(), &name.repository);
        let listed = || self.cached_models().into_iter().map(|model| model.name);
        let (mut models, bytes): (Vec<String>, _) = (listed().collect(), repository.bytes());

        let whole = name.tag.is_none() && name.revision == DEFAULT_REVISION && !typed.contains('@');
        let is_here = |commit: &String| {
            repository.snapshot(commit).is_dir() || repository.gguf_headers(commit).is_dir()
        };
        match repository.commit(&name.revision).filter(is_here) {
            _ if whole && repository.exists() => repository.delete()?,
            Some(commit) if name.tag.is_some() => {
                repository.delete_files(&commit, &gguf_parts(&repository, &commit, &name)?)?;
            }
            Some(commit) => repository.delete_revision(&name.revision, &commit)?,
            None => return Err(self.not_cached(typed)),
        }

        let left: Vec<String> = listed().collect();
        models.retain(|model| !left.contains(model));
        Ok(Removed { models, bytes: bytes.saturating_sub(repository.bytes()) })
    }

    fn not_cached(&self, typed: &str) -> Error {
        if expand_home(typed).exists() {
            let problem = "is a file or folder of your own, not a model in the cache";
            return Error::unusable(Path::new(typed), problem, "delete it as you would any other");
        }
        let problem = format!("{typed:?} is not in the cache at {}", self.cache_dir().display());
        unavailable(problem, "give a name that `models` lists")
    }
}

/// Every part of the GGUF model that the name's tag picks, as loading it would.
fn gguf_parts(repository: &Repository, commit: &str, name: &HubName) -> Result<Vec<String>> {
    let on_disk = || files_under(&repository.snapshot(commit));
    let listed = repository.listing(commit).map_or_else(on_disk, |listing| listing.names());
    let first = pick_gguf(&name.repository, &listed, name.tag.as_deref())?;
    if !ggufs_begun(repository, commit).contains(&first) {
        let problem = format!("{first} of {} is not in the cache", name.repository);
        return Err(unavailable(problem, "give a name that `models` lists"));
    }
    Ok(SplitName::parts_of(&first))
}
