//! An index, and a question with its sources.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pellucid_engine::Sharing;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::{exception, query, request, to_json};
use crate::encoders::{Embedder, Reranker};
use crate::engine::{Engine, load_options};
use crate::wait::{finish, finish_while, lock};

#[pyclass(frozen)]
pub struct Index(pellucid_retrieval::Index);

#[pymethods]
impl Index {
    #[new]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        embedder: Option<&Embedder>,
        reranker: Option<&Reranker>,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        let (embedder, reranker) = (embedder.map(|it| it.0.clone()), reranker.map(|it| it.0.clone()));
        let (options, sharing) = (load_options(options)?, Sharing::default());
        finish(py, move || {
            let mut index = pellucid_retrieval::Index::open_or_create(path)?;
            if let Some(embedder) = embedder {
                index = index.with_embedder(embedder)?;
            }
            if let Some(reranker) = reranker {
                index = index.with_reranker(reranker);
            }
            Ok(Self(index.with_loader(move |name| sharing.apply(options.clone().builder(name)))))
        })
    }

    /// After Ctrl-C, or an exception in `progress`, the update stops at its next report.
    fn update(
        &self,
        py: Python<'_>,
        paths: Vec<PathBuf>,
        progress: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<String> {
        let latest = Arc::new(Mutex::new(None::<(String, u64, u64)>));
        let (index, caller) = (self.0.clone(), Arc::downgrade(&latest));
        let update = move || {
            to_json(&index.update_with(&paths, |at| {
                let Some(latest) = caller.upgrade() else { return ControlFlow::Break(()) };
                *lock(&latest) = Some((at.file.to_owned(), at.done, at.total));
                ControlFlow::Continue(())
            })?)
        };
        finish_while(py, update, || {
            let report = lock(&latest).take();
            progress.zip(report).map_or(Ok(()), |(progress, report)| progress.call1(report).map(drop))
        })
    }

    fn search(&self, py: Python<'_>, text: String, json: &str) -> PyResult<String> {
        let (index, options) = (self.0.clone(), query(json)?);
        finish(py, move || to_json(&index.search(&text, &options)?))
    }

    fn question(&self, py: Python<'_>, engine: &Engine, asked: String, json: &str) -> PyResult<Question> {
        let (index, engine, options) = (self.0.clone(), engine.0.clone(), query(json)?);
        finish(py, move || index.question(&engine, request(&asked)?, &options).map(Question))
    }
}

#[pyclass(frozen)]
pub struct Question(pellucid_retrieval::Question);

#[pymethods]
impl Question {
    fn request(&self) -> PyResult<Option<String>> {
        self.0.request().map(|request| to_json(&request.to_json())).transpose().map_err(exception)
    }

    fn answer(&self, text: Option<&str>) -> PyResult<String> {
        to_json(&self.0.answer(text)).map_err(exception)
    }
}
