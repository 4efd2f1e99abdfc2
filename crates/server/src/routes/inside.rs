//! Attention, the lens, neighbours and embeddings: the values of the commands' `--json`.

use pellucid_engine::{
    Attention, AttentionQuery, EmbeddingQuery, Embeddings, Engine, Error, Input, Lens, LensQuery,
    NeighborQuery, Neighbors, Request, Token,
};
use pellucid_problem::Problem;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::Route;
use super::inspect::{inspection, text_body};
use crate::error::ApiResult;
use crate::openapi::object;

pub(super) fn routes() -> Vec<Route> {
    let sum = object(json!({"prompt": {"type": "string", "description": "A word, or a sum of words."}}));
    vec![
        inspection("/v1/inspect/attention", "Gives one token's attention weights", text_body(), attention),
        inspection("/v1/inspect/lens", "Gives what each layer would predict", text_body(), lens),
        inspection("/v1/inspect/neighbors", "Gives the nearest tokens", sum, neighbors),
        inspection("/v1/inspect/embeddings", "Gives each token's vector", text_body(), embeddings),
    ]
}

fn attention(engine: &Engine, query: AttentionQuery, request: Request) -> ApiResult<Attention> {
    Ok(engine.attention(&engine.prompt(&request)?.token_ids, &query)?)
}

fn lens(engine: &Engine, query: LensQuery, request: Request) -> ApiResult<Lens> {
    Ok(engine.lens(&engine.prompt(&request)?.token_ids, query.top)?)
}

fn neighbors(engine: &Engine, query: NeighborQuery, request: Request) -> ApiResult<Neighbors> {
    let expression = match request.input() {
        Some(Input::Text(text)) => text.clone(),
        Some(Input::Tokens(ids)) => ids.iter().map(|id| format!("+#{id}")).collect(),
        _ => {
            let problem = Problem::new("`prompt` is required").remedy("give a word, or a sum of words");
            return Err(Error::invalid("prompt", problem).into());
        }
    };
    Ok(engine.neighbors(&expression, query.top)?)
}

#[derive(Deserialize, ToSchema)]
struct TextOrWords {
    /// Separate words, in place of a text.
    words: Option<Vec<String>>,
    #[serde(flatten)]
    #[schema(inline)]
    query: EmbeddingQuery,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Vectors {
    OfText {
        tokens: Vec<Token>,
        #[serde(serialize_with = "as_doubles")]
        vectors: Vec<Vec<f32>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        explained_variance: Option<Vec<f64>>,
    },
    OfWords(Value),
}

/// With all the digits of each number's exact value, as this route has always had them.
fn as_doubles<S: Serializer>(vectors: &[Vec<f32>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(vectors.iter().map(|vector| Vec::from_iter(vector.iter().copied().map(f64::from))))
}

fn embeddings(engine: &Engine, asked: TextOrWords, request: Request) -> ApiResult<Vectors> {
    let TextOrWords { words, query } = asked;
    let Some(words) = words else {
        let Embeddings { tokens, vectors, explained_variance, .. } =
            engine.embeddings(&engine.prompt(&request)?.token_ids, &query)?;
        return Ok(Vectors::OfText { tokens, vectors, explained_variance });
    };
    Ok(Vectors::OfWords(pellucid_engine::word_vectors(engine, &words, request.input(), &query)?))
}
