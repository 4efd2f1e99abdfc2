//! The loop in the caller's own hands.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::convert::{exception, to_buffer, to_floats, to_json};
use crate::wait::finish;

/// It is shared with the thread that computes its logits, which keeps them in it.
#[pyclass]
pub struct Session(pub Arc<pellucid_engine::Session>);

#[pymethods]
impl Session {
    fn tokens(&self) -> Vec<u32> {
        self.0.tokens().to_vec()
    }

    fn logits<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyByteArray>> {
        let session = Arc::clone(&self.0);
        Ok(to_buffer(py, &finish(py, move || Ok(session.logits()?.to_vec()))?))
    }

    fn push(&mut self, token: u32) -> PyResult<()> {
        Arc::make_mut(&mut self.0).push(token).map_err(exception)
    }

    fn rewind(&mut self, count: usize) -> PyResult<()> {
        Arc::make_mut(&mut self.0).rewind(count).map_err(exception)
    }

    fn fork(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

#[pyclass(frozen)]
pub struct Sampler(pub Arc<pellucid_engine::Sampler>);

#[pymethods]
impl Sampler {
    fn seed(&self) -> u64 {
        self.0.seed()
    }

    fn sample(&self, py: Python<'_>, logits: &[u8], tokens: Vec<u32>) -> PyResult<String> {
        let (sampler, logits) = (Arc::clone(&self.0), to_floats(logits));
        finish(py, move || to_json(&sampler.sample(&logits, &tokens)?))
    }
}
