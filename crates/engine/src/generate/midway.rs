//! The step after a reply's first tokens, without generating the reply again.

use std::sync::Arc;

use pellucid_sampler::Scratch;

use super::Recipe;
use super::window::Window;
use super::writer::Writer;
use crate::request::refusal;
use crate::sampler::nothing_to_choose;
use crate::{Result, Step};

/// The step that follows `start_token_ids`, from logits that the caller finds.
pub(crate) fn step_after_start(
    recipe: &Arc<Recipe>,
    logits_after: impl FnOnce(&[u32]) -> Result<Arc<[f32]>>,
) -> Result<Step> {
    let (given, mut scratch) = (recipe.settings.start_token_ids.len(), Scratch::default());
    let mut writer = write_start(recipe, &mut scratch)?;
    let mut window = Window::new(&recipe.settings, recipe.start());
    window.follow(writer.transcript.history().tokens());
    let logits = logits_after(&window.tokens)?;
    writer.recipe = Arc::clone(recipe);
    loop {
        // After a ban's rewind these logits meet given tokens again, which no logits change.
        let ending = writer.write(&logits, &mut scratch)?;
        match writer.transcript.entries.get_mut(given).and_then(|entry| entry.sample.step.take()) {
            Some(step) => return Ok(recipe.tokenizer.step(recipe.tokenizer.token(step.token), step)),
            None if ending.is_some() => return Err(nothing_to_choose()),
            None => {}
        }
    }
}

/// Those of `tokens` that the constraint and the bans accept after `start_token_ids`.
pub(crate) fn allowed_after_start(recipe: &Arc<Recipe>, tokens: &[u32]) -> Result<Vec<u32>> {
    let (even, mut scratch) = (vec![0.0; recipe.vocab], Scratch::default());
    let writer = write_start(recipe, &mut scratch)?;
    let mut allowed = Vec::new();
    for &token in tokens {
        let mut trial = writer.clone();
        Arc::make_mut(&mut trial.recipe).settings.start_token_ids.push(token);
        trial.write(&even, &mut scratch)?;
        allowed.extend((trial.transcript.len() > writer.transcript.len()).then_some(token));
    }
    Ok(allowed)
}

/// A writer that has written `start_token_ids`. They are the only candidates, so any logits will do.
fn write_start(recipe: &Recipe, scratch: &mut Scratch) -> Result<Writer> {
    if recipe.labels.is_some() {
        return Err(refusal("labels", "are scored whole, so they have no steps\n  use `choice`"));
    }
    let mut untraced = Recipe { reports_confidence: false, ..recipe.clone() };
    (untraced.settings.trace, untraced.settings.logprobs) = (0, false);
    let (mut writer, even) =
        (Writer::new(&Arc::new(untraced), 0, recipe.guard.clone())?, vec![0.0; recipe.vocab]);
    while writer.transcript.len() < recipe.settings.start_token_ids.len() {
        if let Some(ending) = writer.write(&even, scratch)? {
            let cause = ending.cause.as_str();
            return Err(refusal(
                "after",
                &format!("has no next step: such a reply ends there, with {cause}"),
            ));
        }
    }
    Ok(writer)
}
