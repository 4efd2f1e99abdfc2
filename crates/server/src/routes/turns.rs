//! OpenAI's Responses and Anthropic's Messages, whole and streamed.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::response::sse::Event as Frame;
use futures_util::{StreamExt, stream};
use pellucid_engine::{Delivery, Error, Event, FieldGroup, Result};
use pellucid_wire::{Answer, ErrorResponse, MessagesAnswer, Turn};
use serde_json::{Map, Value, json};

use super::{JSON, Route};
use crate::app::{App, answer};
use crate::body::{Fields, JsonBody};
use crate::error::{ANTHROPIC_ROUTES, ApiError, ApiResult};
use crate::generation::Generation;
use crate::models::Generator;
use crate::openapi::{self, list, object};
use crate::spool;
use crate::sse::{self, EVENT_STREAM};

/// These answers are built as JSON values, which are several times the size of a reply.
const DELIVERY: Delivery = Delivery::Whole { copies: 8 };

type Read<A> = fn(&App, &Generator, Map<String, Value>) -> Result<Turn<A>>;

pub(super) fn routes() -> Vec<Route> {
    let text_or_list = json!({"type": ["string", "array"]});
    let responses = body(json!({
        "messages": false,
        "input": text_or_list,
        "instructions": {"type": "string"},
        "previous_response_id": {"type": "string"},
        "store": {"type": "boolean", "description": "False keeps no copy for `previous_response_id`."},
        "max_output_tokens": {"type": "integer"},
        "text": object(json!({"format": {"type": "object"}})),
        "reasoning": object(json!({"effort": {"type": "string"}})),
        "include": list("string"),
        "truncation": {"enum": ["auto", "disabled"]},
    }));
    let messages = body(json!({
        "messages": list("object"),
        "system": text_or_list,
        "stop_sequences": list("string"),
        "thinking": {"type": "object"},
        "output_config": object(json!({"format": {"type": "object"}, "effort": {"type": "string"}})),
    }));
    vec![
        route(
            "/v1/responses",
            "Answers a conversation, in OpenAI's Responses API",
            responses,
            |app, model, body| {
                let name = model.name_for(&body);
                Turn::responses(body, name, &app.responses)
            },
        ),
        route(
            ANTHROPIC_ROUTES,
            "Answers a conversation, in Anthropic's API",
            messages.clone(),
            |_, model, body| {
                let name = model.name_for(&body);
                Turn::messages(body, name, model.engine.tokenizer())
            },
        ),
        Route::post(
            "/v1/messages/count_tokens",
            "Counts the tokens of that route's prompt",
            messages,
            count_tokens,
        ),
    ]
}

fn body(mut own: Value) -> Value {
    own["model"] = openapi::model();
    own["stream"] = json!({"type": "boolean"});
    own["prompt"] = false.into();
    own["tools"] = list("object");
    own["tool_choice"] = json!({"type": ["string", "object"]});
    own["parallel_tool_calls"] = json!({"type": "boolean"});
    openapi::request(|group| group != FieldGroup::Tools, own)
}

fn route<A: Answer>(path: &'static str, summary: &'static str, schema: Value, read: Read<A>) -> Route {
    Route::post(path, summary, schema, move |State(app), body| take_turn(app, body, read))
        .answers([JSON, EVENT_STREAM].map(|media| (media, json!({"type": "object"}))))
}

/// A refusal that names fields as the caller's API does.
fn refusal<A: Answer>(error: Error) -> ApiError {
    ApiError(ErrorResponse::renamed(&error, A::NAMES))
}

async fn take_turn<A: Answer>(app: Arc<App>, body: JsonBody, read: Read<A>) -> ApiResult<Response> {
    let lane = app.preparation.clone();
    let start = move |mut fields: Fields, _account| {
        let model = app.models.generator(&mut fields)?;
        let turn = read(&app, &model, fields.0).map_err(refusal::<A>)?;
        let generation = Generation::start(app, model, vec![turn.request], turn.answer.id(), DELIVERY)
            .map_err(refusal::<A>)?;
        Ok((generation, turn.answer, turn.stream))
    };
    let (mut generation, answer, stream) = lane.clone().read(body, start).await?;
    if stream {
        return Ok(streamed(generation, answer));
    }
    let reply = generation.reply().await?;
    lane.run(move || spool::json(answer.whole(&reply, generation.stamp()), generation.account.clone())).await
}

fn streamed(generation: Generation, mut answer: impl Answer) -> Response {
    let opening = answer.start(generation.prompt_tokens);
    let batches = stream::unfold((generation, answer), |(mut generation, mut answer)| async move {
        let batch = match generation.next().await? {
            Ok((_, Event::Delta(delta))) => answer.delta(&delta),
            Ok((_, Event::Done(reply))) => answer.finish(&reply, generation.stamp()),
            Ok(_) => Vec::new(),
            Err(error) => answer.fail(&error.0),
        };
        Some((stream::iter(batch), (generation, answer)))
    });
    let frame = |event: Value| {
        sse::with_data(Frame::default().event(event["type"].as_str().unwrap_or_default()), &event)
    };
    sse::response(stream::iter(opening).chain(batches.flatten()).map(frame))
}

async fn count_tokens(State(app): State<Arc<App>>, body: JsonBody) -> ApiResult<Response> {
    answer(app.preparation.clone(), body, move |mut fields| {
        let model = app.models.generator(&mut fields)?;
        let prompt = Turn::messages(fields.0, &model.name, model.engine.tokenizer())
            .and_then(|turn| model.engine.tokenizer().prompt(&turn.request));
        Ok(json!({"input_tokens": prompt.map_err(refusal::<MessagesAnswer>)?.token_ids.len()}))
    })
    .await
}
