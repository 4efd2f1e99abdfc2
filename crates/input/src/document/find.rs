//! The documents under a path.

use std::path::{Path, PathBuf};

use pellucid_problem::Problem;
use walkdir::WalkDir;

use super::Format;
use crate::{Result, unreadable};

/// A file that holds a document, or rows of them.
#[derive(Clone, Debug)]
pub struct Found {
    /// Where it is, starting with the path that was searched.
    pub path: PathBuf,
    /// Its path within that folder, with `/` between the parts; or its name, if it was given by itself.
    pub name: String,
    /// How it is read.
    pub format: Format,
    /// Its size.
    pub bytes: u64,
}

/// The file `root`, or the documents in that folder and below, in order of name. Links are followed, and hidden
/// files and folders are passed over. A part that cannot be read is an error in the list.
///
/// # Errors
/// If `root` itself cannot be read.
pub fn find(root: &Path) -> Result<Vec<Result<Found>>> {
    let about = root.metadata().map_err(|cause| unreadable(root.display(), cause))?;
    if about.is_file() {
        let name = root.file_name().unwrap_or_default().to_string_lossy().into_owned();
        return Ok(vec![Ok(Found {
            path: root.into(),
            name,
            format: Format::of_named(root),
            bytes: about.len(),
        })]);
    }
    if !about.is_dir() {
        return Err(Problem::new(format!("{} is neither a file nor a folder", root.display()))
            .remedy("save it as a file"));
    }
    root.read_dir().map_err(|cause| unreadable(root.display(), cause))?;
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let shown = walk
        .filter_entry(|entry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.'));
    let found = shown.filter_map(|entry| match entry {
        Ok(entry) => {
            let format = Format::of(entry.path()).filter(|_| entry.file_type().is_file())?;
            let parts = entry.path().strip_prefix(root).ok()?.iter().map(|part| part.to_string_lossy());
            let (name, bytes) =
                (Vec::from_iter(parts).join("/"), entry.metadata().map_or(0, |about| about.len()));
            Some(Ok(Found { path: entry.into_path(), name, format, bytes }))
        }
        // A link to a folder above leads to nothing new.
        Err(error) if error.loop_ancestor().is_some() => None,
        Err(error) => {
            let path = error.path().unwrap_or(root).display().to_string();
            Some(Err(unreadable(path, error.into_io_error()?)))
        }
    });
    Ok(found.collect())
}
