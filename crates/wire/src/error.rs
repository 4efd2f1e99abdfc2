//! OpenAI's error object.

use pellucid_engine::{Error, ErrorKind};
use serde::Serialize;
use utoipa::ToSchema;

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
}

impl From<&Error> for ErrorResponse {
    fn from(error: &Error) -> Self {
        let (status, code) = match error.kind() {
            ErrorKind::Invalid => (400, "invalid_value"),
            ErrorKind::ContextLength => (400, "context_length_exceeded"),
            ErrorKind::Busy => (429, "queue_full"),
            _ => (500, "request_failed"),
        };
        let mut response = Self::new(status, code, error.to_string());
        response.error.param = error.param().map(str::to_owned);
        response
    }
}
