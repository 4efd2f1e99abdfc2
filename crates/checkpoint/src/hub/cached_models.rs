//! What the cache holds.

use std::fs;
use std::path::PathBuf;

use super::cache::{FOLDER_PREFIX, Repository, files_under};
use super::name::DEFAULT_REVISION;
use super::plan::tag_of;
use super::{Hub, HubName, Plan, Want};
use crate::folder;
use crate::gguf::HEADER_ONLY;

/// A model in the cache, whoever downloaded it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CachedModel {
    /// A name that [`resolve`](crate::resolve) finds it by.
    pub name: String,
    /// Its folder, or its first GGUF file, or the header of that file if no more has been fetched.
    pub path: PathBuf,
    /// The size of its files on disk.
    pub bytes: u64,
    /// Whether its tokenizer, configuration and weights are all here, in a format that we read.
    pub complete: bool,
}

impl Hub {
    /// The models in the cache, in order of name: one for each revision, and for each GGUF model.
    pub fn cached_models(&self) -> Vec<CachedModel> {
        let mut models = Vec::new();
        for folder in folder::entry_names(self.cache_dir()).unwrap_or_default() {
            let Some(name) = folder.strip_prefix(FOLDER_PREFIX).map(|name| name.replace("--", "/")) else {
                continue;
            };
            let repository = Repository::new(self.cache_dir(), &name);
            for revision in repository.revisions() {
                let name = HubName { repository: name.clone(), revision, tag: None };
                models.extend(models_at(&repository, name).unwrap_or_default());
            }
        }
        models.sort_by(|a, b| a.name.cmp(&b.name));
        models
    }
}

/// The GGUF models of a commit, each by its first part, of which at least the header is on disk.
pub(super) fn ggufs_begun(repository: &Repository, commit: &str) -> Vec<String> {
    let headers = files_under(&repository.gguf_headers(commit));
    let mut files = files_under(&repository.snapshot(commit));
    files.extend(headers.iter().filter_map(|file| Some(file.strip_suffix(HEADER_ONLY)?.to_owned())));
    files.sort();
    files.dedup();
    folder::gguf_models(&files, None).into_iter().map(Into::into).collect()
}

fn models_at(repository: &Repository, mut name: HubName) -> Option<Vec<CachedModel>> {
    let commit = repository.commit(&name.revision)?;
    let snapshot = repository.snapshot(&commit);
    let on_disk = files_under(&snapshot);
    let listed = repository.listing(&commit).map_or_else(|| on_disk.clone(), |listing| listing.names());
    let size = |files: &[String]| -> u64 {
        files.iter().filter_map(|file| fs::metadata(snapshot.join(file)).ok()).map(|about| about.len()).sum()
    };
    let spelling = match name.revision.as_str() {
        DEFAULT_REVISION => name.repository.clone(),
        revision => format!("{}@{revision}", name.repository),
    };

    let mut models = Vec::new();
    let ggufs = ggufs_begun(repository, &commit);
    if folder::safetensors_entry(&on_disk).is_some() || (ggufs.is_empty() && !on_disk.is_empty()) {
        let plan = Plan::from_cache(repository, &commit, &name, Want::Everything);
        let others: Vec<String> = on_disk.iter().filter(|file| !file.ends_with(".gguf")).cloned().collect();
        models.push(CachedModel {
            name: spelling.clone(),
            path: snapshot.clone(),
            bytes: size(&others),
            complete: plan.is_some_and(|plan| plan.missing().is_empty()),
        });
    }
    for file in ggufs {
        let tag = tag_of(&file, &listed);
        name.tag = Some(tag.into());
        models.extend(Plan::from_cache(repository, &commit, &name, Want::Everything).map(|plan| {
            CachedModel {
                name: format!("{spelling}:{tag}"),
                path: if on_disk.contains(&file) {
                    plan.entry()
                } else {
                    repository.gguf_header(&commit, &file)
                },
                bytes: size(plan.files()),
                complete: plan.missing().is_empty(),
            }
        }));
    }
    Some(models)
}
