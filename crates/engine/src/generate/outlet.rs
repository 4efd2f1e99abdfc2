//! Where one request's tasks meet: their events go out in order, and their choices become the reply.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Recipe;
use crate::runtime::{Pass, QueueTicket, lock};
use crate::{Choice, Echo, Error, Event, Handle, Reply, Result, Timings, Usage, Warning};

pub(crate) type Sink = Box<dyn FnMut(Result<Event>) + Send>;

/// What a choice hands in at its end.
pub(super) struct Finished {
    pub choice: Choice,
    pub reasoning_tokens: usize,
    pub warnings: Vec<Warning>,
}

pub(super) struct Outlet {
    recipe: Arc<Recipe>,
    /// Set by the caller's handle, or by the first task that fails.
    cancelled: Arc<AtomicBool>,
    state: Mutex<State>,
}

struct State {
    sink: Sink,
    ticket: Option<QueueTicket>,
    tasks_left: usize,
    /// Events that wait for the echo, which goes first.
    held: Option<Vec<Event>>,
    echo: Option<Echo>,
    finished: Vec<Finished>,
    failure: Option<Error>,
    clock: Clock,
}

struct Clock {
    arrived: Instant,
    first_pass: Option<Instant>,
    first_token: Option<Instant>,
    /// The first position that had to be computed.
    cached_tokens: usize,
}

impl Outlet {
    pub fn new(recipe: &Arc<Recipe>, ticket: QueueTicket, sink: Sink) -> (Arc<Self>, Handle) {
        let settings = &recipe.settings;
        let cached_tokens = recipe.prompt.token_ids.len();
        let state = Mutex::new(State {
            sink,
            ticket: Some(ticket),
            tasks_left: settings.n + usize::from(settings.echo),
            held: settings.echo.then(Vec::new),
            echo: None,
            finished: Vec::new(),
            failure: None,
            clock: Clock { arrived: Instant::now(), first_pass: None, first_token: None, cached_tokens },
        });
        let cancelled = Arc::new(AtomicBool::new(false));
        let handle = Handle(Arc::clone(&cancelled));
        (Arc::new(Self { recipe: Arc::clone(recipe), cancelled, state }), handle)
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    /// Keeps the time, and what the cache saved before the first token.
    pub fn note(&self, pass: &Pass<'_>, gives_token: bool) {
        let State { ticket, clock, .. } = &mut *lock(&self.state);
        *ticket = None;
        clock.first_pass.get_or_insert(pass.began);
        if clock.first_token.is_none() {
            clock.cached_tokens = clock.cached_tokens.min(pass.positions.start);
            clock.first_token = gives_token.then(Instant::now);
        }
    }

    pub fn send(&self, event: Event) {
        let state = &mut *lock(&self.state);
        match &mut state.held {
            _ if self.is_cancelled() => {}
            Some(held) => held.push(event),
            None => (state.sink)(Ok(event)),
        }
    }

    /// Holds the lock throughout, or a choice on another thread could overtake the events that waited.
    pub fn echo(&self, echo: Echo) {
        let state = &mut *lock(&self.state);
        state.echo = Some(echo.clone());
        let events = [Event::Echo(echo)].into_iter().chain(state.held.take().into_iter().flatten());
        events.take_while(|_| !self.is_cancelled()).for_each(|event| (state.sink)(Ok(event)));
    }

    /// The last event waits for the last task, so that by then the request holds no page.
    pub fn end_task(&self, outcome: Result<Option<Finished>>) {
        if let Ok(Some(finished)) = &outcome {
            self.send(Event::Finish(Box::new(finished.choice.clone())));
        }
        let state = &mut *lock(&self.state);
        match outcome {
            Ok(finished) => state.finished.extend(finished),
            Err(error) if !self.cancelled.swap(true, Ordering::Relaxed) => state.failure = Some(error),
            Err(_) => {}
        }
        state.tasks_left -= 1;
        if state.tasks_left > 0 {
            return;
        }
        state.ticket = None;
        if let Some(error) = state.failure.take() {
            (state.sink)(Err(error));
        } else if !self.is_cancelled() {
            let reply = state.reply(&self.recipe);
            (state.sink)(Ok(Event::Done(Box::new(reply))));
        }
    }
}

impl State {
    fn reply(&mut self, recipe: &Recipe) -> Reply {
        let Recipe { settings, prompt, .. } = recipe;
        self.finished.sort_by_key(|finished| finished.choice.index);
        let mut usage = Usage {
            prompt_tokens: prompt.token_ids.len(),
            cached_tokens: self.clock.cached_tokens,
            ..Usage::default()
        };
        let (mut choices, mut remarks) = (Vec::new(), Vec::<Warning>::new());
        for Finished { choice, reasoning_tokens, warnings } in self.finished.drain(..) {
            usage.completion_tokens += choice.token_ids.len();
            usage.reasoning_tokens += reasoning_tokens;
            // One of a kind is enough to read; each choice's `stop_cause` has the rest.
            for mut warning in warnings {
                if remarks.iter().all(|earlier| earlier.code != warning.code) {
                    if settings.n > 1 {
                        warning.message = format!("choice {}: {}", choice.index, warning.message);
                    }
                    remarks.push(warning);
                }
            }
            choices.push(choice);
        }
        let traced = Some(prompt).filter(|_| settings.trace > 0);
        Reply {
            model: recipe.model.clone(),
            fingerprint: recipe.fingerprint.clone(),
            chat: !settings.raw,
            seed: settings.seed,
            settings: settings.to_json(),
            prompt: traced.map(|prompt| prompt.text.clone()),
            prompt_token_ids: traced.map(|prompt| prompt.token_ids.clone()),
            echo: self.echo.take(),
            timings: self.clock.timings(usage, settings.n),
            warnings: [recipe.warnings.clone(), remarks].concat(),
            vote: recipe.ballot.as_ref().map(|ballot| ballot.count(&choices)),
            choices,
            usage,
        }
    }
}

impl Clock {
    fn timings(&self, usage: Usage, choices: usize) -> Timings {
        let now = Instant::now();
        let (first_pass, first_token) = (self.first_pass.unwrap_or(now), self.first_token.unwrap_or(now));
        let rate = |tokens: usize, time: Duration| tokens as f64 / time.as_secs_f64().max(1e-9);
        Timings {
            queue_ms: (first_pass - self.arrived).as_secs_f64() * 1e3,
            first_token_ms: (first_token - self.arrived).as_secs_f64() * 1e3,
            prefill_tokens_per_s: rate(usage.prompt_tokens - usage.cached_tokens, first_token - first_pass),
            decode_tokens_per_s: rate(usage.completion_tokens.saturating_sub(choices), now - first_token),
        }
    }
}
