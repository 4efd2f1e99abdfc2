//! What all requests share.

use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::response::Response;
use pellucid_engine::Account;
use pellucid_wire::Memory;
use serde::Serialize;
use tokio::sync::Semaphore;

use crate::body::{Fields, JsonBody};
use crate::error::{ApiError, ApiResult};
use crate::metrics::Metrics;
use crate::{Config, Models, recording, spool};

const THREADS_PER_LANE: usize = 8;
const BULKY_BYTES: usize = 256 << 10;
/// An inspection has at most 2²³ numbers, which are tapped, arranged and then written.
const INSPECTION_BYTES: usize = 96 << 20;
/// The vectors of as many texts as one request may hold, or the passages of the longest search.
const ENCODING_BYTES: usize = 40 << 20;
/// How often a body that waits for memory looks whether it has it.
const POLL: Duration = Duration::from_millis(5);

/// The state of the router.
pub(crate) struct App {
    pub models: Models,
    /// Seconds from 1970 to the server's start.
    pub started: u64,
    pub config: Config,
    /// What `previous_response_id` refers to.
    pub responses: Memory,
    pub metrics: Metrics,
    /// For parsing, tokenizing, compiling and serializing.
    pub preparation: Lane,
    /// For calls that wait on the model, so that they cannot take every thread from the others.
    pub inspection: Lane,
    /// For calls that wait on an embedder or a reranker, likewise.
    pub encoding: Lane,
}

impl App {
    pub fn new(models: Models, config: &Config) -> Self {
        let lane = |answer_bytes: usize| Lane::new(answer_bytes.min(models.memory.largest() / 4));
        Self {
            started: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
            config: config.clone(),
            responses: recording::memory(models.generators.first().and_then(|it| it.recorder.clone())),
            metrics: Metrics::default(),
            preparation: Lane::new(0),
            inspection: lane(INSPECTION_BYTES),
            encoding: lane(ENCODING_BYTES),
            models,
        }
    }
}

/// A few threads for blocking work, taken in order of arrival.
#[derive(Clone)]
pub(crate) struct Lane {
    threads: Arc<Semaphore>,
    bulky: Arc<Semaphore>,
    /// What an answer may hold, however small the body that asked for it.
    pub answer_bytes: usize,
}

impl Lane {
    fn new(answer_bytes: usize) -> Self {
        let [threads, bulky] = [THREADS_PER_LANE, 1].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { threads, bulky, answer_bytes }
    }

    /// Runs `work` on a body's fields, once there is memory for that. Bulky bodies take turns
    /// on one thread of their own, because each can take seconds.
    pub async fn read<T: Send + 'static>(
        mut self,
        body: JsonBody,
        work: impl FnOnce(Fields, Account) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let account = body.account.clone();
        admit(&account, body.working_bytes() + self.answer_bytes).await?;
        if body.size() > BULKY_BYTES {
            self.threads = Arc::clone(&self.bulky);
        }
        self.run(move || work(body.parse()?, account)).await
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

/// Ties blocking work to a handler's future, which a hang-up drops.
pub(crate) struct Caller(mpsc::Sender<Box<dyn Send>>);

impl Caller {
    /// The future must keep the second value.
    pub fn new() -> (Self, impl Send) {
        let (sender, handles) = mpsc::channel();
        (Self(sender), handles)
    }

    /// Takes what a `cancellable` gives. Its handle goes when the caller does, or at once if they have left.
    pub fn watch<T>(&self, (worker, handle): (T, impl Send + 'static)) -> T {
        drop(self.0.send(Box::new(handle)));
        worker
    }
}

/// Answers a body with the JSON of what `work` makes of its fields, all on one of the lane's threads.
pub(crate) async fn answer<T: Serialize + Send + 'static>(
    lane: Lane,
    body: JsonBody,
    work: impl FnOnce(Fields) -> ApiResult<T> + Send + 'static,
) -> ApiResult<Response> {
    lane.read(body, move |fields, account| spool::json(work(fields)?, account)).await
}

/// As [`answer`], for an inspection that has no body.
pub(crate) async fn look_up<T: Serialize + Send + 'static>(
    app: Arc<App>,
    work: impl FnOnce(&App) -> ApiResult<T> + Send + 'static,
) -> ApiResult<Response> {
    let (lane, account) = (app.inspection.clone(), app.models.memory.open());
    admit(&account, lane.answer_bytes).await?;
    lane.run(move || spool::json(work(&app)?, account)).await
}

async fn admit(account: &Account, bytes: usize) -> ApiResult<()> {
    account.ask(0, bytes)?;
    while !account.is_admitted() {
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_ends_one_piece_of_work_and_frees_its_thread() {
        let lane = Lane::new(0);
        for _ in 0..=THREADS_PER_LANE {
            let error = lane.clone().run::<()>(|| panic!("on purpose")).await.unwrap_err();
            assert_eq!(error.0.status, 500);
        }
        assert_eq!(lane.run(|| Ok(7)).await.unwrap(), 7);
    }
}
