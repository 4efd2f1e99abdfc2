//! What a model's files say of it, short of loading its weights.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pellucid_checkpoint::{Checkpoint, Want};
use pellucid_model::{EncoderOutline, ModelKind, Outline};
use serde::Serialize;
use serde_json::{Map, Value};

use super::fetch::{Fetcher, check_runs, on_disk, warnings};
use crate::{Error, Result, Tokenizer};

/// A model's family, sizes, types, template and defaults. Made by [`show`](crate::EngineBuilder::show).
///
/// What cannot be read of an unsupported model is `None`, and `problem` says why.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ModelInfo {
    /// The name that was asked for.
    pub name: String,
    /// Its folder or its GGUF file; `None` until its weights are downloaded.
    pub path: Option<PathBuf>,
    /// Why it cannot run, or `None` if it can.
    pub problem: Option<String>,
    /// The liberties that loading it would take.
    pub warnings: Vec<String>,
    /// The architecture, by its `model_type` in transformers.
    pub family: Option<String>,
    /// How many layers it has.
    pub layers: Option<usize>,
    /// The length of a token's vector.
    pub hidden: Option<usize>,
    /// How many tokens it has logits for.
    pub vocab: Option<usize>,
    /// The most tokens of prompt and reply together.
    pub context: Option<usize>,
    /// How many values its files store. Safetensors give this, `bytes` and `types` only once downloaded.
    pub parameters: Option<u64>,
    /// The stored size of those values; `None` if one of their types is unsupported.
    pub bytes: Option<u64>,
    /// How many values it stores in each type, such as `Q4_K`.
    pub types: BTreeMap<String, u64>,
    /// The source of its chat template.
    pub template: Option<String>,
    /// The format in which it writes tool calls.
    pub dialect: Option<String>,
    /// Whether its template knows of thinking.
    pub thinks: bool,
    /// The request fields that the model sets, where a request does not.
    pub defaults: Map<String, Value>,
}

impl Fetcher {
    pub fn show(&mut self, name: &str) -> Result<ModelInfo> {
        let path = on_disk(name)?;
        let headers = match &path {
            Some(path) => Checkpoint::open_headers(path)?,
            None => Checkpoint::open_headers(self.resolve(name, Want::Headers)?)?,
        };
        let whole = path.as_ref().map(|path| {
            let whole = Checkpoint::open(path)?;
            whole.require_weights().map(|()| whole).map_err(Error::from)
        });
        let outline = Outline::read(&headers).or_else(|_| EncoderOutline::read(&headers).map(|it| it.sizes));
        let (outline, tokenizer) = (outline.ok(), Tokenizer::load(name, &headers, None));
        let defaults = tokenizer.clone().and_then(|tokenizer| tokenizer.defaults().to_json());
        let whole = whole.transpose();
        let problem = match ModelKind::of(&headers) {
            Ok(ModelKind::Embedder | ModelKind::Reranker) => check_runs(name, &headers).err(),
            _ => pellucid_model::check_supported(&headers)
                .map_err(Error::from)
                .err()
                .or(defaults.clone().err()),
        };
        let problem = problem.or(whole.as_ref().err().cloned());

        let stored = whole.as_ref().ok().and_then(Option::as_ref).unwrap_or(&headers);
        let mut types = BTreeMap::new();
        for tensor in stored.tensors() {
            let (kind, values) = (tensor.dtype.to_string(), tensor.shape.iter().product::<usize>() as u64);
            // Safetensors hold MXFP4 as two weights to a byte, with the scales apart.
            let (kind, values) = match (kind.as_str(), tensor.name.rsplit('_').next()) {
                ("U8", Some("blocks")) => ("MXFP4".to_owned(), values.saturating_mul(2)),
                ("U8", Some("scales")) => continue,
                _ => (kind, values),
            };
            let count: &mut u64 = types.entry(kind).or_default();
            *count = count.saturating_add(values);
        }
        let is_sized = !types.is_empty() && stored.tensors().all(|tensor| tensor.byte_len > 0);
        let template = tokenizer.as_ref().ok().and_then(Tokenizer::template);
        Ok(ModelInfo {
            name: name.to_owned(),
            path,
            problem: problem.map(|problem| problem.to_string()),
            warnings: warnings(&headers, tokenizer.as_ref().ok()),
            family: outline.map(|it| it.family.to_owned()),
            layers: outline.map(|it| it.layers),
            hidden: outline.map(|it| it.hidden),
            vocab: outline.map(|it| it.vocab),
            context: outline.map(|it| it.context),
            parameters: types.values().copied().reduce(u64::saturating_add),
            bytes: is_sized
                .then(|| stored.tensors().map(|it| it.byte_len as u64).fold(0, u64::saturating_add)),
            types,
            template: template.map(|template| template.jinja.source().to_owned()),
            dialect: template.map(|template| template.own_dialect().name.to_owned()),
            thinks: template.is_some_and(|template| template.thinks()),
            defaults: defaults.unwrap_or_default(),
        })
    }
}
