//! A loaded model.

use std::sync::{Arc, mpsc};

use pellucid_engine::{EngineBuilder, EngineOptions, LensQuery, NamedFile, NeighborQuery, Result};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict};
use serde_json::json;

use crate::convert::{exception, query, request, to_buffer, to_json};
use crate::session::{Sampler, Session};
use crate::stages::{Stages, staged_request};
use crate::stream::Stream;
use crate::submitted::Prepared;
use crate::wait::{finish, finish_while};

/// What describes an array, as JSON, and its numbers.
type Described<'py> = (String, Bound<'py, PyByteArray>);

/// Reads keyword arguments whose names the Python side has checked.
pub fn load_options(given: &Bound<'_, PyDict>) -> PyResult<EngineOptions> {
    let mut options = EngineOptions::default();
    for option in EngineOptions::ALL {
        let Some(value) = given.get_item(option.name)?.filter(|value| !value.is_none()) else { continue };
        let text = match option.words {
            [] if matches!(option.placeholder, "FILE" | "MODEL") => {
                value.extract::<std::path::PathBuf>()?.display().to_string()
            }
            [] => value.extract::<u64>()?.to_string(),
            _ => value.extract()?,
        };
        options.set(option.name, &text).map_err(exception)?;
    }
    for (option, files) in [("lora", &mut options.lora), ("vector", &mut options.vector)] {
        let Some(given) = given.get_item(option)?.filter(|value| !value.is_none()) else { continue };
        for (name, source) in given.extract::<Vec<(Option<String>, String)>>()? {
            files.push(name.map_or_else(
                || NamedFile::parse(&source),
                |name| NamedFile { name, source: source.clone() },
            ));
        }
    }
    Ok(options)
}

/// Loads a model in the way of `load`, and tells `progress` of its downloads.
pub fn load<T: Send + 'static>(
    py: Python<'_>,
    name: String,
    options: &Bound<'_, PyDict>,
    progress: &Bound<'_, PyAny>,
    load: fn(EngineBuilder) -> Result<T>,
) -> PyResult<T> {
    let (reporter, reports) = mpsc::channel::<(String, u64, u64)>();
    let builder = load_options(options)?.builder(name);
    let builder = builder.progress(move |at| drop(reporter.send((at.file.to_owned(), at.done, at.total))));
    let relay = || {
        // Of each file's reports only the latest is worth showing.
        let reports = Vec::from_iter(reports.try_iter());
        let mut latest = reports.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last);
        latest.try_for_each(|report| progress.call1(report.clone()).map(drop))
    };
    finish_while(py, move || load(builder), relay)
}

#[pyclass(frozen)]
pub struct Engine(pub pellucid_engine::Engine);

impl Engine {
    pub fn ask<T: Send + 'static>(
        &self,
        py: Python<'_>,
        question: impl FnOnce(&pellucid_engine::Engine) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let (engine, _while_awaited) = self.0.cancellable();
        finish(py, move || question(&engine))
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn load(
        py: Python<'_>,
        name: String,
        options: &Bound<'_, PyDict>,
        progress: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        load(py, name, options, progress, EngineBuilder::load).map(Self)
    }

    fn describe(&self) -> String {
        let engine = &self.0;
        let facts = json!({
            "name": engine.name(),
            "fingerprint": engine.fingerprint(),
            "context": engine.context(),
            "vocab_size": engine.vocab_size(),
            "layers": engine.layers(),
            "heads": engine.heads(),
            "adapters": engine.adapters(),
            "vectors": engine.vectors(),
            "end_ids": engine.tokenizer().end_ids(),
        });
        facts.to_string()
    }

    fn tokenize(&self, py: Python<'_>, text: String) -> PyResult<Vec<u32>> {
        self.ask(py, move |engine| engine.tokenize(&text))
    }

    fn detokenize(&self, py: Python<'_>, ids: Vec<u32>) -> PyResult<String> {
        py.detach(|| self.0.detokenize(&ids)).map_err(exception)
    }

    fn tokens(&self, ids: Vec<u32>) -> PyResult<String> {
        let tokens = Vec::from_iter(ids.into_iter().map(|id| self.0.tokenizer().token(id)));
        to_json(&tokens).map_err(exception)
    }

    fn prompt_ids(&self, py: Python<'_>, json: String) -> PyResult<Vec<u32>> {
        self.ask(py, move |engine| Ok(engine.prepare(request(&json)?)?.prompt().token_ids.clone()))
    }

    fn start(&self, py: Python<'_>, json: &str, stages: Option<&Stages>, tag: usize) -> PyResult<Stream> {
        let request = staged_request(json, stages, tag).map_err(exception)?;
        self.ask(py, |engine| engine.stream(request)).map(Stream::new)
    }

    fn prepare(&self, py: Python<'_>, json: &str, stages: Option<&Stages>) -> PyResult<Prepared> {
        let request = staged_request(json, stages, 0).map_err(exception)?;
        self.ask(py, |engine| engine.prepare(request)).map(Prepared)
    }

    fn next(&self, py: Python<'_>, json: &str, stages: Option<&Stages>) -> PyResult<String> {
        let request = staged_request(json, stages, 0).map_err(exception)?;
        self.ask(py, |engine| to_json(&engine.next(request)?))
    }

    fn sampler(&self, py: Python<'_>, json: &str, stages: Option<&Stages>) -> PyResult<Sampler> {
        let request = staged_request(json, stages, 0).map_err(exception)?;
        self.ask(py, |engine| Ok(Sampler(Arc::new(engine.sampler(request)?))))
    }

    fn session(&self, tokens: Vec<u32>) -> PyResult<Session> {
        Ok(Session(Arc::new(self.0.session(&tokens).map_err(exception)?)))
    }

    fn score(&self, py: Python<'_>, tokens: Vec<u32>) -> PyResult<String> {
        self.ask(py, move |engine| to_json(&engine.score(&tokens)?))
    }

    fn neighbors(&self, py: Python<'_>, expression: String, json: &str) -> PyResult<String> {
        let query: NeighborQuery = query(json)?;
        self.ask(py, move |engine| to_json(&engine.neighbors(&expression, query.top)?.neighbors))
    }

    fn lens(&self, py: Python<'_>, tokens: Vec<u32>, json: &str) -> PyResult<String> {
        let query: LensQuery = query(json)?;
        self.ask(py, move |engine| to_json(&engine.lens(&tokens, query.top)?.layers))
    }

    fn attention<'py>(&self, py: Python<'py>, tokens: Vec<u32>, json: &str) -> PyResult<Described<'py>> {
        let query = query(json)?;
        let mut attention = self.ask(py, move |engine| engine.attention(&tokens, &query))?;
        let weights = std::mem::take(&mut attention.weights).concat().concat();
        Ok((to_json(&attention).map_err(exception)?, to_buffer(py, &weights)))
    }

    fn embeddings<'py>(&self, py: Python<'py>, tokens: Vec<u32>, json: &str) -> PyResult<Described<'py>> {
        let query = query(json)?;
        let embeddings = self.ask(py, move |engine| engine.embeddings(&tokens, &query))?;
        Ok((to_json(&embeddings.tokens).map_err(exception)?, to_buffer(py, &embeddings.vectors.concat())))
    }
}
