//! Why a model cannot be loaded.

/// Why a model cannot be loaded.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages explain the variants")]
pub enum ModelError {
    #[error(transparent)]
    Checkpoint(#[from] pellucid_checkpoint::Error),
    #[error("{what} is not supported\n  {remedy}")]
    Unsupported { what: String, remedy: String },
    #[error("the model's configuration is invalid: {0}")]
    Config(String),
    #[error("the weights do not match the configuration: {0}\n  check that both come from the same model")]
    Mismatch(String),
    #[error(
        "this model needs {:.1} GB of memory, but {:.1} GB is available\n  {remedy}",
        *needed as f64 / 1e9,
        *available as f64 / 1e9
    )]
    TooLarge { needed: u64, available: u64, remedy: &'static str },
    #[error("{0}")]
    Options(String),
}

pub(crate) type Result<T> = std::result::Result<T, ModelError>;

impl ModelError {
    pub(crate) fn unsupported(what: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Unsupported { what: what.into(), remedy: remedy.into() }
    }
}
