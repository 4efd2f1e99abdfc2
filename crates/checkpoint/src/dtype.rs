use std::fmt;

use pellucid_formats::Format;

/// How a tensor's numbers are stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DType {
    /// A format that we can compute with.
    Supported(Format),
    /// Any other type. It is refused only when read, since checkpoints hold unused buffers.
    Other(String),
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Supported(format) => f.pad(&format!("{format:?}")),
            Self::Other(name) => f.pad(name),
        }
    }
}
