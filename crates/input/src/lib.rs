//! Users' files become text, rows or documents. This crate is internal to `pellucid`, and knows nothing of models.
//!
//! Every reader gets its text from [`text`], so all files are read in the same encodings.

pub mod document;
pub mod json;
pub mod table;
pub mod text;

use std::fmt::Display;
use std::io;
use std::path::Path;

use pellucid_problem::Problem;

/// The result of everything in this crate.
pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// Whether a file's name ends in one of `extensions`, in any case.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

/// Readers work in `io::Result`, where a fault of the content is a [`Problem`] inside the error.
fn unreadable(name: impl Display, cause: io::Error) -> Problem {
    let problem = cause.downcast().unwrap_or_else(|cause| Problem::new(cause.to_string()));
    problem.within(format!("cannot read {name}"))
}

fn refusal(text: impl Into<String>, remedy: &str) -> io::Error {
    io::Error::other(Problem::new(text).remedy(remedy))
}
