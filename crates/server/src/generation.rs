//! A call's requests on their way through the engine. Dropping it cancels them.

use std::sync::Arc;

use pellucid_engine::{Account, Admission, Delivery, Event, Handle, Reply, Request, event_bytes};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tracing::Span;

use crate::app::App;
use crate::error::{ApiError, ApiResult};
use crate::models::Generator;
use crate::recording::Record;

/// A store needs the whole reply, a copy of it, and its text.
const STORED_COPIES: usize = 3;

pub(crate) struct Generation {
    pub account: Account,
    app: Arc<App>,
    pub model: Arc<Generator>,
    events: UnboundedReceiver<(usize, pellucid_engine::Result<Event>)>,
    /// The length of all the prompts.
    pub prompt_tokens: usize,
    /// Requests whose last event has not been read.
    unfinished: usize,
    /// One for each request.
    records: Vec<Record>,
    span: Span,
    _handles: Vec<Handle>,
}

impl Generation {
    /// Checks every request, and only then queues them all. This blocks while grammars compile.
    ///
    /// A store will know the first request's run by `response_id` too.
    pub fn start(
        app: Arc<App>,
        model: Arc<Generator>,
        requests: Vec<Request>,
        mut response_id: Option<String>,
        mut delivery: Delivery,
    ) -> pellucid_engine::Result<Self> {
        let prepared =
            requests.into_iter().map(|request| Record::prepare(&model, request, response_id.take()));
        let prepared = prepared.collect::<pellucid_engine::Result<Vec<_>>>()?;
        let prompt_tokens = prepared.iter().map(|(request, ..)| request.prompt().token_ids.len()).sum();
        if model.recorder.is_some() {
            let own = if let Delivery::Whole { copies } = delivery { copies } else { 1 };
            delivery = Delivery::Whole { copies: own + STORED_COPIES };
        }
        let admission =
            Admission::new(&model.engine, &Vec::from_iter(prepared.iter().map(|it| &it.0)), delivery)?;

        let (sender, events) = mpsc::unbounded_channel();
        let (mut handles, mut records) = (Vec::new(), Vec::new());
        for (index, (request, record, stored)) in prepared.into_iter().enumerate() {
            records.push(record);
            let (sender, account) = (sender.clone(), admission.account().clone());
            // A send fails only once the generation is dropped, which has cancelled the request too.
            let send = move |event: pellucid_engine::Result<Event>| {
                account.sent(event.as_ref().map_or(0, event_bytes));
                drop(sender.send((index, event)));
            };
            match stored {
                Some(reply) => pellucid_store::events(reply).into_iter().map(Ok).for_each(send),
                None => handles.push(admission.submit(&request, send)?),
            }
        }
        Ok(Self {
            account: admission.account().clone(),
            app,
            model,
            events,
            prompt_tokens,
            unfinished: records.len(),
            records,
            span: Span::current(),
            _handles: handles,
        })
    }

    /// The next event and the index of its request. Nothing follows an error.
    pub async fn next(&mut self) -> Option<ApiResult<(usize, Event)>> {
        if self.unfinished == 0 {
            return None;
        }
        let error = match self.events.recv().await {
            Some((index, Ok(event))) => return Some(Ok((index, self.pass_on(index, event).await))),
            Some((_, Err(error))) => error.into(),
            None => ApiError::internal(),
        };
        self.unfinished = 0;
        tracing::warn!(parent: &self.span, error = error.0.code(), "generation failed");
        Some(Err(error))
    }

    /// Skips the events of a lone request, and gives its reply.
    pub async fn reply(&mut self) -> ApiResult<Reply> {
        loop {
            if let (_, Event::Done(reply)) = self.next().await.ok_or_else(ApiError::internal)?? {
                return Ok(*reply);
            }
        }
    }

    /// With a store, once every reply is whole: the response's `run_id` and `cached`. They are the first prompt's
    /// run, and whether the store answered them all.
    pub fn stamp(&self) -> Option<(String, bool)> {
        let Record::Stored { id, .. } = self.records.first()? else { return None };
        Some((id.clone(), self.records.iter().all(Record::is_cached)))
    }

    async fn pass_on(&mut self, index: usize, mut event: Event) -> Event {
        self.account.read(event_bytes(&event));
        if let Event::Done(reply) = &mut event {
            self.unfinished -= 1;
            reply.model = self.model.name_for(&reply.settings).to_owned();
            if self.records[index].is_cached() {
                tracing::info!(parent: &self.span, "answered from the store");
                return event;
            }
            self.records[index].save(reply).await;
            self.app.metrics.count_reply(reply);
            tracing::info!(
                parent: &self.span,
                prompt_tokens = reply.usage.prompt_tokens,
                cached_tokens = reply.usage.cached_tokens,
                completion_tokens = reply.usage.completion_tokens,
                first_token_ms = reply.timings.first_token_ms.round(),
                finish_reason = reply.choices.first().map(|choice| choice.finish_reason.as_str()),
                "generated"
            );
        }
        event
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        if self.unfinished > 0 {
            self.app.metrics.count_cancelled();
            tracing::info!(parent: &self.span, "cancelled: the client left");
        }
    }
}
