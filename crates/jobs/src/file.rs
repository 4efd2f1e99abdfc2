//! Writing a file so that a crash or a full disk leaves the old one whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use pellucid_engine::Result;

use crate::error::{refusal, unwritable};

/// Writes beside `path` and renames into place. A device or a pipe is written directly.
///
/// # Errors
/// If anything cannot be written, in which case a file at `path` is as it was.
pub fn write_whole(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    replace(path, write).map_err(|cause| unwritable(path, &cause))
}

fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let fill = |file: &mut dyn Write| {
        let mut buffered = BufWriter::new(file);
        write(&mut buffered)?;
        buffered.flush()
    };
    if is_stream(path) {
        let written = match path == Path::new("-") {
            true => fill(&mut io::stdout().lock()),
            false => fill(&mut File::create(path)?),
        };
        return written
            .or_else(|cause| if cause.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(cause) });
    }
    let path = resolved(path);
    // `File::create_new` gives the permissions of any new file, where a temporary one's are private.
    let mut draft = tempfile::Builder::new()
        .prefix(".pellucid-")
        .make_in(folder(&path), |name| File::create_new(name))?;
    if let Ok(old) = fs::metadata(&path) {
        draft.as_file().set_permissions(old.permissions())?;
    }
    fill(draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft.persist(&path).map(drop).map_err(|error| error.error)
}

/// A file with no name, which a crash cannot leave behind, on the disk that `path` will be on.
/// Making it also shows, before any work, that `path` can be written.
pub(crate) fn scratch_for(path: &Path) -> Result<File> {
    let file = match path.is_dir() {
        true => Err(io::ErrorKind::IsADirectory.into()),
        false if is_stream(path) => tempfile::tempfile(),
        false => fs::metadata(folder(path)).and_then(|_| tempfile::tempfile_in(folder(&resolved(path)))),
    };
    file.map_err(|cause| unwritable(path, &cause))
}

/// Refuses outputs that cannot be written, or that would overwrite `input` or each other.
///
/// # Errors
/// Naming the first such output.
pub fn check_outputs<'a>(input: &Path, outputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let mut taken = vec![resolved(input)];
    for output in outputs.into_iter().filter(|output| !is_stream(output)) {
        if taken.contains(&resolved(output)) {
            return Err(refusal(
                format!("{} is named twice, and would be overwritten", output.display()),
                "give another name",
            ));
        }
        taken.push(resolved(output));
        scratch_for(output)?;
    }
    Ok(())
}

/// Whether `path` is standard output (`-`), a device or a pipe.
pub fn is_stream(path: &Path) -> bool {
    path == Path::new("-")
        || ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|name| path.starts_with(name))
        || fs::metadata(path).is_ok_and(|about| !about.is_file() && !about.is_dir())
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The file that `path` leads to, which need not exist.
fn resolved(path: &Path) -> PathBuf {
    let in_folder = || Some(folder(path).canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_folder).unwrap_or_else(|| path.to_owned())
}
