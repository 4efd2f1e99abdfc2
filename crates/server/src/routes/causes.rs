//! `why`, patching and activations: the values of the commands' `--json`.

use pellucid_engine::{
    ActivationQuery, Activations, Engine, FieldGroup, Patch, PatchQuery, Request, Why, WhyQuery,
};
use serde::Deserialize;
use utoipa::ToSchema;

use super::Route;
use super::inspect::{inspection, prompt_body, text_body};
use crate::error::ApiResult;

pub(super) fn routes() -> Vec<Route> {
    let mut two_texts = prompt_body(|group| group == FieldGroup::Edits);
    if let Some(properties) = two_texts["properties"].as_object_mut() {
        properties.retain(|name, _| !["prompt", "messages", "chat"].contains(&name.as_str()));
    }
    vec![
        inspection(
            "/v1/inspect/why",
            "Finds the parts of a prompt that caused a reply",
            prompt_body(|_| true),
            why,
        ),
        inspection(
            "/v1/inspect/patch",
            "Patches a clean text's activations into a corrupt one",
            two_texts,
            patch,
        ),
        inspection("/v1/inspect/activations", "Gives the activations at one site", text_body(), activations),
    ]
}

/// Here a prompt is a user's message unless the body says otherwise, as it is when a reply is generated.
#[derive(Deserialize, ToSchema)]
struct WhyBody {
    /// False continues `prompt` as plain text.
    chat: Option<bool>,
    /// True does the same.
    raw: Option<bool>,
    #[serde(flatten)]
    #[schema(inline)]
    query: WhyQuery,
}

fn why(engine: &Engine, WhyBody { chat, raw, query }: WhyBody, request: Request) -> ApiResult<Why> {
    let is_ids = matches!(request.input(), Some(pellucid_engine::Input::Tokens(_)));
    Ok(engine.why(request.raw_prompt(raw.or(chat.map(|chat| !chat)).unwrap_or(is_ids)), &query)?)
}

fn patch(engine: &Engine, query: PatchQuery, _: Request) -> ApiResult<Patch> {
    Ok(engine.patch(&query)?)
}

fn activations(engine: &Engine, query: ActivationQuery, request: Request) -> ApiResult<Activations> {
    Ok(engine.activations(&engine.prompt(&request)?.token_ids, &query)?)
}
