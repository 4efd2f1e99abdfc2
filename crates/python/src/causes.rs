//! `why`, patching, activations and control vectors.

use pellucid_engine::{ActivationQuery, PatchQuery, WhyQuery};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::convert::{exception, query, request, to_buffer, to_json};
use crate::engine::Engine;

#[pyfunction]
pub fn edited(engine: &Engine, fields: &str) -> PyResult<Engine> {
    request(fields).and_then(|fields| engine.0.edited(&fields)).map(Engine).map_err(exception)
}

#[pyfunction]
pub fn why(py: Python<'_>, engine: &Engine, json: String, asked: &str) -> PyResult<String> {
    let query: WhyQuery = query(asked)?;
    engine.ask(py, move |engine| to_json(&engine.why(request(&json)?, &query)?))
}

#[pyfunction]
pub fn patch(py: Python<'_>, engine: &Engine, json: &str) -> PyResult<String> {
    let query: PatchQuery = query(json)?;
    engine.ask(py, move |engine| to_json(&engine.patch(&query)?))
}

/// The tokens and layers as JSON, and each layer's numbers.
#[pyfunction]
pub fn activations<'py>(
    py: Python<'py>,
    engine: &Engine,
    tokens: Vec<u32>,
    json: &str,
) -> PyResult<(String, Vec<Bound<'py, PyByteArray>>)> {
    let query: ActivationQuery = query(json)?;
    let mut read = engine.ask(py, move |engine| engine.activations(&tokens, &query))?;
    let layers = std::mem::take(&mut read.values).iter().map(|rows| to_buffer(py, &rows.concat())).collect();
    Ok((to_json(&read).map_err(exception)?, layers))
}

/// The directions as JSON, and the bytes of their file.
#[pyfunction]
pub fn control_vector(
    py: Python<'_>,
    engine: &Engine,
    positive: Vec<String>,
    negative: Vec<String>,
    layers: Vec<usize>,
) -> PyResult<(String, Vec<u8>)> {
    engine.ask(py, move |engine| {
        let vector = engine.control_vector(&positive, &negative, &layers)?;
        Ok((to_json(&vector.directions)?, vector.to_gguf()))
    })
}
