//! A request while it runs.

use std::sync::Mutex;
use std::task::Poll;

use pellucid_engine::{Event, Result};
use pyo3::prelude::*;

use crate::convert::{exception, to_json};
use crate::wait::{PATIENCE, lock};

/// The lock is only ever taken without the GIL, so neither is waited for while the other is held.
#[pyclass(frozen)]
pub struct Stream(Mutex<Option<pellucid_engine::Stream>>);

impl Stream {
    pub fn new(stream: pellucid_engine::Stream) -> Self {
        Self(Mutex::new(Some(stream)))
    }

    fn poll(&self) -> Poll<Option<Result<Event>>> {
        let mut open = lock(&self.0);
        let Some(stream) = open.as_mut() else { return Poll::Ready(None) };
        if stream.wait(PATIENCE) { Poll::Ready(stream.next()) } else { Poll::Pending }
    }
}

#[pymethods]
impl Stream {
    /// The whole reply or, with `deltas`, a delta before it. None once the stream has ended or is closed.
    fn read(&self, py: Python<'_>, deltas: bool) -> PyResult<Option<String>> {
        loop {
            py.check_signals()?;
            let Poll::Ready(event) = py.detach(|| self.poll()) else { continue };
            let Some(event) = event.transpose().map_err(exception)? else { return Ok(None) };
            if matches!((&event, deltas), (Event::Done(_), _) | (Event::Delta(_), true)) {
                return to_json(&event).map(Some).map_err(exception);
            }
        }
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| drop(lock(&self.0).take()));
    }
}
