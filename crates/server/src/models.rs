//! What a server has loaded, and which of it a request means.

use std::sync::Arc;

use axum::http::StatusCode;
use pellucid_engine::{Embedder, Engine, RequestMemory, Reranker, Stats, TextBans, total_stats};
use pellucid_retrieval::Index;
use pellucid_store::Recorder;
use serde_json::{Map, Value};

use crate::body::Fields;
use crate::error::{ApiError, ApiResult};

const GENERATOR: &str = "generator";
const EMBEDDER: &str = "embedder";
const RERANKER: &str = "reranker";

/// The models to serve, each under its name in responses, and perhaps an index.
pub struct Models {
    pub(crate) generators: Vec<Arc<Generator>>,
    embedders: Vec<(String, Embedder)>,
    rerankers: Vec<(String, Reranker)>,
    pub(crate) index: Option<Index>,
    pub(crate) memory: RequestMemory,
    pub(crate) bans: TextBans,
}

/// A model that writes text.
pub(crate) struct Generator {
    pub name: String,
    pub engine: Engine,
    pub recorder: Option<Arc<Recorder>>,
}

/// A line of `/v1/models`.
pub(crate) struct Listed<'a> {
    pub name: &'a str,
    pub kind: &'static str,
    pub fingerprint: &'a str,
    pub max_tokens: usize,
    /// The model that an adapter belongs to.
    pub parent: Option<&'a str>,
}

impl Models {
    /// None yet. The generators must share `memory`, and have been loaded with the operator's `bans`.
    pub fn new(memory: RequestMemory, bans: TextBans) -> Self {
        Self {
            generators: Vec::new(),
            embedders: Vec::new(),
            rerankers: Vec::new(),
            index: None,
            memory,
            bans,
        }
    }

    /// Adds a generator, with the store that records its replies.
    pub fn add_generator(&mut self, name: String, engine: Engine, recorder: Option<Recorder>) {
        self.generators.push(Arc::new(Generator { name, engine, recorder: recorder.map(Arc::new) }));
    }

    /// Adds an embedder.
    pub fn add_embedder(&mut self, name: String, embedder: Embedder) {
        self.embedders.push((name, embedder));
    }

    /// Adds a reranker.
    pub fn add_reranker(&mut self, name: String, reranker: Reranker) {
        self.rerankers.push((name, reranker));
    }

    /// Serves an index, after the models have been added. It uses those that suit it: its own embedder and, unless
    /// it `has_reranker`, the first reranker. A model that it has to load is served too, if no other of its kind is.
    ///
    /// # Errors
    /// If one of those cannot be loaded.
    pub fn set_index(&mut self, mut index: Index, has_reranker: bool) -> pellucid_engine::Result<()> {
        if let Some(suited) =
            self.embedders.iter().find_map(|(_, it)| index.clone().with_embedder(it.clone()).ok())
        {
            index = suited;
        }
        if let Some((_, reranker)) = self.rerankers.first().filter(|_| !has_reranker) {
            index = index.with_reranker(reranker.clone());
        }
        let (embedder, reranker) = (index.embedder()?, index.reranker()?);
        if self.embedders.is_empty() {
            self.add_embedder(embedder.name().to_owned(), embedder);
        }
        if self.rerankers.is_empty() {
            self.add_reranker(reranker.name().to_owned(), reranker);
        }
        self.index = Some(index);
        Ok(())
    }

    /// The generator that a body's `model` means. If that names a LoRA, the body is made to ask for it.
    pub(crate) fn generator(&self, fields: &mut Fields) -> ApiResult<Arc<Generator>> {
        let expected: Option<String> = fields.take("expect_fingerprint")?;
        let found = self.generator_named(name_in(fields));
        // Token ids mean something else to another model, and a caller may outlive a server.
        if expected
            .is_some_and(|expected| !found.as_ref().is_ok_and(|it| it.engine.fingerprint() == expected))
        {
            let message =
                "`expect_fingerprint` is not this model's fingerprint\n  /v1/models lists what is served";
            return Err(ApiError::new(StatusCode::PRECONDITION_FAILED, "other_fingerprint", message));
        }
        let model = found?;
        pellucid_wire::read_model_as_adapter(&mut fields.0, &model.engine);
        Ok(Arc::clone(model))
    }

