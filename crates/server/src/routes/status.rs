//! What the server says about itself.
//!
//! There is no `/version`: routers take a server that answers it for vLLM.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::{Audience, Route};
use crate::app::App;
use crate::error::{ApiError, ApiResult};
use crate::{metrics, openapi};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/models", "Lists the one loaded model", models),
        Route::get("/v1/models/{*id}", "Describes that model, which answers to any name", model),
        Route::get("/health", "Says that the model is loaded, and gives the version", health)
            .audience(Audience::Anyone),
        Route::get("/metrics", "Gives the metrics, for Prometheus", metrics)
            .answers([(metrics::CONTENT_TYPE, json!({"type": "string"}))]),
        Route::get("/openapi.json", "Gives this description", description),
    ]
}

async fn models(app: State<Arc<App>>) -> Json<Value> {
    Json(json!({"object": "list", "data": [model(app).await.0]}))
}

async fn model(State(app): State<Arc<App>>) -> Json<Value> {
    Json(json!({
        "id": app.name,
        "object": "model",
        "created": app.started,
        "owned_by": "pellucid",
        "max_model_len": app.engine.context(),
        "system_fingerprint": app.engine.fingerprint(),
    }))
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
