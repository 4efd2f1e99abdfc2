//! The explorer's files, which are part of the binary.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};

use super::{Audience, Route, not_found};
use crate::app::App;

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
    "src/core/address.js",
    "src/core/api.js",
    "src/core/branch.js",
    "src/core/curl.js",
    "src/core/dom.js",
    "src/core/edits.js",
    "src/core/format.js",
    "src/core/json.js",
    "src/core/link.js",
    "src/core/model.js",
    "src/core/open.js",
    "src/core/question.js",
    "src/core/request.js",
    "src/core/sequence.js",
    "src/core/short-link.js",
    "src/core/snippets.js",
    "src/core/span.js",
    "src/core/state.js",
    "src/core/tree.js",
    "src/main.js",
    "src/parts/answer.js",
    "src/parts/controls.js",
    "src/parts/dialogs.js",
    "src/parts/differences.js",
    "src/parts/fields.js",
    "src/parts/frame.js",
    "src/parts/gates.js",
    "src/parts/heat-map.js",
    "src/parts/open-dialog.js",
    "src/parts/pixels.js",
    "src/parts/prompt.js",
    "src/parts/reply-strip.js",
    "src/parts/settings.js",
    "src/parts/steering.js",
    "src/parts/step.js",
    "src/parts/token-strip.js",
    "src/parts/turns.js",
    "src/views/branch-tree.js",
    "src/views/cause.js",
    "src/views/comparison.js",
    "src/views/embeddings.js",
    "src/views/entropy-line.js",
    "src/views/head-switches.js",
    "src/views/loop.js",
    "src/views/merge-tree.js",
    "src/views/patching.js",
    "src/views/remarks.js",
    "src/views/sampler.js",
    "src/views/sources.js",
    "src/views/step-detail.js",
    "src/views/tokens.js",
    "src/views/transformer.js",
    "src/views/view.js",
    "src/views/word-map.js",
    "style/base.css",
    "style/editor.css",
    "style/frame.css",
    "style/loop.css",
    "style/parts.css",
    "style/views.css",
];

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/", "The explorer", page).audience(Audience::Browser),
        Route::get("/explorer/{*path}", "The explorer's files", file).audience(Audience::Browser),
    ]
}

async fn page(State(app): State<Arc<App>>) -> Response {
    // Told this, the page asks for the key without first being refused.
    let needs_key = format!("data-needs-key=\"{}\"", app.config.api_key.is_some());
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
