//! Faults of files and options, in the engine's error type, so that front ends have one type to report.

use std::io;
use std::path::Path;

use pellucid_engine::{Error, ErrorKind};
use pellucid_problem::Problem;

/// Input that would be refused again.
pub(crate) fn invalid(problem: impl Into<Problem>) -> Error {
    Error::new(ErrorKind::Invalid, problem)
}

/// The same, with the way out.
pub(crate) fn refusal(text: impl Into<String>, remedy: &str) -> Error {
    invalid(Problem::new(text).remedy(remedy))
}

/// A failure while running.
pub(crate) fn failed(problem: impl Into<Problem>) -> Error {
    Error::new(ErrorKind::Failed, problem)
}

pub(crate) fn unwritable(path: &Path, cause: &io::Error) -> Error {
    use io::ErrorKind::{FileTooLarge, IsADirectory, NotADirectory, NotFound, QuotaExceeded, StorageFull};
    let problem = Problem::new(format!("cannot write {}: {cause}", path.display()));
    match cause.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => failed(
            problem.remedy("the disk is full, and the file is as it was: free some space and run again"),
        ),
        NotFound | NotADirectory | IsADirectory => {
            invalid(problem.remedy("name a file in a folder that exists"))
        }
        _ => failed(problem),
    }
}
