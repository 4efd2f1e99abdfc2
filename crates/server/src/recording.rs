//! A call's part in the run store.
//!
//! A store that fails costs the record, not the reply: the fault is logged, and the response has no `run_id`.

use std::sync::Arc;

use pellucid_engine::{Prepared, Reply, Request};
use pellucid_store::{Entry, Recorder};
use pellucid_wire::Memory;

use crate::models::Generator;

/// Where one request stands with the store.
pub(crate) enum Record {
    /// There is no store, or it failed.
    None,
    /// The reply is to be stored once it is whole, perhaps under a response's id too.
    Pending(Arc<Recorder>, Box<Entry>, Option<String>),
    Stored {
        id: String,
        cached: bool,
    },
}

impl Record {
    /// Prepares a request, and gives its reply too if the store has it. This blocks.
    pub fn prepare(
        model: &Generator,
        request: Request,
        response_id: Option<String>,
    ) -> pellucid_engine::Result<(Prepared, Self, Option<Reply>)> {
        let Some(recorder) = &model.recorder else {
            return Ok((model.engine.prepare(request)?, Self::None, None));
        };
        let (prepared, entry) = Entry::prepare(&model.engine, request)?;
        Ok(match recorder.find(&entry).inspect_err(log).ok().flatten() {
            Some(stored) => {
                add_response(recorder, &stored.id, response_id);
                (prepared, Self::Stored { id: stored.id, cached: true }, Some(stored.reply))
            }
            None => (prepared, Self::Pending(Arc::clone(recorder), Box::new(entry), response_id), None),
        })
    }

    /// Stores a finished reply, so that its id is good by the time that the client sees it.
    pub async fn save(&mut self, reply: &Reply) {
        *self = match std::mem::replace(self, Self::None) {
            Self::Pending(recorder, entry, response_id) => {
                let reply = reply.clone();
                let saved = tokio::task::spawn_blocking(move || {
                    recorder
                        .save(&entry, &reply)
                        .inspect(|id| add_response(&recorder, id, response_id))
                        .inspect_err(log)
                });
                saved
                    .await
                    .ok()
                    .and_then(Result::ok)
                    .map_or(Self::None, |id| Self::Stored { id, cached: false })
            }
            other => other,
        };
    }

    pub fn is_cached(&self) -> bool {
        matches!(self, Self::Stored { cached: true, .. })
    }
}

/// The memory behind `previous_response_id`. With a store, that outlasts the server.
pub(crate) fn memory(recorder: Option<Arc<Recorder>>) -> Memory {
    Memory::default()
        .backed_by(move |id| recorder.as_ref()?.store().get(id).ok().map(|run| (run.request, run.reply)))
}

fn add_response(recorder: &Recorder, run_id: &str, response_id: Option<String>) {
    if let Some(Err(error)) = response_id.map(|id| recorder.store().add_response(run_id, &id)) {
        log(&error);
    }
}

fn log(error: &pellucid_engine::Error) {
    tracing::error!(%error, "the store failed");
}
