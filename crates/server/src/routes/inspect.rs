//! The next token's distribution, and the score of a text: the values of `next --json` and `score --json`.

use std::sync::Arc;

use axum::extract::State;
use pellucid_engine::{
    Account, Corpus, Engine, Error, FieldGroup, Logits, Query, Request, Sampler, Score, Step, Warning,
    allowed_after, on_account, step_after,
};
use pellucid_problem::Problem;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{Audience, Route};
use crate::app::{App, Caller};
use crate::body::Fields;
use crate::error::ApiResult;
use crate::{openapi, spool};

pub(super) fn routes() -> Vec<Route> {
    let (any, text) = (prompt_body(|_| true), text_body());
    vec![
        inspection("/v1/inspect/next", "Gives one step's distribution, stage by stage", any.clone(), next),
        inspection(
            "/v1/inspect/allowed",
            "Says which tokens a constraint and bans accept next",
            any,
            allowed,
        ),
        inspection("/v1/inspect/score", "Scores each token of a text", text, score),
    ]
}

/// A route that looks inside the model. Its body is a query's members and a request, which `schema` describes.
///
/// `work` may block, and is never called under the operator's bans.
pub(super) fn inspection<Q: Query + 'static, T: Serialize + Send + 'static>(
    path: &'static str,
    summary: &'static str,
    mut schema: Value,
    work: fn(&Engine, Q, Request) -> ApiResult<T>,
) -> Route {
    for (name, mut member) in Q::members() {
        if member["items"]["type"] == "integer" {
            member["type"] = json!(["array", "integer"]);
        }
        schema["properties"][name] = member;
    }
    let handler = move |State(app): State<Arc<App>>, body| async move {
        let (caller, _while_connected) = Caller::new();
        let lane = app.inspection.clone();
        let answer_bytes = lane.answer_bytes;
        let inspect = move |mut fields: Fields, account: Account| {
            let engine = caller.watch(app.models.generator(&mut fields)?.engine.cancellable());
            let (query, request) = (Q::take(&mut fields.0)?, fields.into_plain_request()?);
            let engine = on_account(&engine, account.clone(), answer_bytes).edited(&request)?;
            let warnings = request.warnings().to_vec();
            spool::json(Inspection { warnings, answer: work(&engine, query, request)? }, account)
        };
        lane.read(body, inspect).await
    };
    Route::post(path, summary, schema, handler).audience(Audience::Inspector)
}

#[derive(Serialize)]
struct Inspection<T> {
    #[serde(flatten)]
    answer: T,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<Warning>,
}

/// A body of `prompt` or `messages`, and the request fields of some groups.
pub(super) fn prompt_body(groups: impl Fn(FieldGroup) -> bool) -> Value {
    let chat = json!({"type": "boolean", "description": "Applies the template to `prompt`."});
    openapi::request(groups, json!({"chat": chat}))
}

/// The body of a route that runs a text, and generates nothing.
pub(super) fn text_body() -> Value {
    prompt_body(|group| matches!(group, FieldGroup::Prompt | FieldGroup::Edits))
}

#[derive(Deserialize, ToSchema)]
struct NextQuery {
    /// Logits to sample from in place of the model's, as in a=8,b=4.5.
    logits: Option<String>,
    /// A text whose counts of word pairs stand in for the model.
    corpus: Option<String>,
    /// The ids of the reply so far, for a step in mid-reply.
    after: Option<Vec<u32>>,
}

fn next(
    engine: &Engine,
    NextQuery { logits, corpus, after }: NextQuery,
    request: Request,
) -> ApiResult<Step> {
    Ok(match (logits, corpus) {
        (None, None) => match after {
            Some(after) => step_after(engine, request, after)?,
            None => engine.next(request)?,
        },
        _ if after.is_some() => {
            return Err(Error::invalid("after", "`after` needs the model, not `logits` or `corpus`").into());
        }
        (None, Some(text)) => {
            let corpus = Corpus::new(&text)?;
            corpus.engine().next(corpus.tokenized(request)?)?
        }
        (Some(text), None) if request.input().is_none() => {
            let logits: Logits = text.parse()?;
            Sampler::new(&logits.tokenizer, request)?.sample(&logits.values, &[])?
        }
        (Some(_), _) => {
            let problem = Problem::new("`logits` take the place of a prompt and a model")
                .remedy("leave out `prompt`, `messages` and `corpus`");
            return Err(Error::invalid("logits", problem).into());
        }
    })
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default)]
struct AllowedQuery {
    /// The ids of the reply so far.
    after: Vec<u32>,
    /// The ids to try.
    tokens: Vec<u32>,
}

fn allowed(engine: &Engine, query: AllowedQuery, request: Request) -> ApiResult<Value> {
    Ok(json!({"allowed": allowed_after(engine, request, query.after, &query.tokens)?}))
}

#[derive(Deserialize, ToSchema)]
struct NoQuery {}

fn score(engine: &Engine, _: NoQuery, request: Request) -> ApiResult<Score> {
    Ok(engine.score(&engine.prompt(&request)?.token_ids)?)
}
