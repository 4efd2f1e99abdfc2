//! A request's body: bounded in size and in time, and read as JSON whatever its content type.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::StreamExt;
use pellucid_engine::{Account, Error};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::app::App;
use crate::error::{ApiError, ApiResult};
use crate::surrogates;

const MAX_BODY_BYTES: usize = 8 << 20;

/// A body that has arrived whole. Parsing it is left for a blocking thread.
pub(crate) struct JsonBody {
    bytes: Vec<u8>,
    /// Holds the bytes, and has yet to ask for more.
    pub account: Account,
}

impl JsonBody {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Roughly the most that parsing it, tokenizing it and compiling what it asks for can take.
    pub fn working_bytes(&self) -> usize {
        let count = |marks: &[u8]| self.bytes.iter().filter(|byte| marks.contains(byte)).count();
        let values = 2 * size_of::<Value>() * count(b",") + 512 * count(b"[{");
        values + 16 * self.size() + 256 * self.size().min(256 << 10)
    }

    pub fn parse(mut self) -> ApiResult<Fields> {
        surrogates::replace_lone(&mut self.bytes);
        let refuse = |message| ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", message);
        // `curl -d @FILE` sends a file as an editor saved it.
        let json = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes);
        match serde_json::from_slice(json) {
            Ok(Value::Object(object)) => Ok(Fields(object)),
            Ok(_) => Err(refuse("the body must be a JSON object".to_owned())),
            Err(_) if str::from_utf8(json).is_err() || json.iter().take(2).any(|&byte| byte == 0) => {
                Err(refuse("the body is not UTF-8\n  encode the JSON as UTF-8".to_owned()))
            }
            Err(error) => Err(refuse(format!("the body is not valid JSON: {error}"))),
        }
    }
}

/// The members of a body. A route takes its own, and hands the rest on as a request.
pub(crate) struct Fields(pub Map<String, Value>);

impl Fields {
    /// Removes a member and reads it. Null means absent.
    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> ApiResult<Option<T>> {
        let value = self.0.shift_remove(name).unwrap_or_default();
        serde_json::from_value(value)
            .map_err(|error| Error::invalid(name, format!("`{name}` cannot be read: {error}")).into())
    }

    /// A request whose `prompt` is plain text, unless `chat` is true or `raw` is false.
    pub fn into_plain_request(mut self) -> ApiResult<pellucid_engine::Request> {
        let chat =
            self.take("chat")?.unwrap_or(false) || self.0.get("messages").is_some_and(|it| !it.is_null());
        self.0.shift_remove("model");
        Ok(pellucid_engine::Request::default().raw_prompt(!chat).with_json(self.0.into())?)
    }
}

impl FromRequest<Arc<App>> for JsonBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &Arc<App>) -> ApiResult<Self> {
        tokio::time::timeout(app.config.idle_timeout, read(request.into_body(), app)).await.map_err(|_| {
            let message = format!("the body did not arrive within {:?}", app.config.idle_timeout);
            ApiError::new(StatusCode::REQUEST_TIMEOUT, "body_timeout", message)
        })?
    }
}

async fn read(body: Body, app: &App) -> ApiResult<JsonBody> {
    check_size(body.size_hint().lower())?;
    let (mut bytes, account) = (Vec::new(), app.models.memory.open());
    let mut pieces = body.into_data_stream();
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(|error| {
            ApiError::new(
                StatusCode::BAD_REQUEST,
                "invalid_body",
                format!("the body could not be read: {error}"),
            )
        })?;
        check_size((bytes.len() + piece.len()) as u64)?;
        account.hold(piece.len())?;
        bytes.extend_from_slice(&piece);
    }
    Ok(JsonBody { bytes, account })
}

/// A refusal may come before the body has. hyper then closes the connection, and a client that is not told so
/// would lose its next request.
pub(crate) async fn announce_closing(request: Request, next: Next) -> Response {
    let has_body = !request.body().is_end_stream();
    let mut response = next.run(request).await;
    if has_body && response.status().is_client_error() && response.status() != StatusCode::BAD_REQUEST {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

fn check_size(bytes: u64) -> ApiResult<()> {
    if bytes <= MAX_BODY_BYTES as u64 {
        return Ok(());
    }
    let limit = MAX_BODY_BYTES >> 20;
    let message =
        format!("the body has at least {bytes} bytes, but the limit is {limit} MiB\n  send less at once");
    Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", message))
}
