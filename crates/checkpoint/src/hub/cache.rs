//! One repository's part of the cache, laid out as Python's `huggingface_hub` lays it out.
//!
//! ```text
//! models--OWNER--NAME/refs/REVISION            a commit
//!                     blobs/CHECKSUM           a file's bytes; CHECKSUM.incomplete on the way
//!                     snapshots/COMMIT/FILE    a link to a blob
//!                     trees/COMMIT.json        Python's listing, which we only read
//!                     .pellucid/               our listings, and the metadata of GGUF files
//! .locks/models--OWNER--NAME/CHECKSUM.lock
//! ```

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{io, process, thread};

use super::create_parent;
use super::listing::{Listing, is_commit};
use crate::gguf::METADATA_ONLY;
use crate::{Error, Result};

pub(super) const FOLDER_PREFIX: &str = "models--";
const OURS: &str = ".pellucid";

pub(super) struct Repository {
    folder: PathBuf,
    locks: PathBuf,
}

impl Repository {
    pub fn new(cache: &Path, repository: &str) -> Self {
        let name = format!("{FOLDER_PREFIX}{}", repository.replace('/', "--"));
        Self { folder: cache.join(&name), locks: cache.join(".locks").join(name) }
    }

    /// The commit that a revision stood for when it was last downloaded.
    pub fn commit(&self, revision: &str) -> Option<String> {
        if is_commit(revision) {
            return Some(revision.into());
        }
        let saved = fs::read_to_string(self.folder.join("refs").join(revision)).ok()?;
        is_commit(saved.trim()).then(|| saved.trim().into())
    }

    pub fn set_commit(&self, revision: &str, commit: &str) -> Result<()> {
        if self.commit(revision).as_deref() == Some(commit) {
            return Ok(());
        }
        self.write_whole(&self.folder.join("refs").join(revision), commit.as_bytes())
    }

    /// Every cached revision by name, then the commits that have no name.
    pub fn revisions(&self) -> Vec<String> {
        let mut revisions = files_under(&self.folder.join("refs"));
        let named: Vec<String> = revisions.iter().filter_map(|revision| self.commit(revision)).collect();
        let commits = entry_names(&self.folder.join("snapshots"));
        revisions.extend(commits.into_iter().filter(|commit| is_commit(commit) && !named.contains(commit)));
        revisions
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    pub fn blob(&self, checksum: &str) -> PathBuf {
        self.folder.join("blobs").join(checksum)
    }

    /// Where the head of a GGUF file is kept, for a tokenizer without the weights.
    pub fn gguf_metadata(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join(OURS).join(commit).join(format!("{file}{METADATA_ONLY}"))
    }

    pub fn listing(&self, commit: &str) -> Option<Listing> {
        let read = |kind| serde_json::from_slice(&fs::read(self.listing_path(kind, commit)).ok()?).ok();
        read(OURS).or_else(|| read("trees"))
    }

    pub fn save_listing(&self, commit: &str, listing: &Listing) -> Result<()> {
        let path = self.listing_path(OURS, commit);
        let json = serde_json::to_vec(listing).map_err(|cause| Error::io("write", &path)(cause.into()))?;
        self.write_whole(&path, &json)
    }

    fn listing_path(&self, kind: &str, commit: &str) -> PathBuf {
        self.folder.join(kind).join(format!("{commit}.json"))
    }

    /// Takes a blob's lock until the file is dropped, calling `waiting` while another holds it.
    pub fn lock(&self, checksum: &str, mut waiting: impl FnMut()) -> Result<File> {
        let path = self.locks.join(format!("{checksum}.lock"));
        create_parent(&path)?;
        let file =
            File::options().create(true).append(true).open(&path).map_err(Error::io("create", &path))?;
        // Some network file systems have no locks. The checksum still keeps a mixed-up blob out.
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            waiting();
            thread::sleep(Duration::from_millis(50));
        }
        Ok(file)
    }

    /// Gives a blob its name in a snapshot. Where there are no links, the blob moves there.
    pub fn link(&self, commit: &str, file: &str, checksum: &str) -> Result<()> {
        let path = self.snapshot(commit).join(file);
        let target = PathBuf::from_iter(file.split('/').map(|_| "..").chain(["..", "blobs", checksum]));
        create_parent(&path)?;
        let temporary = self.temporary()?;
        let source = if symlink(&target, &temporary).is_ok() { temporary } else { self.blob(checksum) };
        fs::rename(source, &path).map_err(Error::io("create", &path))
    }

    /// Writes so that a reader sees the old contents or the new, never a part.
    pub fn write_whole(&self, path: &Path, contents: &[u8]) -> Result<()> {
        create_parent(path)?;
        let temporary = self.temporary()?;
        fs::write(&temporary, contents).and_then(|()| fs::rename(&temporary, path)).map_err(|cause| {
            let _ = fs::remove_file(&temporary);
            Error::io("write", path)(cause)
        })
    }

    /// Containers that share a cache can have equal process ids, so the time is in the name too.
    fn temporary(&self) -> Result<PathBuf> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let path = self.folder.join(OURS).join(format!("{}-{count}-{now}.tmp", process::id()));
        create_parent(&path)?;
        Ok(path)
    }
}

fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, link);
    #[cfg(windows)]
    return std::os::windows::fs::symlink_file(target, link);
}

/// What a folder holds, sorted, without hidden names; nothing if it cannot be read.
pub(super) fn entry_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|n| !n.starts_with('.'))
        .collect();
    names.sort();
    names
}

/// The files at any depth under a folder, by their relative names.
pub(super) fn files_under(folder: &Path) -> Vec<String> {
    let mut files = Vec::new();
    for name in entry_names(folder) {
        let path = folder.join(&name);
        if path.is_file() {
            files.push(name);
        } else if !path.is_symlink() {
            files.extend(files_under(&path).into_iter().map(|inner| format!("{name}/{inner}")));
        }
    }
    files
}
