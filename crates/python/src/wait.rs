//! Waiting as Python expects: other threads run meanwhile, and Ctrl-C is answered.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pellucid_engine::{Error, ErrorKind, Result};
use pyo3::prelude::*;

use crate::convert::exception;

/// How long a signal may go unnoticed.
pub const PATIENCE: Duration = Duration::from_millis(50);

/// Runs `work` on a thread of its own. After Ctrl-C nobody waits for it, and its result is dropped.
pub fn finish<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    finish_while(py, work, || Ok(()))
}

/// [`finish`], calling `meanwhile` with the GIL after each short wait.
pub fn finish_while<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
    mut meanwhile: impl FnMut() -> PyResult<()>,
) -> PyResult<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().name("pellucid-call".into()).spawn(move || drop(sender.send(work())))?;
    let receiver = Mutex::new(receiver);
    loop {
        let received = py.detach(|| lock(&receiver).recv_timeout(PATIENCE));
        meanwhile()?;
        match received {
            Ok(result) => return result.map_err(exception),
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(exception(Error::new(ErrorKind::Failed, "the call was ended by a panic")));
            }
        }
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
