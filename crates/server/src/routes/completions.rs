//! OpenAI's chat and text completions, whole and streamed.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use pellucid_engine::FieldGroup;
use pellucid_wire::{Call, Chunk, Chunker, Endpoint};
use serde_json::json;

use super::{JSON, Route};
use crate::app::App;
use crate::body::JsonBody;
use crate::error::ApiResult;
use crate::generation::Generation;
use crate::openapi::{self, object, reference};
use crate::sse::{self, EVENT_STREAM};

pub(super) fn routes() -> Vec<Route> {
    let route = |endpoint: Endpoint| {
        let mut own = json!({
            "model": {"type": "string", "description": "Any name: the one loaded model answers."},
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
    let first_lane = lane.clone().for_body(&body);
    let start = move || {
        let mut call = Call::parse(endpoint, body.parse()?.0.into(), app.engine.tokenizer())?;
        let chunker = call.stream.then(|| Chunker::new(&call, &app.name, app.engine.fingerprint()));
        let generation = Generation::start(app, std::mem::take(&mut call.requests), Some(call.id.clone()))?;
        Ok((generation, chunker, call))
    };
    match first_lane.run(start).await? {
        (generation, Some(chunker), _) => Ok(streamed(generation, chunker)),
        (mut generation, None, call) => {
            let replies = generation.replies().await?;
            let respond = move || {
                let mut response = pellucid_wire::Response::of_call(&call, &replies);
                if let Some((id, cached)) = generation.stamp() {
                    response = response.stored(id, cached);
                }
                Ok(Json(response).into_response())
            };
            lane.run(respond).await
        }
    }
}

/// Once the status line has gone, an error can only be one more event, which OpenAI's SDK raises.
fn streamed(generation: Generation, chunker: Chunker) -> Response {
    let batches = stream::unfold((generation, chunker), |(mut generation, mut chunker)| async move {
        let batch = match generation.next().await? {
            Ok((prompt, event)) => {
                let stamp = generation.stamp();
                let stamped =
                    |chunk: Chunk| stamp.iter().fold(chunk, |it, (id, cached)| it.stored(id, *cached));
                chunker.push(prompt, event).into_iter().map(|chunk| data(&stamped(chunk))).collect()
            }
            Err(error) => vec![data(&error.0)],
        };
        Some((stream::iter(batch), (generation, chunker)))
    });
    sse::response(batches.flatten().chain(stream::iter([Event::default().data("[DONE]")])))
}

fn data(value: &impl serde::Serialize) -> Event {
    sse::with_data(Event::default(), value)
}
