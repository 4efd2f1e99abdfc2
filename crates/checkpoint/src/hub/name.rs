//! What a user may type for a model.

use std::path::{Path, PathBuf};

use super::plan::pick_gguf;
use super::unavailable;
use crate::{Result, folder};

pub(super) const DEFAULT_REVISION: &str = "main";

pub(super) enum ModelName {
    Local(PathBuf),
    Hub(HubName),
}

pub(super) struct HubName {
    /// `owner/name`.
    pub repository: String,
    /// A branch, a tag or a commit.
    pub revision: String,
    /// Picks one of the repository's GGUF files.
    pub tag: Option<String>,
}

impl ModelName {
    /// What exists on disk wins, as in transformers.
    pub fn parse(name: &str) -> Result<Self> {
        let path = expand_home(name);
        if path.exists() {
            return Ok(Self::Local(path));
        }
        if let Some((start, tag)) = name.rsplit_once(':')
            && let folder = expand_home(start)
            && folder.is_dir()
        {
            return Ok(Self::Local(folder.join(pick_gguf(start, &folder::file_names(&folder)?, Some(tag))?)));
        }
        HubName::parse(name).map(Self::Hub).ok_or_else(|| {
            unavailable(
                format!("{name:?} is not a file or folder here, nor a hub name"),
                "check the path, or give a name such as HuggingFaceTB/SmolLM2-135M-Instruct",
            )
        })
    }
}

impl HubName {
    pub fn parse(name: &str) -> Option<Self> {
        let (repository, suffixes) = name.split_at(name.find(['@', ':']).unwrap_or(name.len()));
        let after = |mark, other| {
            let rest = suffixes.split_once(mark)?.1;
            Some(rest.split_once(other).map_or(rest, |(own, _)| own))
        };
        let (revision, tag) = (after('@', ':').unwrap_or(DEFAULT_REVISION), after(':', '@'));
        let (owner, model) = repository.split_once('/')?;
        let is_missing_file = suffixes.is_empty() && model.ends_with(".gguf");
        let valid = is_hub_word(owner)
            && is_hub_word(model)
            && !is_missing_file
            && suffixes.matches('@').count() <= 1
            && folder::is_plain_relative(revision)
            && tag.is_none_or(folder::is_plain_relative);
        valid.then(|| Self {
            repository: repository.into(),
            revision: revision.into(),
            tag: tag.map(Into::into),
        })
    }
}

/// The hub's own rule. `--` is the cache's separator.
fn is_hub_word(word: &str) -> bool {
    (1..=96).contains(&word.len())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
        && !word.starts_with(['-', '.'])
        && !word.contains("--")
        && !word.contains("..")
}

/// No shell expands a `~` that comes from a `.env` file, from Python or after `--model=`.
pub(super) fn expand_home(path: impl AsRef<Path>) -> PathBuf {
    match (path.as_ref().strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.as_ref().to_owned(),
    }
}
