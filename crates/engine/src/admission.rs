//! Hands one caller's requests to the loop, under one account.

use std::sync::{Arc, mpsc};

use crate::account::{Account, Allowance, Grant, RequestMemory};
use crate::generate::{self, Delivery, Demand, Recipe, Terms};
use crate::prepare::value_bytes;
use crate::{ContextOverflow, Engine, Event, Handle, Input, Prepared, Reply, Request, Result, Stream};

/// A reply that could outgrow any share of the budget starts with this part of the largest.
const FIRST_PART: usize = 64;

/// The place of some requests in the memory budget. They count as one where the loop takes turns.
pub struct Admission {
    account: Account,
    terms: Terms,
}

/// An engine's budget for requests.
pub fn request_memory(engine: &Engine) -> &RequestMemory {
    engine.shared.runtime.request_memory()
}

/// A clone of `engine` for one piece of work, whose steps run on `account`. That is admitted, with `bytes` for them.
pub fn on_account(engine: &Engine, account: Account, bytes: usize) -> Engine {
    Engine { grant: Some(Arc::new(Grant::new(account, bytes))), ..engine.clone() }
}

/// Takes memory to prepare a list of prompts, each of which gets its own copy of the fields. `account` is admitted.
///
/// # Errors
/// If there is no room now, or never could be.
pub fn cover_list(account: &Account, requests: &[Request]) -> Result<()> {
    let [first, others @ ..] = requests else { return Ok(()) };
    if others.is_empty() {
        return Ok(());
    }
    let fields = first.clone().with_input(Input::Tokens(Vec::new())).to_json();
    account.grow(2 * others.len() * value_bytes(&fields.into()))
}

impl Admission {
    /// For requests that differ only in their prompts. They run once there is room for all that they can come to hold.
    ///
    /// # Errors
    /// If they could never fit, or would have to wait where there is no room to.
    pub fn new(engine: &Engine, requests: &[&Prepared], delivery: Delivery) -> Result<Self> {
        let recipes: Vec<&Recipe> = requests.iter().map(|request| &*request.recipe).collect();
        let Demand { held, running, per_token } = Demand::of(&recipes, delivery);
        let largest = engine.grant.as_deref().map_or_else(|| request_memory(engine).largest(), Grant::bytes);
        let longest = recipes.iter().map(|recipe| recipe.longest_reply()).max().unwrap_or(0);
        let bytes = |tokens: usize| running.saturating_add(tokens.saturating_mul(per_token));
        let is_sure = |Recipe { settings, .. }: &Recipe| {
            settings.ignore_eos
                && settings.max_tokens.is_some()
                && settings.context_overflow == ContextOverflow::Error
        };
        // A reply may well end in time, so it is not refused for what it might come to. It takes more as it grows.
        let grows = bytes(longest) > largest.saturating_sub(held) && !recipes.iter().copied().any(is_sure);
        let tokens = if grows { longest.min(largest / FIRST_PART / per_token.max(1)) } else { longest };
        let account = engine.reserve(held, bytes(tokens))?;
        let terms = Terms {
            speculate: engine.shared.speculate,
            uses_drafter: true,
            keeps_details: matches!(delivery, Delivery::Whole { .. }),
            allowance: grows
                .then(|| Arc::new(Allowance { account: account.clone(), per_token, tokens: tokens.into() })),
        };
        Ok(Self { account, terms })
    }

    /// The account. Whatever still holds a part of the replies should hold a clone.
    pub fn account(&self) -> &Account {
        &self.account
    }

    /// As [`Prepared::submit`], for one of the requests.
    ///
    /// # Errors
    /// If the queue is full.
    pub fn submit(
        &self,
        request: &Prepared,
        sink: impl FnMut(Result<Event>) + Send + 'static,
    ) -> Result<Handle> {
        let shared = &request.engine.shared;
        let (tasks, handle) = generate::tasks(&shared.runtime, &request.recipe, &self.terms, Box::new(sink))?;
        shared.runtime.submit_for(&self.account, tasks)?;
        Ok(handle)
    }
}

impl Prepared {
    /// Runs the request and waits for its reply.
    ///
    /// # Errors
    /// If the queue is full, the request could never fit in memory, or it fails while it runs.
    pub fn generate(&self) -> Result<Reply> {
        self.stream()?.reply()
    }

    /// Starts the request, and returns its events as they come.
    ///
    /// # Errors
    /// If the queue is full, or the request could never fit in memory.
    pub fn stream(&self) -> Result<Stream> {
        let (sender, events) = mpsc::channel();
        Ok(Stream::new(events, self.submit(move |event| drop(sender.send(event)))?))
    }

    /// Starts the request, and gives each event to `sink`. The last is [`Event::Done`] or an error, unless
    /// the request is cancelled.
    ///
    /// `sink` runs on one of the engine's threads between two passes, so it must neither block nor wait for the
    /// engine. Sending on an unbounded channel suits it.
    ///
    /// # Errors
    /// If the queue is full or the request could never fit in memory, in which case `sink` is never called.
    pub fn submit(&self, sink: impl FnMut(Result<Event>) + Send + 'static) -> Result<Handle> {
        Admission::new(&self.engine, &[self], Delivery::Whole { copies: 1 })?.submit(self, sink)
    }
}
