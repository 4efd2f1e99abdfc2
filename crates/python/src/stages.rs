//! Python stages. To the engine each is a stage that posts its arguments and waits for the answer.

use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};

use pellucid_engine::{Candidates, History, Request, Result, StageError};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::convert::{request, to_buffer, to_floats};
use crate::wait::lock;

/// Stages with these names, and the calls to them. The calls end when the stages and their requests are gone.
#[pyfunction]
pub fn stage_channel(names: Vec<String>) -> (Stages, StageCalls) {
    let (calls, receiver) = mpsc::channel();
    (Stages { names, calls }, StageCalls(Mutex::new(receiver)))
}

#[pyclass(frozen)]
pub struct Stages {
    names: Vec<String>,
    calls: Sender<StageCall>,
}

/// Reads a request and gives it the stages, whose calls will carry `tag`.
pub fn staged_request(json: &str, stages: Option<&Stages>, tag: usize) -> Result<Request> {
    let request = request(json)?;
    let Some(Stages { names, calls }) = stages else { return Ok(request) };
    Ok(names.iter().enumerate().fold(request, |request, (stage, name)| {
        let calls = calls.clone();
        request.stage(name, move |candidates: &mut Candidates, history: &History| -> Result<(), StageError> {
            let (answer, answered) = mpsc::channel();
            let (logits, tokens) = (candidates.to_dense(), history.tokens().to_vec());
            // A call that nobody takes is dropped, and so gets no answer.
            drop(calls.send(StageCall { tag, stage, logits, tokens, answer }));
            let logits = answered.recv().map_err(|_| "the Python thread that runs it has ended")??;
            candidates.set_dense(&logits)
        })
    }))
}

#[pyclass(frozen)]
pub struct StageCalls(Mutex<Receiver<StageCall>>);

#[pymethods]
impl StageCalls {
    fn take(&self, py: Python<'_>) -> Option<StageCall> {
        py.detach(|| lock(&self.0).recv().ok())
    }
}

#[pyclass(frozen)]
pub struct StageCall {
    #[pyo3(get)]
    tag: usize,
    #[pyo3(get)]
    stage: usize,
    logits: Vec<f32>,
    #[pyo3(get)]
    tokens: Vec<u32>,
    answer: Sender<Result<Vec<f32>, String>>,
}

#[pymethods]
impl StageCall {
    fn logits<'py>(&self, py: Python<'py>) -> Bound<'py, PyByteArray> {
        to_buffer(py, &self.logits)
    }

    fn answer(&self, logits: &[u8]) {
        drop(self.answer.send(Ok(to_floats(logits))));
    }

    fn fail(&self, message: String) {
        drop(self.answer.send(Err(message)));
    }
}
