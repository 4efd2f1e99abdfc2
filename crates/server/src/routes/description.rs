//! What the explorer builds its controls from: the model's sizes, and the request fields with their defaults.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use pellucid_engine::{Corpus, Engine, Field, FieldKind, Request, parameters, settings_in_force};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Audience, Route};
use crate::app::App;
use crate::error::ApiResult;
use crate::models::Generator;

pub(super) fn routes() -> Vec<Route> {
    let summary = "Gives the model's sizes, and describes the request fields";
    vec![Route::get("/v1/inspect/model", summary, model).audience(Audience::Inspector)]
}

#[derive(Deserialize)]
struct Which {
    model: Option<String>,
}

async fn model(State(app): State<Arc<App>>, Query(which): Query<Which>) -> ApiResult<Json<Value>> {
    let Generator { name, engine, .. } = &**app.models.generator_named(which.model.as_deref())?;
    let sliders = parameters().iter().filter_map(|it| {
        Some(json!({"name": it.name, "help": it.help, "default": it.default(), "range": it.slider?}))
    });
    let presets = Field::named("preset").map(words).unwrap_or_default().iter();
    let presets = presets.map(|&name| Ok((name.to_owned(), defaults(engine, json!({"preset": name}))?)));
    Ok(Json(json!({
        "name": name,
        "fingerprint": engine.fingerprint(),
        "context": engine.context(),
        "vocab": engine.vocab_size(),
        "layers": engine.layers(),
        "recurrent_layers": engine.recurrent_layers(),
        "heads": engine.heads(),
        "hidden": engine.hidden_size(),
        "adapters": engine.adapters(),
        "adapter": engine.default_adapter(),
        "vectors": engine.vectors(),
        "steer": engine.default_steer(),
        "chat": engine.tokenizer().has_chat_template(),
        "example_corpus": Corpus::EXAMPLE,
        "sliders": sliders.collect::<Value>(),
        "fields": Field::all().iter().map(describe).collect::<Value>(),
        "defaults": defaults(engine, json!({}))?,
        "presets": presets.collect::<ApiResult<Map<_, _>>>()?,
        "models": app.models.generators.iter().map(|it| it.name.as_str()).collect::<Value>(),
        "index": app.models.index.is_some(),
        "show_runs": app.config.runs.is_some(),
    })))
}

/// The values in force for a request with only these fields, but for those that its prompt or chance decides.
fn defaults(engine: &Engine, fields: Value) -> ApiResult<Value> {
    let mut settings = settings_in_force(engine, Request::tokens([0]).with_json(fields)?)?.to_json();
    settings.retain(|name, _| !matches!(name.as_str(), "seed" | "raw" | "tool_choice"));
    settings.insert("adapter".to_owned(), json!(engine.default_adapter()));
    settings.insert("steer".to_owned(), json!(engine.default_steer()));
    Ok(settings.into())
}

fn words(field: &Field) -> &'static [&'static str] {
    if let FieldKind::Keyword(words) = field.kind { words } else { &[] }
}

fn describe(field: &Field) -> Value {
    let kind = match field.kind {
        FieldKind::Bool => "bool",
        FieldKind::Integer => "integer",
        FieldKind::Number => "number",
        FieldKind::Text => "text",
        FieldKind::Keyword(_) => "keyword",
        FieldKind::Texts => "texts",
        FieldKind::TokenIds => "token_ids",
        _ => "json",
    };
    let group = format!("{:?}", field.group);
    json!({"name": field.name, "kind": kind, "words": words(field), "group": group, "help": field.help})
}
