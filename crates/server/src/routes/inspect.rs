//! The next token's distribution, and the score of a text: the values of `next --json` and `score --json`.

use std::sync::Arc;

use axum::extract::State;
use pellucid_engine::{Corpus, Engine, Error, FieldGroup, Logits, Request, Sampler, Score, Step, Warning};
use serde::Serialize;
use serde_json::{Value, json};

use super::inside::described;
use super::{Audience, Route};
use crate::app::{App, answer};
use crate::body::Fields;
use crate::error::ApiResult;
use crate::openapi;

pub(super) fn routes() -> Vec<Route> {
    let stand_ins = json!({
        "logits": described("string", "Logits to sample from in place of the model's, as in a=8,b=4.5."),
        "corpus": described("string", "A text whose counts of word pairs stand in for the model."),
    });
    vec![
        inspection(
            "/v1/inspect/next",
            "Gives one step's distribution, stage by stage",
            schema(|_| true, stand_ins),
            next,
        ),
        inspection(
            "/v1/inspect/score",
            "Scores each token of a text",
            schema(|it| it == FieldGroup::Prompt, json!({})),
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
    let listed = Arc::new(schema["properties"].clone());
    let handler = move |State(app): State<Arc<App>>, body| async move {
        // A hang-up drops this future, and the handle with it.
        let (engine, _while_connected) = app.engine.cancellable();
        let inspect = move |fields| {
            let warnings = unknown_fields(&fields, &listed)?;
            Ok(Inspection { answer: work(&engine, fields)?, warnings })
        };
        answer(app.inspection.clone(), body, inspect).await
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

/// A warning for each member that is neither among a route's `listed` properties nor a request field.
fn unknown_fields(fields: &Fields, listed: &Value) -> ApiResult<Vec<Warning>> {
    let others = fields.0.iter().filter(|(name, _)| listed.get(name).is_none() && *name != "model");
    let others = others.map(|(name, value)| (name.clone(), value.clone()));
    Ok(Request::from_json(Value::Object(others.collect()))?.warnings().to_vec())
}

/// A body of `prompt` or `messages`, the request fields of some groups, and a route's `own` properties.
pub(super) fn schema(groups: impl Fn(FieldGroup) -> bool, mut own: Value) -> Value {
    own["chat"] = described("boolean", "Applies the template to `prompt`.");
    openapi::request(groups, own)
}

pub(super) fn prompt_ids(engine: &Engine, fields: Fields) -> ApiResult<Vec<u32>> {
    Ok(engine.prompt(&fields.into_plain_request()?)?.token_ids)
}

fn next(engine: &Engine, mut fields: Fields) -> ApiResult<Step> {
    let (logits, corpus) = (fields.take::<String>("logits")?, fields.take::<String>("corpus")?);
    let request = fields.into_plain_request()?;
    Ok(match (logits, corpus) {
        (None, None) => engine.next(request)?,
        (None, Some(text)) => {
            let corpus = Corpus::new(&text)?;
            corpus.engine().next(corpus.tokenized(request)?)?
        }
        (Some(text), None) if request.input().is_none() => {
            let logits: Logits = text.parse()?;
            Sampler::new(&logits.tokenizer, request)?.sample(&logits.values, &[])?
        }
        (Some(_), _) => {
            let message = "`logits` take the place of a prompt and a model\n  leave out `prompt`, `messages` and `corpus`";
            return Err(Error::invalid("logits", message).into());
        }
    })
}

fn score(engine: &Engine, fields: Fields) -> ApiResult<Score> {
    Ok(engine.score(&prompt_ids(engine, fields)?)?)
}
