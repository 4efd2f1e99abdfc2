//! The loop in the caller's own hands.

use std::sync::{Arc, OnceLock};

use pellucid_problem::grouped;

use crate::prompt::too_long;
use crate::tokenizer::check_ids;
use crate::{Engine, Error, Request, Result, Sampler};

/// A sequence of tokens that can grow, be cut back and be forked, with the model's logits after it.
///
/// A session holds tokens and no KV memory: it finds its past in the engine's prefix cache. So any number
/// may be kept, a fork costs nothing, and sessions on several threads share passes with requests.
///
/// ```no_run
/// # use pellucid::{Engine, Request};
/// # let engine = Engine::builder("openai-community/gpt2").load()?;
/// let sampler = engine.sampler(Request::default().top_p(0.9).seed(7))?;
/// let mut session = engine.session(&engine.tokenize("The capital of France is")?)?;
/// let step = sampler.sample(session.logits()?, session.tokens())?;
/// session.push(step.token.id)?;
/// # Ok::<(), pellucid::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Session {
    engine: Engine,
    tokens: Vec<u32>,
    logits: OnceLock<Arc<[f32]>>,
}

impl Engine {
    /// A sampler for this model's logits. See [`Sampler::new`].
    ///
    /// # Errors
    /// If a setting is invalid, or is a constraint or a ban.
    pub fn sampler(&self, settings: Request) -> Result<Sampler> {
        Sampler::new(self.tokenizer(), settings)
    }

    /// A session that starts with `tokens`. Nothing is computed until its logits are asked for.
    ///
    /// # Errors
    /// If there are no tokens, too many, or one outside the vocabulary.
    pub fn session(&self, tokens: &[u32]) -> Result<Session> {
        self.check_tokens(tokens)?;
        Ok(Session { engine: self.clone(), tokens: tokens.to_vec(), logits: OnceLock::new() })
    }
}

impl Session {
    /// All its tokens.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// The model's logit for each token that could come next, by id.
    ///
    /// # Errors
    /// If the pass fails, or the engine's queue is full.
    pub fn logits(&self) -> Result<&[f32]> {
        if let Some(logits) = self.logits.get() {
            return Ok(logits);
        }
        let logits = self.engine.logits_after(&self.tokens)?;
        Ok(self.logits.get_or_init(|| logits))
    }

    /// Appends a token.
    ///
    /// # Errors
    /// If it is outside the vocabulary, or the context is full.
    pub fn push(&mut self, token: u32) -> Result<()> {
        check_ids("token", &[token], self.engine.shared.defaults.vocab)?;
        let (length, context) = (self.tokens.len() + 1, self.engine.context());
        if length > context {
            return Err(too_long(
                "with this token the session",
                length,
                context,
                "rewind it, or start another",
            ));
        }
        self.tokens.push(token);
        self.logits.take();
        Ok(())
    }

    /// Takes back the last `count` tokens.
    ///
    /// # Errors
    /// If that would leave none.
    pub fn rewind(&mut self, count: usize) -> Result<()> {
        if count >= self.tokens.len() {
            let (count, length) = (grouped(count), grouped(self.tokens.len()));
            let message = format!("cannot rewind {count} of a session's {length} tokens: one must stay");
            return Err(Error::invalid("count", message));
        }
        if count > 0 {
            self.tokens.truncate(self.tokens.len() - count);
            self.logits.take();
        }
        Ok(())
    }

    /// A copy that goes its own way from here.
    #[must_use]
    pub fn fork(&self) -> Self {
        self.clone()
    }
}
