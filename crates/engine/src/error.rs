//! The one error type of the public API.

use std::any::Any;

use pellucid_problem::{Problem, grouped};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. The message names the thing, the limit and, on a second line, the way out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct Error {
    kind: ErrorKind,
    param: Option<String>,
    problem: Box<Problem>,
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
    /// An error of any kind, from a message.
    pub fn new(kind: ErrorKind, problem: impl Into<Problem>) -> Self {
        Self { kind, param: None, problem: Box::new(problem.into()) }
    }

    /// A refusal of the request field or load option `param`.
    pub fn invalid(param: impl Into<String>, problem: impl Into<Problem>) -> Self {
        Self::new(ErrorKind::Invalid, problem).with_param(param)
    }

    /// Names the request field or load option that is at fault.
    #[must_use]
    pub fn with_param(mut self, param: impl Into<String>) -> Self {
        let param = param.into();
        *self.problem = self.problem.about(&param);
        Self { param: Some(param), ..self }
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The request field that is at fault, if one is.
    pub fn param(&self) -> Option<&str> {
        self.param.as_deref()
    }

    /// What is wrong: the message without its remedy.
    pub fn problem(&self) -> &str {
        self.problem.text()
    }

    /// The way out, if one is known.
    pub fn remedy(&self) -> Option<&str> {
        self.problem.way_out()
    }

    /// The request fields and load options concerned. The message writes each in backticks.
    pub fn options(&self) -> &[String] {
        self.problem.options()
    }

    /// The message, with each of its [`options`](Self::options) as `spell` writes it: as a flag, for instance.
    pub fn spelled(&self, spell: impl Fn(&str) -> String) -> String {
        self.problem.spelled(spell)
    }

    pub(crate) fn failed(problem: impl Into<Problem>) -> Self {
        Self::new(ErrorKind::Failed, problem)
    }

    pub(crate) fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Self::failed(format!("the request was ended by a panic: {text}"))
    }
}

/// A fault in what the caller gave.
impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::new(ErrorKind::Invalid, problem)
    }
}

impl From<pellucid_checkpoint::Error> for Error {
    fn from(error: pellucid_checkpoint::Error) -> Self {
        let kind = if error.is_bad_input() { ErrorKind::Model } else { ErrorKind::Download };
        Self::new(kind, error.problem())
    }
}

impl From<pellucid_text::Error> for Error {
    fn from(error: pellucid_text::Error) -> Self {
        match error {
            pellucid_text::Error::Checkpoint(error) => error.into(),
            pellucid_text::Error::Render(message) => {
                let fields = ["chat_template_kwargs", "continue_final_message"]
                    .into_iter()
                    .filter(|it| message.contains(it));
                Self::invalid("messages", fields.fold(Problem::new(&message), Problem::about))
            }
            pellucid_text::Error::Stop(message) => Self::invalid("stop", message),
            pellucid_text::Error::FarTooLong { bytes, read, tokens, most } => {
                let [bytes, read, tokens, most] = [bytes, read, tokens, most].map(grouped);
                let problem = Problem::new(format!(
                    "the prompt has about {tokens} tokens in just the first {read} of its {bytes} bytes, but the \
                     context holds {most}"
                ));
                Self::new(ErrorKind::ContextLength, problem.remedy("shorten it, or give it in parts"))
                    .with_param("prompt")
            }
            other => Self::new(ErrorKind::Model, other.to_string()),
        }
    }
}

impl From<pellucid_model::ModelError> for Error {
    fn from(error: pellucid_model::ModelError) -> Self {
        match error {
            pellucid_model::ModelError::Checkpoint(error) => error.into(),
            pellucid_model::ModelError::Options(problem) => Self::new(ErrorKind::Invalid, problem),
            pellucid_model::ModelError::Model(problem) => Self::new(ErrorKind::Model, problem),
        }
    }
}

impl From<pellucid_sampler::SettingsError> for Error {
    fn from(error: pellucid_sampler::SettingsError) -> Self {
        match error.message.split_once("\n  ") {
            Some((text, remedy)) => {
                Self::invalid(error.field, Problem::new(text).remedy(remedy).about("ban"))
            }
            None => Self::invalid(error.field, error.message),
        }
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
