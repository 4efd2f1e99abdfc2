//! What the server says about itself.
//!
//! There is no `/version`: routers take a server that answers it for vLLM.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::{Audience, Route};
use crate::app::App;
use crate::error::{ApiError, ApiResult};
use crate::{metrics, openapi};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/models", "Lists the loaded model and its adapters", models),
        Route::get("/v1/models/{*id}", "Describes an adapter, or under any other name the model", model),
        Route::get("/health", "Says that the model is loaded, and gives the version", health)
            .audience(Audience::Anyone),
        Route::get("/metrics", "Gives the metrics, for Prometheus", metrics)
            .answers([(metrics::CONTENT_TYPE, json!({"type": "string"}))]),
        Route::get("/openapi.json", "Gives this description", description),
    ]
}

async fn models(State(app): State<Arc<App>>) -> Json<Value> {
    let names =
        [app.name.as_str()].into_iter().chain(app.engine.adapters().into_iter().filter(|&it| it != app.name));
    Json(json!({"object": "list", "data": names.map(|name| describe(&app, name)).collect::<Value>()}))
}

async fn model(State(app): State<Arc<App>>, Path(name): Path<String>) -> Json<Value> {
    Json(describe(&app, &name))
}

fn describe(app: &App, name: &str) -> Value {
    let mut model = json!({
        "id": app.name,
        "object": "model",
        "created": app.started,
        "owned_by": "pellucid",
        "max_model_len": app.engine.context(),
        "system_fingerprint": app.engine.fingerprint(),
    });
    if name != app.name && app.engine.adapters().contains(&name) {
        (model["id"], model["parent"]) = (name.into(), app.name.as_str().into());
    }
    model
}

async fn health() -> Json<Value> {
    Json(json!({"status": "ok", "version": env!("CARGO_PKG_VERSION")}))
}

async fn metrics(State(app): State<Arc<App>>) -> ApiResult<impl IntoResponse> {
    let text = app.metrics.render(&app.engine.stats()).map_err(|_| ApiError::internal())?;
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text))
}

async fn description() -> Json<Value> {
    Json(openapi::document(&super::all()))
}
