//! Values and errors on their way across.

use pellucid_engine::{Error, ErrorKind, Query, Request, Result};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use serde::Serialize;

/// The package's exception for an engine's error.
pub fn exception(error: Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Invalid => "InvalidRequestError",
        ErrorKind::ContextLength => "ContextLengthError",
        ErrorKind::Model => "ModelError",
        ErrorKind::Download => "DownloadError",
        _ => "GenerationError",
    };
    let arguments = (error.to_string(), error.param());
    Python::attach(|py| {
        let made = py.import("pellucid._errors").and_then(|errors| errors.call_method1(class, arguments));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

pub fn request(json: &str) -> Result<Request> {
    let unreadable = |error| Error::new(ErrorKind::Invalid, format!("the request is not JSON: {error}"));
    Request::from_json(serde_json::from_str(json).map_err(unreadable)?)
}

/// Reads an inspection's keyword arguments, and refuses an unknown one as any function would.
pub fn query<Q: Query>(json: &str) -> PyResult<Q> {
    let mut members = serde_json::from_str(json).map_err(|error| PyTypeError::new_err(error.to_string()))?;
    let query = Q::take(&mut members).map_err(exception)?;
    match members.keys().next() {
        Some(name) => Err(PyTypeError::new_err(format!("unexpected keyword argument '{name}'"))),
        None => Ok(query),
    }
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| Error::new(ErrorKind::Failed, error.to_string()))
}

/// Memory that a NumPy array can own and write to.
pub fn to_buffer<'py>(py: Python<'py>, numbers: &[impl bytemuck::NoUninit]) -> Bound<'py, PyByteArray> {
    PyByteArray::new(py, bytemuck::cast_slice(numbers))
}

pub fn to_floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect()
}
