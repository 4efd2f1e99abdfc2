//! The explorer's files, which are part of the binary, and what the page needs to know of the model.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};
use pellucid_engine::{Corpus, parameters};
use serde_json::{Value, json};

use super::{Audience, Route, not_found};
use crate::app::App;
use crate::error::ApiResult;

/// Nothing but the page's own files may load, it can call no other host, and no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embedded {
    ($($path:literal,)*) => {
        &[$(($path, include_str!(concat!("../../web/", $path)))),*]
    };
}

const FILES: &[(&str, &str)] = embedded![
    "icon.svg",
    "src/core/api.js",
    "src/core/branch.js",
    "src/core/dom.js",
    "src/core/format.js",
    "src/core/sequence.js",
    "src/core/snippets.js",
    "src/core/state.js",
    "src/main.js",
    "src/parts/answer.js",
    "src/parts/controls.js",
    "src/parts/dialogs.js",
    "src/parts/frame.js",
    "src/parts/pixels.js",
    "src/parts/sampler-controls.js",
    "src/parts/step.js",
    "src/parts/token-strip.js",
    "src/views/branch-tree.js",
    "src/views/embeddings.js",
    "src/views/entropy-line.js",
    "src/views/loop.js",
    "src/views/sampler.js",
    "src/views/tokens.js",
    "src/views/transformer.js",
    "src/views/view.js",
    "style/base.css",
    "style/frame.css",
    "style/parts.css",
    "style/views.css",
];

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/", "The explorer", page).audience(Audience::Browser),
        Route::get("/explorer/{*path}", "The explorer's files", file).audience(Audience::Browser),
        Route::get("/v1/inspect/model", "Gives the model's sizes", model).audience(Audience::Inspector),
    ]
}

async fn page(State(app): State<Arc<App>>) -> Response {
    // Told this, the page asks for the key without first being refused.
    let needs_key = format!("data-needs-key=\"{}\"", app.needs_key);
    served("text/html", include_str!("../../web/index.html").replace("data-needs-key=\"false\"", &needs_key))
}

async fn file(Path(path): Path<String>, uri: Uri) -> Response {
    let Some(&(_, text)) = FILES.iter().find(|(name, _)| *name == path) else {
        return not_found(uri).await.into_response();
    };
    match path.rsplit('.').next() {
        Some("css") => served("text/css", text),
        Some("svg") => served("image/svg+xml", text),
        _ => served("text/javascript", text),
    }
}

fn served(media_type: &str, text: impl IntoResponse) -> Response {
    let headers = [
        (header::CONTENT_TYPE, &*format!("{media_type}; charset=utf-8")),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // Another version of pellucid may serve the same address tomorrow.
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, text).into_response()
}

async fn model(State(app): State<Arc<App>>) -> ApiResult<Json<Value>> {
    let model = app.models.generator_named(None)?;
    let engine = &model.engine;
    let sliders = parameters().iter().filter_map(|it| {
        Some(json!({"name": it.name, "help": it.help, "default": it.default(), "range": it.slider?}))
    });
    Ok(Json(json!({
        "name": model.name,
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
        "index": app.models.index.is_some(),
        "example_corpus": Corpus::EXAMPLE,
        "sliders": sliders.collect::<Value>(),
    })))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::FILES;

    #[test]
    fn every_script_and_style_is_embedded() {
        let web = Path::new(env!("CARGO_MANIFEST_DIR")).join("web");
        let mut folders = vec![web.join("src"), web.join("style")];
        while let Some(folder) = folders.pop() {
            for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path);
                } else if path.extension().is_some_and(|kind| kind == "js" || kind == "css") {
                    assert!(FILES.iter().any(|(name, _)| web.join(name) == path), "{}", path.display());
                }
            }
        }
    }
}
