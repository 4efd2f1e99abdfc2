//! A request while it runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::runtime::stopped;
use crate::{Event, Reply, Result};

/// Keeps a submitted request running. Dropping it cancels the request within one pass.
#[derive(Debug)]
#[must_use = "dropping the handle cancels the request"]
pub struct Handle(pub(crate) Arc<AtomicBool>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The events of one request, ending with [`Event::Done`] or with one error.
///
/// Events wait here until they are read, so a slow reader slows nobody. Dropping the stream cancels the
/// request.
#[derive(Debug)]
#[must_use = "dropping the stream cancels the request"]
pub struct Stream {
    events: Receiver<Result<Event>>,
    /// An event that `wait` has taken from the channel.
    ready: Option<Result<Event>>,
    ended: bool,
    _handle: Handle,
}

impl Stream {
    pub(crate) fn new(events: Receiver<Result<Event>>, handle: Handle) -> Self {
        Self { events, ready: None, ended: false, _handle: handle }
    }

    /// Waits at most `timeout` for `next` to have something to return at once, and says whether it has.
    /// This lets a caller look for Ctrl-C in between.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        if self.ready.is_none() && !self.ended {
            match self.events.recv_timeout(timeout) {
                Ok(event) => self.ready = Some(event),
                Err(RecvTimeoutError::Timeout) => return false,
                Err(RecvTimeoutError::Disconnected) => {}
            }
        }
        true
    }

    /// Skips the remaining events, and returns the whole reply.
    ///
    /// # Errors
    /// If the request fails, or its last event has been read already.
    pub fn reply(self) -> Result<Reply> {
        for event in self {
            if let Event::Done(reply) = event? {
                return Ok(*reply);
            }
        }
        Err(crate::Error::failed("the stream has already ended"))
    }
}

impl Iterator for Stream {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let event = self.ready.take().or_else(|| self.events.recv().ok()).unwrap_or_else(|| Err(stopped()));
        self.ended = matches!(event, Ok(Event::Done(_)) | Err(_));
        Some(event)
    }
}
