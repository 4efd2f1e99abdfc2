//! A request in the loop: one task a choice, each made of a few small parts.
//!
//! ```text
//! Sequence   what the loop runs, once its turn has come
//! ├ Window       the tokens that the model sees, with any draft
//! ├ Writer       logits to token: masks, draw, verdict, ending
//! │ ├ Transcript   the reply so far, which a ban can still cut back
//! │ └ Guard        the constraint and the bans
//! └ Deltas       the part that is final
//! ```
//!
//! What all choices share and none changes is the [`Recipe`], with the [`Outline`] of a reply's sections. Their
//! events meet in the [`Outlet`].

mod confidence;
mod deferred;
mod deltas;
mod demand;
mod draft;
mod echo;
mod forms;
mod healing;
mod labels;
mod masks;
mod midway;
mod outlet;
mod outline;
mod run_on;
mod sections;
mod sequence;
mod tags;
mod transcript;
mod trial;
mod vote;
pub(crate) mod warnings;
mod window;
mod writer;

use std::sync::Arc;

use pellucid_constraint::Guard;
use pellucid_model::Intervention;
use pellucid_sampler::{Sampler, Scratch};
use pellucid_text::StopStrings;

use self::deferred::Deferred;
pub(crate) use self::demand::Demand;
pub use self::demand::{Delivery, event_bytes};
use self::echo::EchoTask;
pub(crate) use self::healing::Healing;
pub(crate) use self::labels::Labels;
pub(crate) use self::midway::{allowed_after_start, step_after_start};
use self::outlet::{Outlet, Sink};
pub(crate) use self::outline::Outline;
use self::outline::Script;
pub(crate) use self::vote::Ballot;
use self::writer::Writer;
use crate::account::Allowance;
use crate::request::refusal;
use crate::runtime::{Need, Runtime, Task};
use crate::sampler::nothing_to_choose;
use crate::{
    ContextOverflow, Handle, Prompt, Result, Settings, Speculate, Step, StopCause, Tokenizer, Warning,
};

/// So many choices share the lexer of a large constraint. All of them together could outgrow its limits.
const CHOICES_PER_LEXER: usize = 64;

/// How a reply is made. None of it changes the reply.
#[derive(Clone)]
pub(crate) struct Terms {
    pub speculate: Speculate,
    /// Whether it takes the guesses of the engine's draft model, if there is one.
    pub uses_drafter: bool,
    /// Whether the choices keep the log-probabilities and steps that their deltas had.
    pub keeps_details: bool,
    /// For a reply that has been given memory for less than its longest.
    pub allowance: Option<Arc<Allowance>>,
}

/// All that decides a reply, checked and compiled.
#[derive(Clone)]
pub(crate) struct Recipe {
    pub model: String,
    pub fingerprint: String,
    pub tokenizer: Tokenizer,
    /// Logits past this are padding.
    pub vocab: usize,
    pub prompt: Prompt,
    pub settings: Settings,
    pub intervention: Option<Arc<Intervention>>,
    pub warnings: Vec<Warning>,
    pub budget: Budget,
    pub sampler: Sampler,
    pub stops: StopStrings,
    /// Under the bans and no constraint yet. Each choice takes a copy.
    pub guard: Guard,
    pub outline: Outline,
    pub healing: Option<Healing>,
    pub ballot: Option<Ballot>,
    /// If there are any, they are scored and nothing is written.
    pub labels: Option<Labels>,
    pub reports_confidence: bool,
    pub has_custom_stages: bool,
    /// Roughly what the settings hold, and the request's own bans once compiled.
    pub settings_bytes: usize,
    pub ban_bytes: usize,
    /// The most tokens of a sequence that the KV memory has room for.
    pub kv_room: usize,
}

impl Recipe {
    /// What must come between the prompt and an answer that is given: the end of any thinking that the template opened.
    pub fn lead_in(&self) -> &[u32] {
        if self.outline.starts_in_thought() { &self.outline.script(Script::CloseThought).tokens } else { &[] }
    }

    /// Whether an answer's first token has SentencePiece's space, which is not part of its text.
    fn answer_is_spaced(&self) -> bool {
        let opens_turn =
            !self.settings.raw && !self.settings.continue_final_message && self.lead_in().is_empty();
        opens_turn && self.tokenizer.text().adds_space_prefix()
    }

