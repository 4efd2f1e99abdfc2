use std::io;
use std::path::{Path, PathBuf};

use pellucid_problem::Problem;

/// The result of everything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model or a file could not be had. A second, indented line gives the way out.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// The operating system refused.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },

    /// A checkpoint's file is cut off, inconsistent or not what its name says.
    #[error("{} is damaged: {problem}\n  download or convert it again; `pull` repairs a cached model", path.display())]
    Damaged { path: PathBuf, problem: String },

    /// A sound file or folder that is not a model which we can read.
    #[error("{} {problem}\n  {remedy}", path.display())]
    Unusable { path: PathBuf, problem: String, remedy: String },

    /// A GGUF key is missing, or holds the wrong kind of value.
    #[error("the GGUF key `{key}` {problem}")]
    Key { key: String, problem: String },

    /// A tensor that was read has a type that we cannot compute with.
    #[error(
        "the tensor `{tensor}` has the unsupported type {dtype}\n  use a file whose types are among {:?}",
        crate::Format::ALL
    )]
    UnsupportedType { tensor: String, dtype: String },

    /// A read reached past the end of its tensor.
    #[error("cannot read {len} bytes at {offset} of the tensor `{tensor}`, which has {byte_len}")]
    OutOfBounds { tensor: String, offset: usize, len: usize, byte_len: usize },

    /// A text file cannot be read.
    #[error(transparent)]
    Text(#[from] Problem),

    /// A model's name or a hub setting is wrong, or the hub has no such model for this user.
    #[error("{problem}\n  {remedy}")]
    Unavailable { problem: String, remedy: String },

    /// The hub could not be reached, or what it sent was not sound. Trying again may work.
    #[error("cannot download {what}: {problem}\n  {remedy}")]
    Download { what: String, problem: String, remedy: String },
}

impl Error {
    /// The message, with its way out apart.
    pub fn problem(&self) -> Problem {
        let message = self.to_string();
        match (self, message.rsplit_once("\n  ")) {
            (Self::Text(problem), _) => problem.clone(),
            (_, Some((text, remedy))) => Problem::new(text).remedy(remedy),
            (_, None) => Problem::new(&message),
        }
    }

    /// Whether the user named a wrong thing or a bad file, as opposed to a failure on the way.
    pub fn is_bad_input(&self) -> bool {
        use io::ErrorKind::{IsADirectory, NotADirectory, NotFound, PermissionDenied};
        match self {
            Self::Io { cause, .. } => {
                matches!(cause.kind(), NotFound | PermissionDenied | IsADirectory | NotADirectory)
            }
            Self::Download { .. } | Self::OutOfBounds { .. } => false,
            _ => true,
        }
    }

    /// For `map_err`: says what was being done to which file.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }

    pub(crate) fn damaged(path: &Path, problem: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), problem: problem.into() }
    }

    pub(crate) fn unusable(path: &Path, problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Unusable { path: path.to_owned(), problem: problem.into(), remedy: remedy.into() }
    }
}
