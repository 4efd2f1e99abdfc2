//! A loaded model.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::{Arc, mpsc};

use pellucid_engine::{AttentionQuery, EmbeddingQuery, EngineBuilder, Error, Projection, Result};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use serde_json::json;

use crate::convert::{exception, request, to_buffer, to_json};
use crate::session::{Sampler, Session};
use crate::stages::{Stages, staged_request};
use crate::stream::Stream;
use crate::wait::{finish, finish_while};

/// What describes an array, as JSON, and its numbers.
type Described<'py> = (String, Bound<'py, PyByteArray>);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    threads: Option<usize>,
    quantize: Option<String>,
    kv: Option<String>,
    context: Option<usize>,
    kv_memory: Option<u64>,
    prefill_chunk: Option<usize>,
    isa: Option<String>,
    speculate: Option<String>,
}

impl Options {
    fn builder(self, name: String) -> Result<EngineBuilder> {
        let mut builder = pellucid_engine::Engine::builder(name);
        builder = parsed("quantize", self.quantize)?.into_iter().fold(builder, EngineBuilder::quantize);
        builder = parsed("kv", self.kv)?.into_iter().fold(builder, EngineBuilder::kv);
        builder = parsed("isa", self.isa)?.into_iter().fold(builder, EngineBuilder::isa);
        builder = parsed("speculate", self.speculate)?.into_iter().fold(builder, EngineBuilder::speculate);
        builder = self.threads.into_iter().fold(builder, EngineBuilder::threads);
        builder = self.context.into_iter().fold(builder, EngineBuilder::context);
        builder = self.kv_memory.into_iter().fold(builder, EngineBuilder::kv_memory);
        Ok(self.prefill_chunk.into_iter().fold(builder, EngineBuilder::prefill_chunk))
    }
}

fn parsed<T: FromStr<Err: Display>>(param: &str, text: Option<String>) -> Result<Option<T>> {
    text.map(|text| text.parse::<T>()).transpose().map_err(|error| Error::invalid(param, error.to_string()))
}

#[pyclass(frozen)]
pub struct Engine(pub pellucid_engine::Engine);

impl Engine {
    fn ask<T: Send + 'static>(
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
    fn load(py: Python<'_>, name: String, options: Options, progress: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (reporter, reports) = mpsc::channel::<(String, u64, u64)>();
        let builder = options.builder(name).map_err(exception)?;
        let builder =
            builder.progress(move |at| drop(reporter.send((at.file.to_owned(), at.done, at.total))));
        let relay = || {
            // Of each file's reports only the latest is worth showing.
            let reports = Vec::from_iter(reports.try_iter());
            let mut latest = reports.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last);
            latest.try_for_each(|report| progress.call1(report.clone()).map(drop))
        };
        finish_while(py, || builder.load(), relay).map(Self)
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

    fn neighbors(&self, py: Python<'_>, expression: String, top: usize) -> PyResult<String> {
        self.ask(py, move |engine| to_json(&engine.neighbors(&expression, top)?.neighbors))
    }

    fn lens(&self, py: Python<'_>, tokens: Vec<u32>, top: usize) -> PyResult<String> {
        self.ask(py, move |engine| to_json(&engine.lens(&tokens, top)?.layers))
    }

    fn attention<'py>(
        &self,
        py: Python<'py>,
        tokens: Vec<u32>,
        chosen: (isize, Vec<usize>, Vec<usize>),
        mean: bool,
        skip_first: bool,
    ) -> PyResult<Described<'py>> {
        let (token, layers, heads) = chosen;
        let query = AttentionQuery::default().token(token).layers(layers).heads(heads);
        let query = query.mean(mean).skip_first(skip_first);
        let mut attention = self.ask(py, move |engine| engine.attention(&tokens, &query))?;
        let weights = std::mem::take(&mut attention.weights).concat().concat();
        Ok((to_json(&attention).map_err(exception)?, to_buffer(py, &weights)))
    }

    fn embeddings<'py>(
        &self,
        py: Python<'py>,
        tokens: Vec<u32>,
        layer: usize,
        project: Option<usize>,
    ) -> PyResult<Bound<'py, PyByteArray>> {
        let vectors = self.ask(py, move |engine| {
            let vectors = engine.embeddings(&tokens, &EmbeddingQuery::default().layer(layer))?.vectors;
            match project {
                Some(dimensions) => Ok(Projection::new(&vectors, dimensions)?.vectors),
                None => Ok(vectors),
            }
        })?;
        Ok(to_buffer(py, &vectors.concat()))
    }
}
