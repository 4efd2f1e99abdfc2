//! Faults of files and options, in the engine's error type, so that front ends have one type to report.

use std::fmt::Display;
use std::io;
use std::path::Path;

use pellucid_engine::{Error, ErrorKind};

/// Input that would be refused again.
pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// A failure while running.
pub(crate) fn failed(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Failed, message)
}

pub(crate) fn unreadable(path: &Path, cause: impl Display) -> Error {
    invalid(format!("cannot read {}: {cause}", path.display()))
}

pub(crate) fn unwritable(path: &Path, cause: &io::Error) -> Error {
    use io::ErrorKind::{FileTooLarge, IsADirectory, NotADirectory, NotFound, QuotaExceeded, StorageFull};
    let message = format!("cannot write {}: {cause}", path.display());
    match cause.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => failed(format!(
            "{message}\n  the disk is full, and the file is as it was: free some space and run again"
        )),
        NotFound | NotADirectory | IsADirectory => {
            invalid(format!("{message}\n  name a file in a folder that exists"))
        }
        _ => failed(message),
    }
}

/// Names as a message lists them, without letting a long list bury it.
pub(crate) fn listed(names: impl IntoIterator<Item: AsRef<str>>) -> String {
    const SHOWN: usize = 12;
    let mut names: Vec<_> =
        names.into_iter().take(SHOWN + 1).map(|name| format!("\"{}\"", excerpt(name.as_ref(), 40))).collect();
    if let Some(last) = names.get_mut(SHOWN) {
        *last = "...".to_owned();
    }
    names.join(", ")
}

/// The first `limit` characters of a text, with a mark if there were more.
pub fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
