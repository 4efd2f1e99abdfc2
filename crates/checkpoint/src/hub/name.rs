//! What a user may type for a model.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::plan::pick_gguf;
use super::unavailable;
use crate::gguf::SplitName;
use crate::{Result, folder};

pub(super) const DEFAULT_REVISION: &str = "main";
const HOSTS: [&str; 3] = ["huggingface.co", "www.huggingface.co", "hf.co"];

pub(super) enum ModelName {
    Local(PathBuf),
    Hub(HubName),
}

pub(super) struct HubName {
    /// `owner/name`, or a bare name such as `gpt2`, which the hub keeps for its oldest models.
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
        let address = ["https://", "http://"].iter().find_map(|scheme| name.strip_prefix(scheme));
        match address.unwrap_or(name).split_once('/') {
            Some((host, path)) if HOSTS.contains(&host.to_lowercase().as_str()) => Self::from_url(path),
            _ if address.is_some() => None,
            _ => Self::from_plain(name.strip_prefix("hf://").unwrap_or(name)),
        }
    }

    /// `owner/name@revision:TAG`, whose suffixes may come in either order.
    fn from_plain(name: &str) -> Option<Self> {
        let (repository, suffixes) = name.split_at(name.find(['@', ':']).unwrap_or(name.len()));
        let after = |mark, other| {
            let rest = suffixes.split_once(mark)?.1;
            Some(rest.split_once(other).map_or(rest, |(own, _)| own))
        };
        let is_missing_file = suffixes.is_empty() && repository.ends_with(".gguf");
        if is_missing_file || suffixes.matches('@').count() > 1 {
            return None;
        }
        Self::checked(repository, after('@', ':').unwrap_or(DEFAULT_REVISION), after(':', '@'))
    }

    /// The path of a model's page, or of one of its folders or files: `owner/name/blob/main/m-Q4_0.gguf`.
    fn from_url(path: &str) -> Option<Self> {
        let path = path.split(['?', '#']).next()?.trim_end_matches('/');
        let segments: Vec<&str> = path.split('/').collect();
        let is_view = |segment: &&str| matches!(*segment, "tree" | "blob" | "resolve");
        let Some(view) = (1..=2).rev().find(|&at| segments.get(at).is_some_and(is_view)) else {
            return Self::from_plain(path);
        };
        let rest = &segments[view + 1..];
        // A pull request's revision has slashes, which the hub's own links do not always escape.
        let (revision, file) =
            rest.split_at_checked(if rest.starts_with(&["refs", "pr"]) { 3 } else { 1 })?;
        let decode =
            |segments: &[&str]| percent_decode_str(&segments.join("/")).decode_utf8_lossy().into_owned();
        let (revision, file) = (decode(revision), decode(file));
        let tag = match SplitName::parse(&file) {
            Some(split) => Some(split.stem),
            None => Some(file.as_str()).filter(|file| file.ends_with(".gguf") || segments[view] == "tree"),
        };
        Self::checked(&segments[..view].join("/"), &revision, tag.filter(|tag| !tag.is_empty()))
    }

    fn checked(repository: &str, revision: &str, tag: Option<&str>) -> Option<Self> {
        let valid = repository.splitn(2, '/').all(is_hub_word)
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
