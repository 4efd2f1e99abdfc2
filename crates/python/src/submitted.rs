//! A request that asyncio waits for. Nothing here blocks but `Wakeups::take`, which one thread calls for all.

use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};

use pellucid_engine::{Event, Handle, Result};
use pyo3::prelude::*;

use crate::convert::{exception, to_json};
use crate::wait::lock;

/// Carries the tickets of requests that have news, from the engines' threads to a Python thread.
#[pyclass(frozen)]
pub struct Wakeups(Sender<u64>, Mutex<Receiver<u64>>);

#[pymethods]
impl Wakeups {
    #[new]
    fn new() -> Self {
        let (sender, receiver) = mpsc::channel();
        Self(sender, Mutex::new(receiver))
    }

    fn take(&self, py: Python<'_>) -> Option<u64> {
        py.detach(|| lock(&self.1).recv().ok())
    }
}

/// A request that has passed its checks, and has not started.
#[pyclass(frozen)]
pub struct Prepared(pub pellucid_engine::Prepared);

#[pymethods]
impl Prepared {
    fn submit(&self, wakeups: &Wakeups, ticket: u64) -> PyResult<Submitted> {
        let ((sender, events), wakeups) = (mpsc::channel(), wakeups.0.clone());
        let handle = self.0.submit(move |event| {
            if sender.send(event).is_ok() {
                let _ = wakeups.send(ticket);
            }
        });
        Ok(Submitted { events: Mutex::new(events), _handle: handle.map_err(exception)? })
    }
}

/// Dropping it cancels the request.
#[pyclass(frozen)]
pub struct Submitted {
    events: Mutex<Receiver<Result<Event>>>,
    _handle: Handle,
}

#[pymethods]
impl Submitted {
    /// The whole reply or, with `deltas`, a delta before it. None if there is neither yet.
    fn poll(&self, deltas: bool) -> PyResult<Option<String>> {
        loop {
            let event = match lock(&self.events).try_recv() {
                Ok(event) => event.map_err(exception)?,
                Err(TryRecvError::Empty | TryRecvError::Disconnected) => return Ok(None),
            };
            if matches!((&event, deltas), (Event::Done(_), _) | (Event::Delta(_), true)) {
                return to_json(&event).map(Some).map_err(exception);
            }
        }
    }
}
