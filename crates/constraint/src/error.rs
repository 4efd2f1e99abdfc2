/// Why a constraint or a ban list was refused, or why one reply failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The schema, grammar, regex or list of choices is wrong, or cannot be enforced.
    #[error("{0}")]
    Constraint(String),
    /// A ban is wrong, or cannot be enforced.
    #[error("{message}")]
    Ban {
        /// The request field at fault: `ban`, `ban_regex` or `ban_token_ids`.
        field: &'static str,
        /// The cause and the way out.
        message: String,
    },
    /// A reply under way cannot go on. No other reply is affected.
    #[error("the constraint failed in mid-reply: {0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn constraint(message: impl Into<String>) -> Self {
        Self::Constraint(message.into())
    }

    pub(crate) fn ban(field: &'static str, message: impl Into<String>) -> Self {
        Self::Ban { field, message: message.into() }
    }
}

/// The start of a text that came from a user, short enough for a message.
pub(crate) fn excerpt(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
