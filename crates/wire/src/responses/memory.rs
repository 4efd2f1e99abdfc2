//! The latest responses, which a request may refer to instead of sending them again.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pellucid_engine::{Input, Message, Reply, Request, ToolCall};
use serde_json::{Map, Value};

use super::id::ResponseId;
use crate::parts::{Part, Parts};

const MAX_BYTES: usize = 64 << 20;
/// What an entry costs beside its messages and parts: its id twice, and its place in two maps.
const ENTRY_BYTES: usize = 512;

/// One response, with all that led to it, so that it stays usable when earlier ones are forgotten.
#[derive(Debug)]
pub(super) struct Exchange {
    /// The conversation, without `instructions`: those hold for one request only.
    pub input: Vec<Message>,
    pub output: Vec<Part>,
}

type Lookup = dyn Fn(&str) -> Option<(Map<String, Value>, Reply)> + Send + Sync;

/// Keeps responses up to a limit in bytes, and forgets the least recently used first. Clones share it.
#[derive(Clone)]
pub struct Memory {
    limit: usize,
    state: Arc<Mutex<State>>,
    stored: Arc<Lookup>,
}

#[derive(Debug, Default)]
struct State {
    /// Each exchange by its response's id, with the time of its last use.
    exchanges: HashMap<ResponseId, (u64, Arc<Exchange>)>,
    by_last_use: BTreeMap<u64, ResponseId>,
    clock: u64,
    bytes: usize,
}

impl Default for Memory {
    fn default() -> Self {
        Self::with_limit(MAX_BYTES)
    }
}

impl Memory {
    /// A memory of at most `bytes`.
    pub fn with_limit(bytes: usize) -> Self {
        Self { limit: bytes, state: Arc::default(), stored: Arc::new(|_| None) }
    }

    /// Asks `stored` for the request and the reply behind a response's id that the memory itself lacks.
    #[must_use]
    pub fn backed_by(
        self,
        stored: impl Fn(&str) -> Option<(Map<String, Value>, Reply)> + Send + Sync + 'static,
    ) -> Self {
        Self { stored: Arc::new(stored), ..self }
    }

    /// How much it holds now.
    pub fn bytes(&self) -> usize {
        self.state().bytes
    }

    pub(super) fn get(&self, id: &ResponseId) -> Option<Arc<Exchange>> {
        if let Some(exchange) = self.state().touch(id) {
            return Some(exchange);
        }
        let (request, reply) = (self.stored)(&id.to_string())?;
        let request = Request::from_json(request.into()).ok()?;
        let Some(Input::Messages(messages)) = request.input() else { return None };
        let input = messages.get(usize::from(id.has_instructions())..)?.to_vec();
        Some(self.insert(id, Exchange { input, output: Parts::of(reply.choices.first()?).0 }))
    }

    pub(super) fn insert(&self, id: &ResponseId, exchange: Exchange) -> Arc<Exchange> {
        let (mut state, bytes, exchange) = (self.state(), exchange.bytes(), Arc::new(exchange));
        if bytes > self.limit || state.exchanges.contains_key(id) {
            return exchange;
        }
        while state.bytes + bytes > self.limit
            && let Some((_, oldest)) = state.by_last_use.pop_first()
        {
            state.bytes -= state.exchanges.remove(&oldest).map_or(0, |(_, exchange)| exchange.bytes());
        }
        state.bytes += bytes;
        state.put(id, Arc::clone(&exchange));
        exchange
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn touch(&mut self, id: &ResponseId) -> Option<Arc<Exchange>> {
        let (used, exchange) = self.exchanges.remove(id)?;
        self.by_last_use.remove(&used);
        self.put(id, Arc::clone(&exchange));
        Some(exchange)
    }

    fn put(&mut self, id: &ResponseId, exchange: Arc<Exchange>) {
        self.clock += 1;
        self.by_last_use.insert(self.clock, id.clone());
        self.exchanges.insert(id.clone(), (self.clock, exchange));
    }
}

impl Exchange {
    fn bytes(&self) -> usize {
        let call =
            |call: &ToolCall| size_of::<ToolCall>() + call.id.len() + call.name.len() + call.arguments.len();
        let message = |message: &Message| {
            let optional = [&message.name, &message.reasoning, &message.tool_call_id];
            let optional: usize = optional.into_iter().flatten().map(String::len).sum();
            size_of::<Message>()
                + message.content.len()
                + optional
                + message.tool_calls.iter().map(call).sum::<usize>()
        };
        let output = self.output.iter().map(|part| size_of::<Part>() + part.text.len());
        ENTRY_BYTES + self.input.iter().map(message).chain(output).sum::<usize>()
    }
}
