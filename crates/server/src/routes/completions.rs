//! OpenAI's chat and text completions, whole and streamed.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use pellucid_engine::{Delivery, FieldGroup, cover_list};
use pellucid_wire::{Call, Chunk, Chunker, Endpoint, Gatherer};
use serde_json::json;

use super::{JSON, Route};
use crate::app::App;
use crate::body::{Fields, JsonBody};
use crate::error::ApiResult;
use crate::generation::Generation;
use crate::openapi::{self, object, reference};
use crate::spool;
use crate::sse::{self, EVENT_STREAM, data};

pub(super) fn routes() -> Vec<Route> {
    let route = |endpoint: Endpoint| {
        let mut own = json!({
            "model": openapi::model(),
            "stream": {"type": "boolean"},
            "stream_options": object(json!({"include_usage": {"type": "boolean"}})),
        });
        let summary = match endpoint {
            Endpoint::Chat => "Answers a conversation",
            Endpoint::Completions => {
                own["prompt"] =
                    json!({"type": ["string", "array"], "description": "Text, ids, or a list of either."});
                own["messages"] = false.into();
                own["suffix"] = json!({"type": "string", "description": "Text that is to follow the reply."});
                own["logprobs"] =
                    json!({"type": ["integer", "boolean"], "description": "How many of the likeliest."});
                "Continues plain text"
            }
        };
        let body = openapi::request(|group| endpoint == Endpoint::Chat || group != FieldGroup::Tools, own);
        Route::post(endpoint.path(), summary, body, move |State(app), body| complete(endpoint, app, body))
            .answers([(JSON, reference("Completion")), (EVENT_STREAM, reference("Chunk"))])
    };
    Endpoint::ALL.map(route).into()
}

async fn complete(endpoint: Endpoint, app: Arc<App>, body: JsonBody) -> ApiResult<Response> {
    let lane = app.preparation.clone();
    let start = move |mut fields: Fields, account| {
        let model = app.models.generator(&mut fields)?;
        let name = model.name_for(&fields.0);
        let mut call = Call::parse(endpoint, fields.0.into(), model.engine.tokenizer())?;
        cover_list(&account, &call.requests)?;
        let chunker = call.stream.then(|| Chunker::new(&call, name, model.engine.fingerprint()));
        let delivery = if call.stream { Delivery::Streamed } else { Delivery::Packed };
        let (requests, id) = (std::mem::take(&mut call.requests), call.id.clone());
        let gatherer = Gatherer::new(call, requests.len());
        Ok((Generation::start(app, model, requests, Some(id), delivery)?, chunker, gatherer))
    };
    match lane.clone().read(body, start).await? {
        (generation, Some(chunker), _) => Ok(streamed(generation, chunker)),
        (mut generation, None, mut gatherer) => {
            while let Some((prompt, event)) = generation.next().await.transpose()? {
                gatherer.push(prompt, event);
            }
            let respond = move || {
                let mut response = gatherer.finish(generation.model.engine.tokenizer());
                if let Some((id, cached)) = generation.stamp() {
                    response = response.stored(id, cached);
                }
                spool::json(response, generation.account.clone())
            };
            lane.run(respond).await
        }
    }
}

/// Once the status line has gone, an error can only be one more event, which OpenAI's SDK raises.
fn streamed(generation: Generation, chunker: Chunker) -> Response {
    let batches = stream::unfold((generation, chunker), |(mut generation, mut chunker)| async move {
        let (chunks, error) = match generation.next().await? {
            Ok((prompt, event)) => (chunker.push(prompt, event), None),
            Err(error) => (Vec::new(), Some(data(&error.0))),
        };
        // An echo is one chunk for each choice, so each is spelt only when its turn comes.
        let stamp = generation.stamp();
        let spell =
            move |chunk: Chunk| data(&stamp.iter().fold(chunk, |it, (id, cached)| it.stored(id, *cached)));
        Some((stream::iter(chunks.into_iter().map(spell).chain(error)), (generation, chunker)))
    });
    sse::response(batches.flatten().chain(stream::iter([sse::done()])))
}
