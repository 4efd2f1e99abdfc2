//! OpenAI's error object, and Anthropic's.

use pellucid_engine::{Error, ErrorKind};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

const TOO_LONG: &str = "context_length_exceeded";

/// The body of a refusal or a failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct ErrorResponse {
    /// The HTTP status that goes with it.
    #[serde(skip)]
    pub status: u16,
    error: ErrorObject,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
struct ErrorObject {
    /// Names the value, the limit and the way out.
    message: String,
    r#type: &'static str,
    /// The request field at fault.
    param: Option<String>,
    code: &'static str,
}

impl ErrorResponse {
    /// An error that no one field caused.
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        let r#type = match status {
            401 => "authentication_error",
            403 => "permission_error",
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        Self { status, error: ErrorObject { message: message.into(), r#type, param: None, code } }
    }

    /// What a program matches on. Unlike the message, it never quotes the request.
    pub fn code(&self) -> &'static str {
        self.error.code
    }

    pub(crate) fn message(&self) -> &str {
        &self.error.message
    }

    /// An engine's error for an API that has other `names` for some request fields.
    pub fn renamed(error: &Error, names: &[(&str, &str)]) -> Self {
        let name = |field: &str| names.iter().find(|it| it.0 == field).map_or(field, |it| it.1).to_owned();
        let mut response = Self::from(error);
        response.error.message = error.spelled(|field| format!("`{}`", name(field)));
        response.error.param = error.param().map(name);
        response
    }

    /// The same error in Anthropic's shape.
    pub fn to_anthropic(&self) -> Value {
        let kind = match self.status {
            404 => "not_found_error",
            413 => "request_too_large",
            500.. => "api_error",
            _ => self.error.r#type,
        };
        // That shape has no code, so its clients look for these words to know that they should shorten a history.
        let marker = if self.code() == TOO_LONG { "prompt is too long: " } else { "" };
        json!({"type": "error", "error": {"type": kind, "message": format!("{marker}{}", self.message())}})
    }
}

impl From<&Error> for ErrorResponse {
    fn from(error: &Error) -> Self {
        let (status, code) = match error.kind() {
            ErrorKind::Invalid => (400, "invalid_value"),
            ErrorKind::ContextLength => (400, TOO_LONG),
            ErrorKind::Busy => (429, "queue_full"),
            _ => (500, "request_failed"),
        };
        let mut response = Self::new(status, code, error.to_string());
        response.error.param = error.param().map(str::to_owned);
        response
    }
}