    pub(crate) fn generator_named(&self, name: Option<&str>) -> ApiResult<&Arc<Generator>> {
        self.pick(GENERATOR, &self.generators, name, |model, name| {
            model.name == name || model.engine.name() == name || model.engine.adapters().contains(&name)
        })
    }

    pub(crate) fn embedder(&self, fields: &Fields) -> ApiResult<&(String, Embedder)> {
        self.pick(EMBEDDER, &self.embedders, name_in(fields), |(own, model), name| {
            own == name || model.name() == name
        })
    }

    pub(crate) fn reranker(&self, fields: &Fields) -> ApiResult<&(String, Reranker)> {
        self.pick(RERANKER, &self.rerankers, name_in(fields), |(own, model), name| {
            own == name || model.name() == name
        })
    }

    /// No name means the first of a kind, and an unknown one the only one.
    fn pick<'a, T>(
        &self,
        kind: &str,
        models: &'a [T],
        name: Option<&str>,
        is_named: impl Fn(&T, &str) -> bool,
    ) -> ApiResult<&'a T> {
        let found = match name {
            Some(name) if models.len() > 1 => models.iter().find(|model| is_named(model, name)),
            _ => models.first(),
        };
        found.ok_or_else(|| match models {
            [] => self.not_found(&format!("this server has no {kind}"), None),
            _ => self.not_found(&format!("`model` is none of this server's {kind}s"), Some(kind)),
        })
    }

    fn not_found(&self, problem: &str, kind: Option<&str>) -> ApiError {
        let shown = self.list().into_iter().filter(|model| kind.is_none_or(|kind| model.kind == kind));
        let names = Vec::from_iter(shown.map(|model| format!("{:?}", model.name))).join(", ");
        ApiError::new(StatusCode::NOT_FOUND, "model_not_found", format!("{problem}\n  it has {names}"))
    }

    /// The generators, each with its adapters, then the embedders and the rerankers.
    pub(crate) fn list(&self) -> Vec<Listed<'_>> {
        let mut all = Vec::new();
        for model in &self.generators {
            let (name, fingerprint, max_tokens) =
                (&*model.name, model.engine.fingerprint(), model.engine.context());
            let line = |name, parent| Listed { name, kind: GENERATOR, fingerprint, max_tokens, parent };
            all.push(line(name, None));
            all.extend(
                model.engine.adapters().into_iter().filter(|&it| it != name).map(|it| line(it, Some(name))),
            );
        }
        let line = |name, kind, fingerprint, max_tokens| Listed {
            name,
            kind,
            fingerprint,
            max_tokens,
            parent: None,
        };
        all.extend(
            self.embedders
                .iter()
                .map(|(name, it)| line(&**name, EMBEDDER, it.fingerprint(), it.max_tokens())),
        );
        all.extend(
            self.rerankers
                .iter()
                .map(|(name, it)| line(&**name, RERANKER, it.fingerprint(), it.max_tokens())),
        );
        all
    }

    /// The line of this name, or else of the only generator.
    pub(crate) fn listed(&self, name: &str) -> ApiResult<Listed<'_>> {
        let mut all = self.list();
        let found =
            all.iter().position(|model| model.name == name).or((self.generators.len() == 1).then_some(0));
        found
            .map(|at| all.swap_remove(at))
            .ok_or_else(|| self.not_found("this server has no such model", None))
    }

    pub(crate) fn stats(&self) -> Stats {
        total_stats(self.generators.iter().map(|model| model.engine.stats()), &self.memory)
    }
}

fn name_in(fields: &Fields) -> Option<&str> {
    fields.0.get("model").and_then(Value::as_str).filter(|name| !name.is_empty())
}

impl Generator {
    /// Its name in the response to a request with these fields: its adapter's, if that chose one.
    pub fn name_for(&self, fields: &Map<String, Value>) -> &str {
        let chosen = fields
            .get("adapter")
            .and_then(Value::as_str)
            .filter(|&name| Some(name) != self.engine.default_adapter());
        self.engine.adapters().into_iter().find(|&name| Some(name) == chosen).unwrap_or(&self.name)
    }
}
