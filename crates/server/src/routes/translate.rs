//! What the engine is asked by a body of any of the APIs, or was asked by a stored run. Nothing is generated.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use pellucid_engine::{Error, Query, Request};
use pellucid_retrieval::AskOptions;
use pellucid_wire::{Call, Endpoint, Turn, read_model_as_adapter};
use serde_json::{Map, Value, json};

use super::{Audience, Route, runs, sources};
use crate::app::{App, Caller, answer};
use crate::body::{Fields, JsonBody};
use crate::error::ApiResult;
use crate::models::Generator;
use crate::openapi::{self, object};

pub(super) fn routes() -> Vec<Route> {
    let body = object(json!({
        "model": openapi::model(),
        "url": {"type": "string", "description": "The route that `body` is for, such as /v1/messages."},
        "body": {"type": "object"},
        "run": {"type": "string", "description": "A stored run, in place of `url` and `body`."},
    }));
    let summary = "Gives the request fields that a body or a stored run comes to";
    vec![Route::post("/v1/inspect/request", summary, body, translate).audience(Audience::Inspector)]
}

async fn translate(State(app): State<Arc<App>>, body: JsonBody) -> ApiResult<Response> {
    let (caller, _while_connected) = Caller::new();
    answer(app.inspection.clone(), body, move |mut fields: Fields| {
        let model = app.models.generator(&mut fields)?;
        let mut body = fields.take("body")?.unwrap_or_default();
        read_model_as_adapter(&mut body, &model.engine);
        let requests = match (fields.take::<String>("run")?, fields.take::<String>("url")?) {
            (Some(id), None) => vec![runs::find(&app, &id)?.request_again(&model.engine)?],
            (None, Some(url)) if url == "/v1/ask" => vec![with_sources(&app, &model, &caller, body)?],
            (None, Some(url)) => read(&app, &model, &url, body)?,
            _ => return Err(Error::invalid("url", "give either `url` and `body`, or `run`").into()),
        };
        let listed: Vec<_> = requests.iter().map(Request::to_json).collect();
        Ok(json!({"requests": listed, "warnings": requests[0].warnings()}))
    })
    .await
}

/// One request for each of the body's prompts.
fn read(app: &App, model: &Generator, url: &str, body: Map<String, Value>) -> ApiResult<Vec<Request>> {
    let tokenizer = model.engine.tokenizer();
    Ok(match (url, Endpoint::ALL.into_iter().find(|endpoint| endpoint.path() == url)) {
        (_, Some(endpoint)) => Call::parse(endpoint, body.into(), tokenizer)?.requests,
        ("/v1/responses", _) => vec![Turn::responses(body, &model.name, &app.responses)?.request],
        ("/v1/messages", _) => vec![Turn::messages(body, &model.name, tokenizer)?.request],
        _ => {
            let message =
                "`url` must be /v1/chat/completions, /v1/completions, /v1/responses, /v1/messages or /v1/ask";
            return Err(Error::invalid("url", message).into());
        }
    })
}

/// The request that a question comes to, with its passages.
fn with_sources(
    app: &App,
    model: &Generator,
    caller: &Caller,
    mut body: Map<String, Value>,
) -> ApiResult<Request> {
    body.shift_remove("stream");
    let options = AskOptions::take(&mut body)?;
    let request = sources::request_of(Fields(body))?;
    let question = sources::index(app, caller)?.question(&model.engine, request, &options)?;
    let declined =
        || Error::invalid("question", "no passage is relevant enough, so the model is not asked").into();
    question.request().cloned().ok_or_else(declined)
}