    /// An answer as the model would write it, and its tokens.
    pub fn spell_answer(&self, answer: &str) -> (String, Vec<u32>) {
        let text = if self.answer_is_spaced() && !answer.is_empty() {
            format!(" {answer}")
        } else {
            answer.to_owned()
        };
        let tokens = self.tokenizer.text().encode_exact(text.as_bytes());
        (text, tokens)
    }

    /// The prompt, without a last token that is to be chosen again.
    fn start(&self) -> &[u32] {
        let ids = &self.prompt.token_ids;
        &ids[..ids.len() - usize::from(self.healing.is_some())]
    }

    /// What a choice wants of the model: the logits after its last settled token, and after each drafted one.
    fn need<'a>(&'a self, tokens: &'a [u32], drafted: usize) -> Need<'a> {
        let last = tokens.len() - drafted - 1;
        Need { tokens, drafted, fresh_from: last, logits_from: last, taps: None }
    }

    /// The most tokens that a choice can come to have.
    pub fn longest_reply(&self) -> usize {
        match (&self.labels, self.settings.context_overflow) {
            (Some(labels), _) => labels.longest(),
            (None, ContextOverflow::Error) => self.budget.tokens.min(self.kv_room),
            (None, _) => self.budget.tokens,
        }
    }
}

/// The most tokens that a choice may have, and what sets that limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub tokens: usize,
    pub cause: StopCause,
}

impl Budget {
    pub fn new(settings: &Settings, prompt: usize) -> Self {
        // A sliding window is never full, but a reply that nobody has bounded must still end.
        let room = match (settings.context_overflow, settings.max_tokens) {
            (ContextOverflow::DropOldest, Some(_)) => usize::MAX,
            (ContextOverflow::DropOldest, None) => settings.context,
            (ContextOverflow::Error, _) => settings.context - prompt,
        };
        match settings.max_tokens {
            Some(tokens) if tokens <= room => Self { tokens, cause: StopCause::MaxTokens },
            None if settings.reportable_tokens() < room => {
                Self { tokens: settings.reportable_tokens(), cause: StopCause::MaxTokens }
            }
            _ => Self { tokens: room, cause: StopCause::ContextFull },
        }
    }
}

/// A request's tasks, and the handle that cancels them.
pub(crate) fn tasks(
    runtime: &Runtime,
    recipe: &Arc<Recipe>,
    terms: &Terms,
    sink: Sink,
) -> Result<(Vec<Box<dyn Task>>, Handle)> {
    let (outlet, handle) = Outlet::new(recipe, runtime.enqueue()?, sink);
    let mut tasks: Vec<Box<dyn Task>> = Vec::new();
    if recipe.settings.echo {
        tasks.push(Box::new(EchoTask::new(recipe, &outlet)));
    }
    if let Some(labels) = &recipe.labels {
        tasks.extend(labels.tasks(recipe, &outlet)?);
        return Ok((tasks, handle));
    }
    for first in (0..recipe.settings.n).step_by(CHOICES_PER_LEXER) {
        let guard = Arc::new(recipe.guard.clone().sharing_lexers());
        for choice in first..recipe.settings.n.min(first + CHOICES_PER_LEXER) {
            let (recipe, guard, outlet) = (Arc::clone(recipe), Arc::clone(&guard), Arc::clone(&outlet));
            tasks.push(Box::new(Deferred {
                recipe,
                choice,
                guard,
                terms: terms.clone(),
                outlet,
                sequence: None,
            }));
        }
    }
    Ok((tasks, handle))
}

/// The first step of a traced reply, from logits that the caller finds.
pub(crate) fn first_step(
    recipe: &Arc<Recipe>,
    logits_after: impl FnOnce(&[u32]) -> Result<Arc<[f32]>>,
) -> Result<Step> {
    if recipe.labels.is_some() {
        return Err(refusal("labels", "are scored whole, so they have no first step\n  use `choice`"));
    }
    let (mut writer, mut scratch) = (Writer::new(recipe, 0, recipe.guard.clone())?, Scratch::default());
    let logits = logits_after(recipe.start())?;
    loop {
        let ending = writer.write(&logits, &mut scratch)?;
        match writer.transcript.entries.first_mut().and_then(|first| first.sample.step.take()) {
            Some(step) => return Ok(recipe.tokenizer.step(recipe.tokenizer.token(step.token), step)),
            None if ending.is_some() => return Err(nothing_to_choose()),
            None => {}
        }
    }
}
