//! The ways to have a request answered. Each prepares it first.

use std::sync::Arc;

use crate::generate::{self, Recipe};
use crate::request::within;
use crate::tokenizer::check_ids;
use crate::{Engine, Event, Handle, Reply, Request, Result, Settings, Step, Stream};

/// The most tokens that one call of [`allowed_after`] tries.
const MAX_TRIED: usize = 100;

impl Engine {
    /// Runs a request and waits for its reply.
    ///
    /// # Errors
    /// If the request is refused, or fails while it runs.
    pub fn generate(&self, request: Request) -> Result<Reply> {
        self.prepare(request)?.generate()
    }

    /// Starts a request, and returns its events as they come. Dropping the stream cancels it.
    ///
    /// # Errors
    /// If the request is refused. A later failure is the stream's last item.
    pub fn stream(&self, request: Request) -> Result<Stream> {
        self.prepare(request)?.stream()
    }

    /// Starts a request whose events go to `sink`, so that no thread need wait for it.
    /// See [`Prepared::submit`](crate::Prepared::submit).
    ///
    /// # Errors
    /// If the request is refused, in which case `sink` is never called.
    pub fn submit(
        &self,
        request: Request,
        sink: impl FnMut(Result<Event>) + Send + 'static,
    ) -> Result<Handle> {
        self.prepare(request)?.submit(sink)
    }

    /// The first step of a request's reply, with `trace` candidates (10 if that is not set).
    ///
    /// The logits of the last few prompts are kept, so trying other settings needs no forward pass.
    ///
    /// # Errors
    /// If the request is refused, if its bans leave no token to choose, or under engine-wide bans.
    pub fn next(&self, request: Request) -> Result<Step> {
        let edited = self.edited(&request)?;
        generate::first_step(&edited.one_step(request)?, |tokens| edited.recall_logits(tokens))
    }

    fn one_step(&self, request: Request) -> Result<Arc<Recipe>> {
        // One step is small however many candidates it has, so the limit on a whole reply's is not for it.
        let one_step =
            self.tokenizer().resolve(crate::sampler::traced(request.clone()), &self.shared.defaults)?;
        let mut recipe = self.prepare(request.n(1).trace(1).top_logprobs(0))?.recipe;
        Arc::make_mut(&mut recipe).settings.trace = one_step.settings.trace;
        Ok(recipe)
    }
}

/// As [`Engine::next`], but the step that follows `after`, the reply so far. The constraint, the bans, the
/// penalties and the draw stand where they would in that reply.
///
/// # Errors
/// As for `next`, or if the reply would have ended by then.
pub fn step_after(engine: &Engine, request: Request, after: Vec<u32>) -> Result<Step> {
    let engine = engine.edited(&request)?;
    let recipe = engine.one_step(request.start_token_ids(after))?;
    generate::step_after_start(&recipe, |tokens| engine.recall_logits(tokens))
}

/// Those of `tokens` that may follow `after` in a request's reply. It needs no forward pass.
///
/// # Errors
/// If the request is refused, or the reply would have ended by then.
pub fn allowed_after(engine: &Engine, request: Request, after: Vec<u32>, tokens: &[u32]) -> Result<Vec<u32>> {
    within("tokens", tokens.len(), 0, MAX_TRIED)?;
    check_ids("tokens", tokens, engine.vocab_size())?;
    generate::allowed_after_start(&engine.one_step(request.start_token_ids(after))?, tokens)
}

/// The value in force for each of a request's fields, without preparing it.
///
/// # Errors
/// If a field is invalid.
pub fn settings_in_force(engine: &Engine, request: Request) -> Result<Settings> {
    Ok(request.resolve(&engine.shared.defaults)?.settings)
}
