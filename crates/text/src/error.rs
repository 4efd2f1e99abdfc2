/// What can go wrong on the way from a model's files to a prompt.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// One of the model's files could not be read.
    #[error(transparent)]
    Checkpoint(#[from] pellucid_checkpoint::Error),
    /// The tokenizer is missing or contradicts itself.
    #[error("the model's tokenizer cannot be used: {0}")]
    Tokenizer(String),
    /// The tokenizer is of a kind that we would have to guess at.
    #[error("the {what} `{name}` is not supported\n  supported: {supported}")]
    Unsupported { what: &'static str, name: String, supported: String },
    /// A template is not valid Jinja.
    #[error("the template is not valid Jinja: {0}")]
    Syntax(String),
    /// A template refused its input, or failed on it.
    #[error("{0}")]
    Render(String),
    /// The stop strings cannot be searched for.
    #[error("{0}")]
    Stop(String),

    /// A text was given up on, because its start alone has far more tokens than are allowed.
    #[error(
        "the text has far more than {most} tokens: about {tokens} in the first {read} of its {bytes} bytes"
    )]
    FarTooLong { bytes: usize, read: usize, tokens: usize, most: usize },
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;
