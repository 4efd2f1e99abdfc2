//! The ways to have a request answered. Each prepares it first.

use std::sync::Arc;

use crate::{Engine, Event, Handle, Reply, Request, Result, Step, Stream, generate};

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
        // One step is small however many candidates it has, so the limit on a whole reply's is not for it.
        let one_step =
            self.tokenizer().resolve(crate::sampler::traced(request.clone()), &self.shared.defaults)?;
        let edited = self.edited(&request)?;
        let mut recipe = edited.prepare(request.n(1).trace(1).top_logprobs(0))?.recipe;
        Arc::make_mut(&mut recipe).settings.trace = one_step.settings.trace;
        generate::first_step(&recipe, |tokens| edited.recall_logits(tokens))
    }
}
