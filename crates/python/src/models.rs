//! Models that are not loaded.

use pellucid_engine::Engine;
use pyo3::prelude::*;

use crate::convert::to_json;
use crate::wait::finish;

/// The models in the cache, as JSON.
#[pyfunction]
pub fn list_models(py: Python<'_>) -> PyResult<String> {
    finish(py, || to_json(&pellucid_engine::models()?))
}

/// What a model's files say of it, as JSON.
#[pyfunction]
pub fn show_model(py: Python<'_>, name: String) -> PyResult<String> {
    finish(py, || to_json(&Engine::builder(name).show()?))
}

/// Deletes a model from the cache, and says what went, as JSON.
#[pyfunction]
pub fn remove_model(py: Python<'_>, name: String) -> PyResult<String> {
    finish(py, move || to_json(&pellucid_engine::remove_model(&name)?))
}
