//! One repository's part of the cache, laid out as Python's `huggingface_hub` lays it out.
//!
//! ```text
//! models--OWNER--NAME/refs/REVISION            a commit
//!                     blobs/CHECKSUM           a file's bytes; CHECKSUM.incomplete on the way
//!                     snapshots/COMMIT/FILE    a link to a blob
//!                     trees/COMMIT.json        Python's listing, which we only read
//!                     .pellucid/               our listings, and the headers of GGUF files
//! .locks/models--OWNER--NAME/CHECKSUM.lock
//! ```

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{io, process, thread};

use super::create_parent;
use super::listing::{Listing, is_commit};
use crate::folder::entry_names;
use crate::gguf::HEADER_ONLY;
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
        self.create_snapshot(commit)?;
        if self.commit(revision).as_deref() == Some(commit) {
            return Ok(());
        }
        self.write_whole(&self.folder.join("refs").join(revision), commit.as_bytes())
    }

    /// Python calls a repository corrupt if it has no `snapshots`, or a ref to a commit that has no folder there.
    pub fn create_snapshot(&self, commit: &str) -> Result<()> {
        let snapshot = self.snapshot(commit);
        fs::create_dir_all(&snapshot).map_err(Error::io("create", &snapshot))
    }

    /// Every cached revision by name, then the commits that have no name.
    pub fn revisions(&self) -> Vec<String> {
        let mut revisions = files_under(&self.folder.join("refs"));
        let named: Vec<String> = revisions.iter().filter_map(|revision| self.commit(revision)).collect();
        let commits = entry_names(&self.folder.join("snapshots")).unwrap_or_default();
        revisions.extend(commits.into_iter().filter(|commit| is_commit(commit) && !named.contains(commit)));
        revisions
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    pub fn blob(&self, checksum: &str) -> PathBuf {
        self.folder.join("blobs").join(checksum)
    }

    /// Where the header of a GGUF file is kept, to judge the model and to tokenize without the weights.
    pub fn gguf_header(&self, commit: &str, file: &str) -> PathBuf {
        self.gguf_headers(commit).join(format!("{file}{HEADER_ONLY}"))
    }

    pub fn gguf_headers(&self, commit: &str) -> PathBuf {
        self.folder.join(OURS).join(commit)
    }

    pub fn listing(&self, commit: &str) -> Option<Listing> {
        let read = |kind| serde_json::from_slice(&fs::read(self.listing_path(kind, commit)).ok()?).ok();
        read(OURS).or_else(|| read("trees"))
    }

    pub fn save_listing(&self, commit: &str, listing: &Listing) -> Result<()> {
        self.create_snapshot(commit)?;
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

    pub fn exists(&self) -> bool {
        self.folder.is_dir()
    }

    /// The disk space that the repository takes. A link takes none.
    pub fn bytes(&self) -> u64 {
        let files = |folder: PathBuf| files_under(&folder).into_iter().map(move |file| folder.join(file));
        let all = files(self.folder.clone()).chain(files(self.folder.join(OURS)));
        all.filter_map(|path| path.symlink_metadata().ok()).filter(|it| it.is_file()).map(|it| it.len()).sum()
    }

    pub fn delete(&self) -> Result<()> {
        delete(&self.folder)
    }

    /// Forgets a revision. Its files go too, unless another revision names the same commit.
    pub fn delete_revision(&self, revision: &str, commit: &str) -> Result<()> {
        let refs = self.folder.join("refs");
        let names =
            files_under(&refs).into_iter().filter(|name| self.commit(name).as_deref() == Some(commit));
        let (going, staying): (Vec<_>, Vec<_>) =
            names.partition(|name| name == revision || revision == commit);
        going.iter().try_for_each(|name| delete(&refs.join(name)))?;
        if !staying.is_empty() {
            return Ok(());
        }
        let mut files = files_under(&self.snapshot(commit));
        files.extend(self.listing(commit).map(|listing| listing.names()).unwrap_or_default());
        delete(&self.gguf_headers(commit))?;
        self.delete_files(commit, &files)?;
        [self.snapshot(commit), self.listing_path(OURS, commit)].iter().try_for_each(|path| delete(path))
    }

    /// Deletes files of a commit, with the blobs that no other file links to, and then the repository if
    /// nothing is left in it.
    pub fn delete_files(&self, commit: &str, files: &[String]) -> Result<()> {
        let (snapshots, listing) = (self.folder.join("snapshots"), self.listing(commit).unwrap_or_default());
        let mut blobs = Vec::new();
        for file in files {
            let link = self.snapshot(commit).join(file);
            blobs.extend(linked_blob(&link));
            blobs.extend(listing.files.get(file).and_then(|entry| Some(entry.checksum()?.to_owned())));
            delete(&link)?;
            delete(&self.gguf_header(commit, file))?;
        }
        let left = files_under(&snapshots);
        let linked: Vec<String> = left.iter().filter_map(|file| linked_blob(&snapshots.join(file))).collect();
        for blob in blobs.iter().filter(|blob| !linked.contains(blob)).map(|blob| self.blob(blob)) {
            delete(&blob)?;
            delete(&blob.with_extension("incomplete"))?;
        }
        let has_header = files_under(&self.folder.join(OURS)).iter().any(|file| file.ends_with(HEADER_ONLY));
        if left.is_empty() && !has_header { self.delete() } else { Ok(()) }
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

/// The name of the blob that a snapshot's file links to.
fn linked_blob(link: &Path) -> Option<String> {
    Some(fs::read_link(link).ok()?.file_name()?.to_str()?.to_owned())
}

/// Deletes a file or a folder, if it is there. A link is deleted, never followed.
fn delete(path: &Path) -> Result<()> {
    let Ok(about) = path.symlink_metadata() else { return Ok(()) };
    let deleted = if about.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    deleted.map_err(Error::io("delete", path))
}

fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, link);
    #[cfg(windows)]
    return std::os::windows::fs::symlink_file(target, link);
}

/// The files at any depth under a folder, by their relative names.
pub(super) fn files_under(folder: &Path) -> Vec<String> {
    let mut files = Vec::new();
    for name in entry_names(folder).unwrap_or_default() {
        let path = folder.join(&name);
        if path.is_file() {
            files.push(name);
        } else if !path.is_symlink() {
            files.extend(files_under(&path).into_iter().map(|inner| format!("{name}/{inner}")));
        }
    }
    files
}
