//! Errors: those that stop the server, and those that answer one request.

use std::io;

use axum::Json;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use pellucid_problem::Problem;
use pellucid_wire::ErrorResponse;

/// Why the server could not start.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    /// A value of the [`Config`](crate::Config) makes no sense.
    #[error(transparent)]
    Config(Problem),
    /// The address is taken, or is not one of this machine's.
    #[error(transparent)]
    Listen(Problem),
    /// The system would not give threads or signals.
    #[error("cannot start the server: {0}")]
    Start(#[from] io::Error),
}

/// The path of Anthropic's route, with which that of any other of theirs begins.
pub(crate) const ANTHROPIC_ROUTES: &str = "/v1/messages";

pub(crate) type ApiResult<T> = Result<T, ApiError>;

/// An answer in the form of OpenAI's error object.
#[derive(Debug)]
pub(crate) struct ApiError(pub ErrorResponse);

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self(ErrorResponse::new(status.as_u16(), code, message))
    }

    pub fn internal() -> Self {
        let message = "the request was ended by a fault in the server; no other request is harmed";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "request_failed", message)
    }
}

impl From<pellucid_engine::Error> for ApiError {
    fn from(error: pellucid_engine::Error) -> Self {
        Self(ErrorResponse::from(&error))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, Json(&self.0)).into_response();
        // For the log, and for the routes whose errors have another shape.
        response.extensions_mut().insert(self.0);
        let advice = match status {
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

/// Gives the errors of Anthropic's routes Anthropic's shape, whichever layer or handler made them.
pub(crate) async fn reshape(request: Request, next: Next) -> Response {
    let is_anthropic = request.uri().path().contains(ANTHROPIC_ROUTES);
    let mut response = next.run(request).await;
    if is_anthropic && let Some(error) = response.extensions().get::<ErrorResponse>() {
        *response.body_mut() = Body::from(error.to_anthropic().to_string());
        response.headers_mut().remove(header::CONTENT_LENGTH);
    }
    response
}
