//! One log line and one count for each request, under an id that the response carries too.
//!
//! Nothing that a caller wrote is logged but that id: no body, no query, and no path that is not a route.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use pellucid_wire::ErrorResponse;
use tracing::Instrument;

use crate::app::App;

pub(crate) const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const MAX_ID_BYTES: usize = 128;

pub(crate) async fn record(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let id = id_of(&request);
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let span = tracing::info_span!("request", id, route);
    let start = Instant::now();
    let mut response = next.run(request).instrument(span.clone()).await;

    let (status, ms) = (response.status().as_u16(), start.elapsed().as_millis() as u64);
    // Never its message, which may quote a prompt.
    let error = response.extensions().get::<ErrorResponse>().map(ErrorResponse::code);
    span.in_scope(|| match (status, route.as_str()) {
        (500.., _) => tracing::error!(status, ms, error, "failed"),
        (400.., _) => tracing::info!(status, ms, error, "refused"),
        // Probes come every few seconds.
        (_, "/health" | "/metrics") => tracing::debug!(status, ms, "answered"),
        _ => tracing::info!(status, ms, "answered"),
    });
    app.metrics.count_response(route, status);
    response.headers_mut().extend(HeaderValue::from_str(&id).ok().map(|id| (REQUEST_ID, id)));
    response
}

/// The caller's or the router's id if it is a plain one, else a new one.
fn id_of(request: &Request) -> String {
    let plain = |id: &&str| {
        (1..=MAX_ID_BYTES).contains(&id.len())
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte))
    };
    let given = request.headers().get(REQUEST_ID).and_then(|id| id.to_str().ok()).filter(plain);
    given.map_or_else(|| format!("req-{:016x}", getrandom::u64().unwrap_or_default()), str::to_owned)
}
