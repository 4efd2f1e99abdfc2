//! Searching the operator's index, and answering from it: the values of `search --json` and `ask --json`.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use pellucid_engine::{Delivery, Error, Event, FieldGroup, Input, Query, Reply, Request};
use pellucid_retrieval::{AskOptions, Index, Question, SearchOptions, cancellable, search_allowed};
use pellucid_wire::{Answered, unknown_fields};
use serde_json::{Value, json};

use super::{JSON, Route};
use crate::app::{App, Caller, answer};
use crate::body::{Fields, JsonBody};
use crate::error::{ApiError, ApiResult};
use crate::generation::Generation;
use crate::openapi::{self, object};
use crate::spool;
use crate::sse::{self, EVENT_STREAM, data};

/// The reply, the response that is made of it, and that as JSON.
const DELIVERY: Delivery = Delivery::Whole { copies: 4 };

pub(super) fn routes() -> Vec<Route> {
    let mut query = Value::from(SearchOptions::members());
    query["query"] = json!({"type": "string", "description": "Text, in which no character is special."});
    let mut question = Value::from(AskOptions::members());
    question["question"] =
        json!({"type": "string", "description": "Or else `messages`, whose last is the question."});
    question["model"] = openapi::model();
    question["stream"] = json!({"type": "boolean"});
    let question = openapi::request(|group| group != FieldGroup::Tools, question);
    vec![
        Route::post("/v1/search", "Finds passages in the index", object(query), search),
        Route::post("/v1/ask", "Answers from the index with citations, or declines", question, ask)
            .answers([JSON, EVENT_STREAM].map(|media| (media, json!({"type": "object"})))),
    ]
}

pub(super) fn index(app: &App, caller: &Caller) -> ApiResult<Index> {
    let Some(index) = &app.models.index else {
        let message =
            format!("this server has no index\n  start it with {} FILE", (app.config.spell)("index"));
        return Err(ApiError::new(StatusCode::NOT_FOUND, "no_index", message));
    };
    Ok(caller.watch(cancellable(index)?))
}

async fn search(State(app): State<Arc<App>>, body: JsonBody) -> ApiResult<Response> {
    let (caller, _while_connected) = Caller::new();
    answer(app.encoding.clone(), body, move |mut fields| {
        let index = index(&app, &caller)?;
        let query: String =
            fields.take("query")?.ok_or_else(|| Error::invalid("query", "`query` is required"))?;
        let is_unranked = fields.take("no_rerank")?.unwrap_or(false);
        let mut options = SearchOptions::take(&mut fields.0)?;
        options.rerank &= !is_unranked;
        let mut found = json!({"passages": search_allowed(&index, &query, &options, &app.models.bans)?});
        if let warnings @ [_, ..] = &unknown_fields(&fields.0)[..] {
            found["warnings"] = json!(warnings);
        }
        Ok(found)
    })
    .await
}

async fn ask(State(app): State<Arc<App>>, body: JsonBody) -> ApiResult<Response> {
    let ((caller, _while_connected), [encoding, preparation]) =
        (Caller::new(), [&app.encoding, &app.preparation].map(Clone::clone));
    let start = move |mut fields: Fields, account| {
        let (index, model) = (index(&app, &caller)?, app.models.generator(&mut fields)?);
        let (is_streamed, options) =
            (fields.take("stream")?.unwrap_or(false), AskOptions::take(&mut fields.0)?);
        let question = index.question(&model.engine, request_of(fields)?, &options)?;
        let start = |request: &Request| Generation::start(app, model, vec![request.clone()], None, DELIVERY);
        let generation = question.request().map(start).transpose()?;
        // Keeping the body's account too could leave the generation waiting for that memory.
        let account = generation.as_ref().map_or(account, |generation| generation.account.clone());
        Ok((question, generation, account, is_streamed))
    };
    match encoding.read(body, start).await? {
        (question, Some(generation), _, true) => Ok(streamed(question, generation)),
        (question, None, _, true) => {
            Ok(sse::response(stream::iter([data(&answered(&question, None)), sse::done()])))
        }
        (question, None, account, false) => {
            preparation.run(move || spool::json(answered(&question, None), account)).await
        }
        (question, Some(mut generation), account, false) => {
            let reply = generation.reply().await?;
            preparation
                .run(move || spool::json(answered(&question, Some((&reply, &generation))), account))
                .await
        }
    }
}

pub(super) fn request_of(mut fields: Fields) -> ApiResult<Request> {
    let question = fields.take("question")?;
    fields.0.shift_remove("model");
    let request = Request::from_json(fields.0.into())?;
    match (question, request.input()) {
        (Some(question), None) => Ok(request.with_input(Input::Text(question))),
        (None, Some(_)) => Ok(request),
        (None, None) => Err(Error::invalid("question", "`question` is required").into()),
        _ => Err(Error::invalid("question", "`question` takes the place of `prompt` and `messages`").into()),
    }
}

fn answered(question: &Question, generated: Option<(&Reply, &Generation)>) -> Answered {
    let response = generated.map(|(reply, generation)| match generation.stamp() {
        Some((id, cached)) => pellucid_wire::Response::new(reply).stored(id, cached),
        None => pellucid_wire::Response::new(reply),
    });
    Answered { answer: question.answer_of(generated.map(|(reply, _)| reply)), response }
}

/// The text as it is written, then the whole answer.
fn streamed(question: Question, generation: Generation) -> Response {
    let events = stream::unfold((question, generation), |(question, mut generation)| async move {
        let event = match generation.next().await? {
            Ok((_, Event::Delta(delta))) if !delta.text.is_empty() => {
                Some(data(&json!({"choice": delta.choice, "delta": delta.text})))
            }
            Ok((_, Event::Done(reply))) => Some(data(&answered(&question, Some((&reply, &generation))))),
            Ok(_) => None,
            Err(error) => Some(data(&error.0)),
        };
        Some((stream::iter(event), (question, generation)))
    });
    sse::response(events.flatten().chain(stream::iter([sse::done()])))
}
