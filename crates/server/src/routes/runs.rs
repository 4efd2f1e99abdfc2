//! The stored runs, where the operator has chosen to show them.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use pellucid_engine::{Error, ErrorKind};
use pellucid_store::{Filter, Run, Store};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Audience, Route};
use crate::app::{App, look_up};
use crate::error::{ApiError, ApiResult};

const LISTED_BY_DEFAULT: usize = 20;
const MAX_LISTED: usize = 10_000;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/runs", "Lists the newest stored runs, by `search`, `row` and `limit`", list)
            .audience(Audience::Inspector),
        Route::get("/v1/runs/{id}", "Gives a stored run, by its id or a response's", show)
            .audience(Audience::Inspector),
    ]
}

fn store(app: &App) -> ApiResult<&Store> {
    app.config.runs.as_deref().ok_or_else(|| {
        let (store, show_runs) = ((app.config.spell)("store"), (app.config.spell)("show_runs"));
        let message = format!(
            "this server does not show stored runs, which hold other callers' prompts\n  \
             start it with {store} and {show_runs}"
        );
        ApiError::new(StatusCode::FORBIDDEN, "runs_hidden", message)
    })
}

/// The run with this id, or a 404 that does not say where the store lies. This blocks.
pub(super) fn find(app: &App, id: &str) -> ApiResult<Run> {
    let store = store(app)?;
    store.get(id).map_err(|error| {
        let status = match error.kind() {
            ErrorKind::Failed => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::NOT_FOUND,
        };
        let message = error.to_string().replace(&store.path().display().to_string(), "the store");
        ApiError::new(status, "run_not_found", message)
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Selection {
    search: Option<String>,
    row: Option<String>,
    limit: Option<usize>,
}

async fn list(
    State(app): State<Arc<App>>,
    selection: Result<Query<Selection>, QueryRejection>,
) -> ApiResult<Response> {
    let Query(Selection { search, row, limit }) = selection
        .map_err(|fault| ApiError::new(StatusCode::BAD_REQUEST, "invalid_query", fault.body_text()))?;
    let limit = limit.unwrap_or(LISTED_BY_DEFAULT);
    if limit > MAX_LISTED {
        return Err(
            Error::invalid("limit", format!("`limit` is {limit}, but may be at most {MAX_LISTED}")).into()
        );
    }
    let read = move |app: &App| {
        // One more than is listed tells whether there are more.
        let filter = Filter { label: row, search, last: Some(limit + 1), ..Filter::default() };
        let mut runs = Vec::new();
        store(app)?.each(&filter, |run| {
            runs.push(run.summary());
            ApiResult::Ok(())
        })?;
        let has_more = runs.len() > limit;
        let data: Value = runs.into_iter().rev().take(limit).collect();
        Ok(json!({"object": "list", "data": data, "has_more": has_more}))
    };
    look_up(app, read).await
}

async fn show(State(app): State<Arc<App>>, Path(id): Path<String>) -> ApiResult<Response> {
    let read = move |app: &App| {
        let run = find(app, &id)?;
        Ok(run.to_json(json!(pellucid_wire::Response::new(&run.reply).stored(&run.id, true))))
    };
    look_up(app, read).await
}
