//! The one error type of the public API.

use std::any::Any;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. The message names the thing, the limit and, on a second line, the way out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    param: Option<String>,
    message: String,
}

/// The kinds of [`Error`], by what a caller would do about them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request or an option is wrong, and would be refused again.
    Invalid,
    /// The request is too long for the context or for the KV memory.
    ContextLength,
    /// The queue is full. The same request may succeed later.
    Busy,
    /// The model is unknown, gated, damaged or unsupported.
    Model,
    /// The model could not be fetched or stored.
    Download,
    /// The request failed while it ran. No other request is harmed.
    Failed,
}

impl Error {
    /// An error of any kind, for front ends that report their own faults in the same form.
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, param: None, message: message.into() }
    }

    /// A refusal of the request field `param`.
    #[doc(hidden)]
    pub fn invalid(param: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message).with_param(param)
    }

    /// Names the request field that is at fault.
    #[must_use]
    #[doc(hidden)]
    pub fn with_param(mut self, param: impl Into<String>) -> Self {
        self.param = Some(param.into());
        self
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The request field that is at fault, if one is.
    pub fn param(&self) -> Option<&str> {
        self.param.as_deref()
    }

    pub(crate) fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub(crate) fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Self::failed(format!("the request was ended by a panic: {text}"))
    }
}

impl From<pellucid_checkpoint::Error> for Error {
    fn from(error: pellucid_checkpoint::Error) -> Self {
        let kind = if error.is_bad_input() { ErrorKind::Model } else { ErrorKind::Download };
        Self::new(kind, error.to_string())
    }
}

impl From<pellucid_text::Error> for Error {
    fn from(error: pellucid_text::Error) -> Self {
        match error {
            pellucid_text::Error::Checkpoint(error) => error.into(),
            pellucid_text::Error::Render(message) => Self::invalid("messages", message),
            pellucid_text::Error::Stop(message) => Self::invalid("stop", message),
            pellucid_text::Error::FarTooLong { bytes, read, tokens, most } => {
                let [bytes, read, tokens, most] = [bytes, read, tokens, most].map(grouped);
                let message = format!(
                    "the prompt has about {tokens} tokens in just the first {read} of its {bytes} bytes, but the \
                     context holds {most}\n  shorten it, or give it in parts"
                );
                Self::new(ErrorKind::ContextLength, message).with_param("prompt")
            }
            other => Self::new(ErrorKind::Model, other.to_string()),
        }
    }
}

impl From<pellucid_model::ModelError> for Error {
    fn from(error: pellucid_model::ModelError) -> Self {
        match error {
            pellucid_model::ModelError::Checkpoint(error) => error.into(),
            pellucid_model::ModelError::Options(message) => Self::new(ErrorKind::Invalid, message),
            other => Self::new(ErrorKind::Model, other.to_string()),
        }
    }
}

impl From<pellucid_sampler::SettingsError> for Error {
    fn from(error: pellucid_sampler::SettingsError) -> Self {
        Self::invalid(error.field, error.message)
    }
}

impl From<pellucid_sampler::SampleError> for Error {
    fn from(error: pellucid_sampler::SampleError) -> Self {
        Self::failed(error.to_string())
    }
}

/// For faults in mid-reply. While a request is prepared they are refusals, and name a field.
impl From<pellucid_constraint::Error> for Error {
    fn from(error: pellucid_constraint::Error) -> Self {
        Self::failed(error.to_string())
    }
}

/// `1 token`, `9,114 tokens`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// A count as a message shows it: `9,114`.
pub fn grouped(count: usize) -> String {
    let digits = count.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}
