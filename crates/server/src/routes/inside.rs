//! Attention, the lens, neighbours and embeddings: the values of the commands' `--json`.

use pellucid_engine::{
    Attention, AttentionQuery, EmbeddingQuery, Engine, Error, FieldGroup, Lens, Neighbors, Projection, Term,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Route;
use super::inspect::{inspection, prompt_ids, schema};
use crate::body::Fields;
use crate::error::ApiResult;
use crate::openapi::{list, object};

const MAX_WORDS: usize = 1000;

pub(super) fn routes() -> Vec<Route> {
    let text = |own| schema(|group| group == FieldGroup::Prompt, own);
    let token = described("integer", "A position from 0; a negative one counts from the end.");
    let indices =
        json!({"anyOf": [{"type": "integer"}, list("integer")], "description": "From 0; all if absent."});
    let top = described("integer", "How many tokens to list.");
    let attention_body = text(json!({
        "token": token,
        "layer": indices,
        "head": indices,
        "mean": described("boolean", "Gives each layer one row, the mean of its heads."),
        "skip_first": described("boolean", "Leaves out the first token, and scales the rest to sum to 1."),
    }));
    let embeddings_body = text(json!({
        "token": token,
        "layer": described("integer", "The vectors after this many layers; 0 is the embedding table."),
        "project": described("integer", "Gives this many principal components in place of the vectors."),
        "words": {"type": "array", "items": {"type": "string"}, "description": "Separate words, in place of a text."},
    }));
    let neighbors_body =
        object(json!({"prompt": described("string", "A word, or a sum of words."), "top": top}));
    vec![
        inspection("/v1/inspect/attention", "Gives one token's attention weights", attention_body, attention),
        inspection(
            "/v1/inspect/lens",
            "Gives what each layer would predict",
            text(json!({"top": top})),
            lens,
        ),
        inspection("/v1/inspect/neighbors", "Gives the nearest tokens", neighbors_body, neighbors),
        inspection("/v1/inspect/embeddings", "Gives each token's vector", embeddings_body, embeddings),
    ]
}

pub(super) fn described(kind: &str, description: &str) -> Value {
    json!({"type": kind, "description": description})
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "it must be an index from 0, or a list of them")]
enum Indices {
    One(usize),
    Many(Vec<usize>),
}

fn indices(fields: &mut Fields, name: &str) -> ApiResult<Vec<usize>> {
    Ok(match fields.take(name)? {
        Some(Indices::One(index)) => vec![index],
        Some(Indices::Many(indices)) => indices,
        None => Vec::new(),
    })
}

fn attention(engine: &Engine, mut fields: Fields) -> ApiResult<Attention> {
    let query = AttentionQuery::default()
        .token(fields.take("token")?.unwrap_or(-1))
        .layers(indices(&mut fields, "layer")?)
        .heads(indices(&mut fields, "head")?)
        .mean(fields.take("mean")?.unwrap_or(false))
        .skip_first(fields.take("skip_first")?.unwrap_or(false));
    Ok(engine.attention(&prompt_ids(engine, fields)?, &query)?)
}

fn lens(engine: &Engine, mut fields: Fields) -> ApiResult<Lens> {
    let top = fields.take("top")?.unwrap_or(5);
    Ok(engine.lens(&prompt_ids(engine, fields)?, top)?)
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "it must be a word, a sum of words, or a list of token ids to add up")]
enum Expression {
    Text(String),
    Ids(Vec<u32>),
}

fn neighbors(engine: &Engine, mut fields: Fields) -> ApiResult<Neighbors> {
    let expression = match fields.take("prompt")? {
        Some(Expression::Text(text)) => text,
        Some(Expression::Ids(ids)) => ids.iter().map(|id| format!("+#{id}")).collect(),
        None => {
            return Err(
                Error::invalid("prompt", "`prompt` is required\n  give a word, or a sum of words").into()
            );
        }
    };
    Ok(engine.neighbors(&expression, fields.take("top")?.unwrap_or(10))?)
}

fn embeddings(engine: &Engine, mut fields: Fields) -> ApiResult<Value> {
    let project = fields.take("project")?;
    let (mut answer, mut vectors) = match fields.take::<Vec<String>>("words")? {
        Some(words) => {
            let words = terms(engine, &words, &fields)?;
            (json!({"words": words}), engine.term_vectors(&words)?)
        }
        None => {
            let query = EmbeddingQuery::default().layer(fields.take("layer")?.unwrap_or(0));
            let query = fields.take("token")?.into_iter().fold(query, EmbeddingQuery::token);
            let embeddings = engine.embeddings(&prompt_ids(engine, fields)?, &query)?;
            (json!({"tokens": embeddings.tokens}), embeddings.vectors)
        }
    };
    if let Some(dimensions) = project {
        let projection = Projection::new(&vectors, dimensions)?;
        answer["explained_variance"] = projection.explained_variance.into();
        vectors = projection.vectors;
    }
    answer["vectors"] = vectors.into();
    Ok(answer)
}

fn terms(engine: &Engine, words: &[String], others: &Fields) -> ApiResult<Vec<Term>> {
    let given = |name: &&str| others.0.get(*name).is_some_and(|value| !value.is_null());
    if let Some(name) = ["prompt", "messages", "layer", "token"].into_iter().find(given) {
        let message =
            format!("`{name}` is about a text, but `words` are looked up alone\n  leave out one of the two");
        return Err(Error::invalid(name, message).into());
    }
    if words.len() > MAX_WORDS {
        let message = format!("there are {} words, but the limit is {MAX_WORDS}", words.len());
        return Err(Error::invalid("words", message).into());
    }
    let term =
        |word: &String| engine.tokenizer().term(word).map_err(|error| error.with_param("words").into());
    words.iter().map(term).collect()
}
