//! Embedders and rerankers.

use pellucid_engine::{EngineBuilder, Warning};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict};
use serde_json::json;

use crate::convert::{query, to_buffer};
use crate::engine::load;
use crate::wait::finish;

#[pyclass(frozen)]
pub struct Embedder(pub pellucid_engine::Embedder);

#[pymethods]
impl Embedder {
    #[new]
    fn new(
        py: Python<'_>,
        name: String,
        options: &Bound<'_, PyDict>,
        progress: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        load(py, name, options, progress, EngineBuilder::load_embedder).map(Self)
    }

    fn describe(&self) -> String {
        let Self(model) = self;
        let (name, fingerprint, dimensions) = (model.name(), model.fingerprint(), model.dimensions());
        json!({"name": name, "fingerprint": fingerprint, "max_tokens": model.max_tokens(), "dimensions": dimensions}).to_string()
    }

    /// The warnings, and the vectors one after another.
    fn embed<'py>(
        &self,
        py: Python<'py>,
        texts: Vec<String>,
        json: &str,
    ) -> PyResult<(Vec<String>, Bound<'py, PyByteArray>)> {
        let (options, (model, _while_awaited)) = (query(json)?, self.0.cancellable());
        let made = finish(py, move || model.embed_with(&texts, &options))?;
        Ok((messages(&made.warnings), to_buffer(py, &made.vectors.concat())))
    }
}

#[pyclass(frozen)]
pub struct Reranker(pub pellucid_engine::Reranker);

#[pymethods]
impl Reranker {
    #[new]
    fn new(
        py: Python<'_>,
        name: String,
        options: &Bound<'_, PyDict>,
        progress: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        load(py, name, options, progress, EngineBuilder::load_reranker).map(Self)
    }

    fn describe(&self) -> String {
        let Self(model) = self;
        json!({"name": model.name(), "fingerprint": model.fingerprint(), "max_tokens": model.max_tokens()})
            .to_string()
    }

    /// The warnings, and the scores or the logits.
    fn score(
        &self,
        py: Python<'_>,
        query: String,
        documents: Vec<String>,
        logits: bool,
    ) -> PyResult<(Vec<String>, Vec<f64>)> {
        let (model, _while_awaited) = self.0.cancellable();
        let scored = finish(py, move || model.score(&query, &documents))?;
        let numbers = if logits { scored.logits.into_iter().map(f64::from).collect() } else { scored.scores };
        Ok((messages(&scored.warnings), numbers))
    }
}

fn messages(warnings: &[Warning]) -> Vec<String> {
    warnings.iter().map(Warning::to_string).collect()
}
