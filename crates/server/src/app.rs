//! What all requests share.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::Json;
use axum::response::{IntoResponse, Response};
use pellucid_engine::Engine;
use pellucid_store::Recorder;
use pellucid_wire::Memory;
use serde::Serialize;
use tokio::sync::Semaphore;

use crate::body::{Fields, JsonBody, MAX_BODY_BYTES_IN_FLIGHT};
use crate::error::{ApiError, ApiResult};
use crate::metrics::Metrics;
use crate::{Config, recording};

const THREADS_PER_LANE: usize = 8;
const BULKY_BYTES: usize = 256 << 10;

/// The state of the router.
pub(crate) struct App {
    pub engine: Engine,
    /// The model's name in responses.
    pub name: String,
    /// Seconds from 1970 to the server's start.
    pub started: u64,
    /// Whether callers must send an API key.
    pub needs_key: bool,
    pub idle_timeout: Duration,
    /// How the operator writes an option.
    pub spell: fn(&str) -> String,
    pub recorder: Option<Arc<Recorder>>,
    /// What `previous_response_id` refers to.
    pub responses: Memory,
    pub metrics: Metrics,
    /// One permit for each byte of the bodies that have arrived and are not yet parsed.
    pub body_bytes: Arc<Semaphore>,
    /// For parsing, tokenizing, compiling and serializing.
    pub preparation: Lane,
    /// For calls that wait on the model, so that they cannot take every thread from the others.
    pub inspection: Lane,
}

impl App {
    pub fn new(engine: Engine, config: &Config) -> Self {
        Self {
            name: config.served_name.clone().unwrap_or_else(|| engine.name().to_owned()),
            engine,
            started: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
            needs_key: config.api_key.is_some(),
            idle_timeout: config.idle_timeout,
            spell: config.spell,
            recorder: config.recorder.clone(),
            responses: recording::memory(config.recorder.clone()),
            metrics: Metrics::default(),
            body_bytes: Arc::new(Semaphore::new(MAX_BODY_BYTES_IN_FLIGHT)),
            preparation: Lane::default(),
            inspection: Lane::default(),
        }
    }
}

/// A few threads for blocking work, taken in order of arrival.
#[derive(Clone)]
pub(crate) struct Lane {
    threads: Arc<Semaphore>,
    bulky: Arc<Semaphore>,
}

impl Default for Lane {
    fn default() -> Self {
        Self { threads: Arc::new(Semaphore::new(THREADS_PER_LANE)), bulky: Arc::new(Semaphore::new(1)) }
    }
}

impl Lane {
    /// Bulky bodies take turns on one thread of their own. Tokenizing needs about a hundred times a text's
    /// size in memory, and seconds for the largest, so side by side they would hold up everyone else.
    pub fn for_body(self, body: &JsonBody) -> Self {
        if body.size() > BULKY_BYTES { Self { threads: Arc::clone(&self.bulky), ..self } } else { self }
    }

    /// Runs `work` off the runtime. If the client hangs up first, it never starts; a panic in it is a 500.
    pub async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let permit = self.threads.acquire_owned().await.map_err(|_| ApiError::internal())?;
        let span = tracing::Span::current();
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            span.in_scope(work)
        });
        task.await.map_err(|_| ApiError::internal())?
    }
}

/// Answers a body with the JSON of what `work` makes of its fields, all on one of the lane's threads.
pub(crate) async fn answer<T: Serialize>(
    lane: Lane,
    body: JsonBody,
    work: impl FnOnce(Fields) -> ApiResult<T> + Send + 'static,
) -> ApiResult<Response> {
    lane.for_body(&body).run(move || Ok(Json(work(body.parse()?)?).into_response())).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_ends_one_piece_of_work_and_frees_its_thread() {
        let lane = Lane::default();
        for _ in 0..=THREADS_PER_LANE {
            let error = lane.clone().run::<()>(|| panic!("on purpose")).await.unwrap_err();
            assert_eq!(error.0.status, 500);
        }
        assert_eq!(lane.run(|| Ok(7)).await.unwrap(), 7);
    }
}
