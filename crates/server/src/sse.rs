//! Server-sent events.

use std::convert::Infallible;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt};
use serde::Serialize;

pub(crate) const EVENT_STREAM: &str = "text/event-stream";

pub(crate) fn response(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    // Comments keep proxies from closing a stream that is still in the queue or in prefill.
    let events = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default());
    ([("x-accel-buffering", "no")], events).into_response()
}

/// Adds an event's data.
pub(crate) fn with_data(event: Event, data: &impl Serialize) -> Event {
    event.json_data(data).expect("the wire types have only strings for keys")
}

/// An event with no name, as OpenAI's completions have.
pub(crate) fn data(data: &impl Serialize) -> Event {
    with_data(Event::default(), data)
}

/// The last of those.
pub(crate) fn done() -> Event {
    Event::default().data("[DONE]")
}
