//! OpenAI's embeddings, and Jina's and Cohere's reranking.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use pellucid_wire::{EmbeddingCall, RerankCall};
use serde_json::json;

use super::Route;
use crate::app::{App, Caller, answer};
use crate::body::JsonBody;
use crate::error::ApiResult;
use crate::openapi::{self, object};

pub(super) fn routes() -> Vec<Route> {
    let texts = object(json!({
        "model": openapi::model(),
        "input": {"type": ["string", "array"], "description": "Text, ids of OpenAI's cl100k_base, or a list of either."},
        "encoding_format": {"enum": ["float", "base64"]},
        "dimensions": {"type": "integer", "description": "Keeps only so many, and scales the vector to a length of 1."},
        "prompt_name": {"type": "string", "description": "One of the model's prompts, such as query or document."},
    }));
    let documents = object(json!({
        "model": openapi::model(),
        "query": {"type": "string"},
        "documents": {"type": "array", "description": "Texts, or objects with a `text`."},
        "top_n": {"type": "integer", "description": "How many results to give; all by default."},
        "return_documents": {"type": "boolean"},
    }));
    let summary = "Orders documents by how well they answer a query";
    vec![
        Route::post("/v1/embeddings", "Gives each text's vector", texts, embed),
        Route::post("/v1/rerank", summary, documents.clone(), |State(app), body| rerank(app, body, true)),
        Route::post("/v2/rerank", summary, documents, |State(app), body| rerank(app, body, false)),
    ]
}

async fn embed(State(app): State<Arc<App>>, body: JsonBody) -> ApiResult<Response> {
    let (caller, _while_connected) = Caller::new();
    answer(app.encoding.clone(), body, move |fields| {
        let (name, embedder) = app.models.embedder(&fields)?;
        Ok(EmbeddingCall::parse(fields.0)?.run(&caller.watch(embedder.cancellable()), name)?)
    })
    .await
}

/// Jina's route gives the documents back unless it is told not to, and Cohere's does not.
async fn rerank(app: Arc<App>, body: JsonBody, returns_documents: bool) -> ApiResult<Response> {
    let (caller, _while_connected) = Caller::new();
    answer(app.encoding.clone(), body, move |fields| {
        let (name, reranker) = app.models.reranker(&fields)?;
        let mut call = RerankCall::parse(fields.0, returns_documents)?;
        // They might hold a banned string, and leaving out only those would list the bans.
        call.returns_documents &= app.models.bans.is_empty();
        Ok(call.run(&caller.watch(reranker.cancellable()), name)?)
    })
    .await
}
