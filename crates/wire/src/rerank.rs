//! Reranking, in the shape that Jina's and Cohere's APIs share.

use pellucid_engine::{Error, Reranker, Result, Warning};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::embeddings::{Footer, check_count};
use crate::id::new_id;
use crate::object::{Object, refusal, unknown_fields};

/// Cohere's limit.
const MAX_DOCUMENTS: usize = 10_000;

/// The body of a request to rerank.
#[derive(Clone, Debug)]
pub struct RerankCall {
    /// Whether each result has its document's text.
    pub returns_documents: bool,
    query: String,
    documents: Vec<String>,
    top: usize,
    warnings: Vec<Warning>,
}

/// The answer to a [`RerankCall`].
#[derive(Clone, Debug, Serialize)]
pub struct Reranked {
    id: String,
    /// Best first.
    results: Vec<Ranked>,
    #[serde(flatten)]
    footer: Footer,
}

#[derive(Clone, Debug, Serialize)]
struct Ranked {
    index: usize,
    relevance_score: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    document: Option<Document>,
}

#[derive(Clone, Debug, Serialize)]
struct Document {
    text: String,
}

impl RerankCall {
    /// Reads a body. `returns_documents` holds unless the body says.
    ///
    /// # Errors
    /// If it has no query or too many documents, or a field has the wrong type.
    pub fn parse(body: Map<String, Value>, returns_documents: bool) -> Result<Self> {
        let mut body = Object::body(body);
        let (query, items): (String, Vec<Value>) = (body.require("query")?, body.require("documents")?);
        // A retriever that found nothing still calls its reranker.
        check_count("documents", items.len().max(1), MAX_DOCUMENTS)?;
        let top = body.take("top_n")?.unwrap_or(usize::MAX);
        if top == 0 {
            return Err(refusal("top_n", "is 0, but must be at least 1"));
        }
        Ok(Self {
            returns_documents: body.take("return_documents")?.unwrap_or(returns_documents),
            query,
            documents: items
                .into_iter()
                .enumerate()
                .map(|(index, item)| text_of(index, item))
                .collect::<Result<_>>()?,
            top,
            warnings: unknown_fields(&body.members),
        })
    }

    /// Scores the documents, with a model that the response calls `name`. Equal ones keep their order.
    ///
    /// # Errors
    /// If the reranker fails.
    pub fn run(self, reranker: &Reranker, name: &str) -> Result<Reranked> {
        let scored = reranker.score(&self.query, &self.documents)?;
        let result = |(index, text)| Ranked {
            index,
            relevance_score: scored.scores[index],
            document: self.returns_documents.then_some(Document { text }),
        };
        let mut results = Vec::from_iter(self.documents.into_iter().enumerate().map(result));
        results.sort_by(|a, b| b.relevance_score.total_cmp(&a.relevance_score));
        results.truncate(self.top);
        let footer = Footer::new(
            name,
            reranker.fingerprint(),
            scored.tokens,
            [self.warnings, scored.warnings].concat(),
        );
        Ok(Reranked { id: format!("rerank-{}", new_id()), results, footer })
    }
}

fn text_of(index: usize, item: Value) -> Result<String> {
    let text = match item {
        Value::Object(mut members) => members.shift_remove("text").unwrap_or_default(),
        other => other,
    };
    match text {
        Value::String(text) => Ok(text),
        _ => Err(Error::invalid(
            "documents",
            format!("item {index} of `documents` is neither a text nor has a \"text\""),
        )),
    }
}
