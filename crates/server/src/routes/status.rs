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
use crate::models::Listed;
use crate::{metrics, openapi};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/models", "Lists the loaded models and adapters", models),
        Route::get(
            "/v1/models/{*id}",
            "Describes one of them; any other name means the only generator",
            model,
        ),
        Route::get("/health", "Says that the model is loaded, and gives the version", health)
            .audience(Audience::Anyone),
        Route::get("/metrics", "Gives the metrics, for Prometheus", metrics)
            .answers([(metrics::CONTENT_TYPE, json!({"type": "string"}))]),
        Route::get("/openapi.json", "Gives this description", description),
    ]
}

async fn models(State(app): State<Arc<App>>) -> Json<Value> {
    let data = app.models.list().into_iter().map(|model| describe(&app, &model));
    Json(json!({"object": "list", "data": data.collect::<Value>()}))
}

async fn model(State(app): State<Arc<App>>, Path(name): Path<String>) -> ApiResult<Json<Value>> {
    Ok(Json(describe(&app, &app.models.listed(&name)?)))
}

fn describe(app: &App, model: &Listed<'_>) -> Value {
    let mut described = json!({
        "id": model.name,
        "object": "model",
        "created": app.started,
        "owned_by": "pellucid",
        "max_model_len": model.max_tokens,
        "system_fingerprint": model.fingerprint,
        "kind": model.kind,
    });
    if let Some(parent) = model.parent {
        described["parent"] = parent.into();
    }
    described
}

async fn health() -> Json<Value> {
    Json(json!({"status": "ok", "version": env!("CARGO_PKG_VERSION")}))
}

async fn metrics(State(app): State<Arc<App>>) -> ApiResult<impl IntoResponse> {
    let text = app.metrics.render(&app.models.stats()).map_err(|_| ApiError::internal())?;
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text))
}

async fn description() -> Json<Value> {
    Json(openapi::document(&super::all()))
}
