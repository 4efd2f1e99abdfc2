//! The next token's distribution, and the score of a text: the values of `next --json` and `score --json`.

use std::sync::Arc;

use axum::extract::State;
use pellucid::{Engine, FieldGroup, Score, Step};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Audience, Route};
use crate::app::{App, answer};
use crate::body::Fields;
use crate::error::ApiResult;
use crate::openapi;

pub(super) fn routes() -> Vec<Route> {
    vec![
        inspection(
            "/v1/inspect/next",
            "Gives one step's distribution, stage by stage",
            schema(|_| true),
            next,
        ),
        inspection(
            "/v1/inspect/score",
            "Scores each token of a text",
            schema(|it| it == FieldGroup::Prompt),
            score,
        ),
    ]
}

/// A route that looks inside the model. `work` may block, and is never called under the operator's bans.
pub(super) fn inspection<T: Serialize + 'static>(
    path: &'static str,
    summary: &'static str,
    schema: Value,
    work: fn(&Engine, Fields) -> ApiResult<T>,
) -> Route {
    let handler = move |State(app): State<Arc<App>>, body| {
        answer(app.inspection.clone(), body, move |fields| work(&app.engine, fields))
    };
    Route::post(path, summary, schema, handler).audience(Audience::Inspector)
}

fn schema(groups: impl Fn(FieldGroup) -> bool) -> Value {
    openapi::request(
        groups,
        json!({"chat": {"type": "boolean", "description": "Applies the template to `prompt`."}}),
    )
}

fn next(engine: &Engine, fields: Fields) -> ApiResult<Step> {
    Ok(engine.next(fields.into_plain_request()?)?)
}

fn score(engine: &Engine, fields: Fields) -> ApiResult<Score> {
    Ok(engine.score(&engine.tokenizer().prompt(&fields.into_plain_request()?)?.token_ids)?)
}
