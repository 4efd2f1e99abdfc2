//! `pellucid._native`, the half of the Python package that is written in Rust. It is internal to pellucid.
//!
//! It only carries values across: requests and results as JSON text, and arrays as bytes. So a new request
//! field needs no change here, and every name, type and docstring that users see is in `python/pellucid`.
//!
//! **No thread of the engine ever touches the interpreter.** That is why the engine can neither wait for the
//! GIL nor crash when Python exits. A Python stage is called by a Python thread, through `stages`, and a
//! Python thread that waits for the engine does so in `wait`, without the GIL and with an eye on Ctrl-C.

mod causes;
mod convert;
mod encoders;
mod engine;
mod index;
mod models;
mod rows;
mod session;
mod stages;
mod stream;
mod submitted;
mod wait;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pellucid_engine::Field;
    use pellucid_engine::Request;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        causes::{activations, control_vector, edited, patch, why},
        encoders::{Embedder, Reranker},
        engine::Engine,
        index::{Index, Question},
        models::{list_models, remove_model, show_model},
        rows::Rows,
        session::{Sampler, Session},
        stages::{StageCall, StageCalls, Stages, stage_channel},
        stream::Stream,
        submitted::{Prepared, Submitted, Wakeups},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const DEFAULT_EMBEDDER: &str = pellucid_engine::Embedder::DEFAULT;

    #[pymodule_export]
    const DEFAULT_RERANKER: &str = pellucid_engine::Reranker::DEFAULT;

    /// The name of every request field.
    #[pyfunction]
    fn field_names() -> Vec<&'static str> {
        Field::all().iter().map(|field| field.name).collect()
    }

    /// Whether a request would ignore all of these fields as unknown.
    #[pyfunction]
    fn is_unknown(fields: &str) -> bool {
        crate::convert::request(fields).as_ref().map(Request::to_json).is_ok_and(|known| known.is_empty())
    }

    /// Runs the `pellucid` command, and returns its exit status.
    #[pyfunction]
    fn run_command(py: Python<'_>, args: Vec<OsString>) -> u8 {
        py.detach(|| pellucid_cli::run(args))
    }
}
