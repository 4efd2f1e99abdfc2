//! The store's faults, in the engine's error type.

use std::path::Path;

use pellucid_engine::{Error, ErrorKind};
use pellucid_problem::Problem;
use rusqlite::ErrorCode;

pub(crate) fn fault(path: &Path, action: &str, cause: &rusqlite::Error) -> Error {
    let problem = Problem::new(format!("cannot {action} the store {}: {cause}", path.display()));
    let with = |remedy: &str| problem.clone().remedy(remedy);
    match cause.sqlite_error_code() {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => failed(with(
            "the disk is full or failing; what was stored is safe, so free some space and run again",
        )),
        Some(ErrorCode::NotADatabase) => with("it is not a pellucid store: name another file").into(),
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => {
            with("it must be a file in a folder that you can write to").into()
        }
        Some(ErrorCode::DatabaseCorrupt) => {
            failed(with("it is damaged: move it aside, and its replies will be made again"))
        }
        Some(ErrorCode::DatabaseBusy) => failed(with("another process has kept it locked for a minute")),
        _ => failed(problem),
    }
}

pub(crate) fn refusal(text: impl Into<String>, remedy: &str) -> Error {
    Problem::new(text).remedy(remedy).into()
}

pub(crate) fn failed(problem: impl Into<Problem>) -> Error {
    Error::new(ErrorKind::Failed, problem)
}
