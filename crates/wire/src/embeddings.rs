//! OpenAI's embeddings.

use base64::Engine as _;
use pellucid_engine::{EmbedOptions, Embedder, Error, Query, Result, Warning, WarningCode};
use pellucid_problem::{Problem, grouped};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::object::{Object, refusal, unknown_fields};

/// OpenAI's limit.
const MAX_TEXTS: usize = 2048;

/// The body of a request for vectors.
#[derive(Clone, Debug)]
pub struct EmbeddingCall {
    texts: Vec<String>,
    options: EmbedOptions,
    format: Format,
    warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    Float,
    Base64,
}

/// The answer to an [`EmbeddingCall`].
#[derive(Clone, Debug, Serialize)]
pub struct EmbeddingList {
    object: &'static str,
    data: Vec<Embedding>,
    #[serde(flatten)]
    footer: Footer,
}

#[derive(Clone, Debug, Serialize)]
struct Embedding {
    object: &'static str,
    index: usize,
    embedding: Vector,
}

/// It is spelt only as it is written out.
#[derive(Clone, Debug)]
struct Vector(Vec<f32>, Format);

/// What an embedder's and a reranker's responses end with.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Footer {
    model: String,
    usage: Usage,
    pellucid: Extras,
}

#[derive(Clone, Debug, Serialize)]
struct Usage {
    prompt_tokens: usize,
    total_tokens: usize,
}

#[derive(Clone, Debug, Serialize)]
struct Extras {
    fingerprint: String,
    warnings: Vec<Warning>,
}

impl EmbeddingCall {
    /// Reads a body.
    ///
    /// # Errors
    /// If it has no text or too many, or a field has the wrong type.
    pub fn parse(body: Map<String, Value>) -> Result<Self> {
        let mut body = Object::body(body);
        let items = match body.require("input")? {
            Value::Array(items) if items.first().is_none_or(|first| !first.is_number()) => items,
            one => vec![one],
        };
        check_count("input", items.len(), MAX_TEXTS)?;
        let format = body.take("encoding_format")?.unwrap_or(Format::Float);
        let options = EmbedOptions::take(&mut body.members)?;
        let mut warnings = unknown_fields(&body.members);
        if items.iter().any(Value::is_array) {
            let message =
                "`input` has token ids, which were read as OpenAI's cl100k_base and turned back into text";
            warnings.push(Warning::new(WarningCode::InputDecoded, message));
        }
        let texts =
            items.into_iter().enumerate().map(|(index, item)| text_of(index, item)).collect::<Result<_>>()?;
        Ok(Self { texts, options, format, warnings })
    }

    /// Embeds the texts, with a model that the response calls `name`.
    ///
    /// # Errors
    /// If the embedder refuses them.
    pub fn run(self, embedder: &Embedder, name: &str) -> Result<EmbeddingList> {
        let made = embedder.embed_with(&self.texts, &self.options)?;
        let item = |(index, vector)| Embedding {
            object: "embedding",
            index,
            embedding: Vector(vector, self.format),
        };
        let data = made.vectors.into_iter().enumerate().map(item).collect();
        let footer =
            Footer::new(name, embedder.fingerprint(), made.tokens, [self.warnings, made.warnings].concat());
        Ok(EmbeddingList { object: "list", data, footer })
    }
}

/// LangChain sends OpenAI's ids in place of text, whichever model it names.
fn text_of(index: usize, item: Value) -> Result<String> {
    let refuse = |fault| Error::invalid("input", format!("item {index} of `input` {fault}"));
    if let Value::String(text) = item {
        return Ok(text);
    }
    let ids: Vec<u32> =
        serde_json::from_value(item).map_err(|_| refuse("is neither a text nor a list of token ids"))?;
    let bytes = tiktoken_rs::cl100k_base_singleton().decode_bytes(&ids);
    Ok(String::from_utf8_lossy(&bytes.map_err(|_| refuse("has an id that is not in OpenAI's cl100k_base"))?)
        .into_owned())
}

pub(crate) fn check_count(field: &str, count: usize, most: usize) -> Result<()> {
    if count == 0 {
        return Err(refusal(field, "is an empty list"));
    }
    if count > most {
        let problem = Problem::new(format!(
            "`{field}` has {} items, but the limit is {}",
            grouped(count),
            grouped(most)
        ));
        return Err(Error::invalid(field, problem.remedy("send it in parts")));
    }
    Ok(())
}

impl Footer {
    pub fn new(model: &str, fingerprint: &str, tokens: usize, warnings: Vec<Warning>) -> Self {
        Self {
            model: model.to_owned(),
            usage: Usage { prompt_tokens: tokens, total_tokens: tokens },
            pellucid: Extras { fingerprint: fingerprint.to_owned(), warnings },
        }
    }
}

impl Serialize for Vector {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.1 {
            Format::Float => self.0.serialize(serializer),
            Format::Base64 => {
                let bytes = Vec::from_iter(self.0.iter().flat_map(|value| value.to_le_bytes()));
                serializer.serialize_str(&base64::engine::general_purpose::STANDARD.encode(bytes))
            }
        }
    }
}
