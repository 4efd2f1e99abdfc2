//! Text to ids and back, in vLLM's shapes.

use std::sync::Arc;

use axum::extract::State;
use pellucid_engine::{Engine, Error, FieldGroup, Input, Tokenizer};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::Route;
use crate::app::{App, answer};
use crate::body::Fields;
use crate::error::ApiResult;
use crate::openapi::{self, list, object};

pub(super) fn routes() -> Vec<Route> {
    let own = json!({
        "add_special_tokens": {"type": "boolean", "description": "False leaves BOS out of a `prompt`."},
        "add_generation_prompt": {"type": "boolean", "description": "False opens no turn after `messages`."},
        "return_token_strs": {"type": "boolean"},
    });
    let text = openapi::request(|group| matches!(group, FieldGroup::Prompt | FieldGroup::Tools), own);
    vec![
        route("/tokenize", "Gives the ids of a text, or of messages with their template", text, tokenize),
        route(
            "/detokenize",
            "Gives the text of some ids",
            object(json!({"tokens": list("integer")})),
            detokenize,
        ),
    ]
}

fn route<T: Serialize + Send + 'static>(
    path: &'static str,
    summary: &'static str,
    schema: Value,
    work: fn(&Engine, Fields) -> ApiResult<T>,
) -> Route {
    Route::post(path, summary, schema, move |State(app): State<Arc<App>>, body| {
        answer(app.preparation.clone(), body, move |mut fields| {
            let model = app.models.generator(&mut fields)?;
            work(&model.engine, fields)
        })
    })
}

#[derive(Serialize)]
struct Tokenized {
    count: usize,
    max_model_len: usize,
    tokens: Vec<u32>,
    token_strs: Option<Texts>,
}

/// Tokens that are spelt as they are written.
struct Texts(Vec<u32>, Tokenizer);

impl Serialize for Texts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|&id| self.1.token(id).text))
    }
}

fn tokenize(engine: &Engine, mut fields: Fields) -> ApiResult<Tokenized> {
    let with_bos = fields.take("add_special_tokens")?.unwrap_or(true);
    let with_texts = fields.take("return_token_strs")?.unwrap_or(false);
    let opens_turn = fields.take("add_generation_prompt")?.unwrap_or(true);
    let request = fields.into_plain_request()?;
    let is_raw = request.field("raw") == Some(Value::Bool(true));

    let tokenizer = engine.tokenizer();
    let ids = match request.input() {
        Some(Input::Text(text)) if is_raw && with_bos => tokenizer.tokenize(text),
        Some(Input::Text(text)) if is_raw => tokenizer.tokenize_fragment(text),
        _ if !opens_turn => tokenizer.prompt_without_turn(&request)?.token_ids,
        _ => tokenizer.prompt(&request)?.token_ids,
    };
    let token_strs = with_texts.then(|| Texts(ids.clone(), tokenizer.clone()));
    Ok(Tokenized { count: ids.len(), max_model_len: engine.context(), tokens: ids, token_strs })
}

fn detokenize(engine: &Engine, mut fields: Fields) -> ApiResult<Value> {
    let ids: Vec<u32> =
        fields.take("tokens")?.ok_or_else(|| Error::invalid("tokens", "`tokens` is required"))?;
    Ok(json!({"prompt": engine.detokenize(&ids)?}))
}
