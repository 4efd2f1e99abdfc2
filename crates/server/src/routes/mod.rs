//! The table of routes. A file here lists its own in a function `routes`, which [`all`] gathers.

mod causes;
mod completions;
mod description;
mod encoders;
mod explorer;
mod inside;
mod inspect;
mod pieces;
mod runs;
mod sources;
mod status;
mod tokenize;
mod translate;
mod turns;

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{from_fn, from_fn_with_state, map_request_with_state};
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, any, get, post};
use serde_json::{Value, json};
use tower_http::catch_panic::CatchPanicLayer;

use crate::access::{self, Access};
use crate::app::App;
use crate::error::ApiError;
use crate::{error, log};

pub(crate) const JSON: &str = "application/json";

pub(crate) fn all() -> Vec<Route> {
    [
        completions::routes(),
        turns::routes(),
        encoders::routes(),
        sources::routes(),
        tokenize::routes(),
        inspect::routes(),
        inside::routes(),
        causes::routes(),
        pieces::routes(),
        description::routes(),
        translate::routes(),
        runs::routes(),
        explorer::routes(),
        status::routes(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// Who may call a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    /// No key is needed.
    Anyone,
    /// The explorer's files: no key is needed, they are off under the operator's bans, and are no API.
    Browser,
    /// The key is needed, if the server has one.
    Caller,
    /// The same, and off under the operator's bans.
    Inspector,
}

/// A route, with what `/openapi.json` says of it.
pub(crate) struct Route {
    pub path: &'static str,
    pub summary: &'static str,
    pub audience: Audience,
    /// The schema of a POST's body. A GET has none.
    pub body: Option<Value>,
    /// The media types of a 200, each with its schema.
    pub answers: Vec<(&'static str, Value)>,
    handler: MethodRouter<Arc<App>>,
}

impl Route {
    pub fn get<T: 'static>(
        path: &'static str,
        summary: &'static str,
        handler: impl Handler<T, Arc<App>>,
    ) -> Self {
        let answers = vec![(JSON, json!({"type": "object"}))];
        Self { path, summary, audience: Audience::Caller, body: None, answers, handler: get(handler) }
    }

    pub fn post<T: 'static>(
        path: &'static str,
        summary: &'static str,
        body: Value,
        handler: impl Handler<T, Arc<App>>,
    ) -> Self {
        Self { body: Some(body), handler: post(handler.clone()), ..Self::get(path, summary, handler) }
    }

    pub fn audience(self, audience: Audience) -> Self {
        Self { audience, ..self }
    }

    pub fn answers(self, answers: impl Into<Vec<(&'static str, Value)>>) -> Self {
        Self { answers: answers.into(), ..self }
    }
}

pub(crate) fn router(app: Arc<App>, access: Access) -> Router {
    let access = Arc::new(access);
    let require_key = map_request_with_state(Arc::clone(&access), access::require_key);
    let refuse_inspection = map_request_with_state(Arc::clone(&app), access::refuse_inspection);
    let mut router = Router::new().fallback_service(any(not_found).layer(require_key.clone()));
    for route in all() {
        let mut handler = route.handler.fallback(wrong_method);
        if matches!(route.audience, Audience::Inspector | Audience::Browser) {
            handler = handler.layer(refuse_inspection.clone());
        }
        if matches!(route.audience, Audience::Inspector | Audience::Caller) {
            handler = handler.layer(require_key.clone());
        }
        router = router.route(route.path, handler);
    }
    // A request meets these from the last to the first.
    router
        .layer(CatchPanicLayer::custom(|_| ApiError::internal().into_response()))
        .layer(access.cors())
        .layer(map_request_with_state(access, access::check_site))
        .layer(from_fn(error::reshape))
        .layer(from_fn(crate::body::announce_closing))
        .layer(from_fn_with_state(Arc::clone(&app), log::record))
        .with_state(app)
}

async fn not_found(uri: Uri) -> ApiError {
    let hint = match uri.path().strip_prefix("/v1/") {
        None => "an OpenAI client's base URL ends in /v1, and ",
        Some(rest) if rest.starts_with("v1/") => {
            "this client adds /v1 itself, so give it the address alone; "
        }
        Some(_) => "",
    };
    let message = format!("there is no such route\n  {hint}/openapi.json lists the routes");
    ApiError::new(StatusCode::NOT_FOUND, "not_found", message)
}

async fn wrong_method(method: Method) -> ApiError {
    let message = format!("this route does not take {method}\n  the header `Allow` says what it takes");
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
}
