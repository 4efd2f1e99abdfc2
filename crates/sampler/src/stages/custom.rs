//! Stages that users write.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::{Context, Rule};
use crate::{Candidates, History, SampleError};

/// Why a custom stage failed. Any error or string converts to it, with `?` or `.into()`.
pub type StageError = Box<dyn std::error::Error + Send + Sync>;

/// One rule of sampling: it changes the candidates' logits, or removes candidates.
///
/// It must be a pure function of its arguments, because it may be called more than once for a position, and
/// for positions that are then taken back. A function or closure with the signature of `apply` is a stage.
pub trait Stage: Send + Sync {
    /// Applies the rule at the position after `history`.
    ///
    /// # Errors
    /// An error, or a panic, ends the request that the stage belongs to, and no other.
    fn apply(&self, candidates: &mut Candidates, history: &History) -> Result<(), StageError>;
}

impl<F: Fn(&mut Candidates, &History) -> Result<(), StageError> + Send + Sync> Stage for F {
    fn apply(&self, candidates: &mut Candidates, history: &History) -> Result<(), StageError> {
        self(candidates, history)
    }
}

/// A user's stage, with the name that the trace and `sampler_order` know it by.
///
/// Under a named order, custom stages run after `dry`, in the order given.
#[derive(Clone)]
pub struct CustomStage {
    name: Arc<str>,
    stage: Arc<dyn Stage>,
}

impl CustomStage {
    /// Names a stage.
    pub fn new(name: impl Into<Arc<str>>, stage: impl Stage + 'static) -> Self {
        Self { name: name.into(), stage: Arc::new(stage) }
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn run(&self, candidates: &mut Candidates, history: &History) -> Result<(), StageError> {
        // After a panic the candidates are not read again until the next position has been loaded.
        catch_unwind(AssertUnwindSafe(|| self.stage.apply(candidates, history))).map_err(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            format!("it panicked: {}", text.unwrap_or("no message"))
        })??;
        match candidates.invalid {
            Some((id, logit)) => Err(format!(
                "it gave token {id} the logit {logit}; use a finite number, or -inf to remove it"
            )
            .into()),
            None => Ok(()),
        }
    }

    pub(crate) fn rule(&self) -> Rule {
        let stage = self.clone();
        Arc::new(move |candidates, context| stage.apply(candidates, context))
    }

    fn apply(&self, candidates: &mut Candidates, context: &mut Context) -> Result<(), SampleError> {
        // A stage may change logits and remove tokens at once, so its removals are weighed as it found them.
        let (mass, before) = (candidates.mass, candidates.probabilities().collect::<Vec<_>>());
        self.run(candidates, &context.history)
            .map_err(|cause| SampleError::Stage { stage: self.name.to_string(), cause })?;
        let mut left = candidates.iter().map(|(id, _)| id).peekable();
        let removed: f64 =
            before.iter().filter(|(id, _)| left.next_if_eq(id).is_none()).map(|(_, p)| p).sum();
        drop(left);
        candidates.mass = mass * (1.0 - removed).max(0.0);
        Ok(())
    }
}

impl fmt::Debug for CustomStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CustomStage").field(&self.name).finish()
    }
}
