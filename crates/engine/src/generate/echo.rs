//! Reads a prompt back, with each token's log-probability if that is asked for.

use std::sync::Arc;

use pellucid_model::Intervention;

use super::Recipe;
use super::outlet::Outlet;
use crate::runtime::{Flow, Need, Pass, Task};
use crate::{Echo, Logprob, Result};

pub(super) struct EchoTask {
    recipe: Arc<Recipe>,
    /// One for each token so far, so the next row to want is that of the last of them.
    logprobs: Option<Vec<Logprob>>,
    outlet: Arc<Outlet>,
}

impl EchoTask {
    pub fn new(recipe: &Arc<Recipe>, outlet: &Arc<Outlet>) -> Self {
        let first =
            Logprob { token: recipe.tokenizer.token(recipe.prompt.token_ids[0]), ..Logprob::default() };
        let logprobs = recipe.settings.logprobs.then(|| vec![first]);
        Self { recipe: Arc::clone(recipe), logprobs, outlet: Arc::clone(outlet) }
    }
}

impl Task for EchoTask {
    fn need(&self) -> Need<'_> {
        // The last token is scored by the row before it, and is left for the choices to compute.
        let ids = &self.recipe.prompt.token_ids;
        let tokens = &ids[..(ids.len() - 1).max(1)];
        let logits_from = self.logprobs.as_ref().map_or(tokens.len(), |known| known.len() - 1);
        Need { tokens, drafted: 0, fresh_from: logits_from.min(tokens.len() - 1), logits_from, taps: None }
    }

    fn intervention(&self) -> Option<&Intervention> {
        self.recipe.intervention.as_deref()
    }

    fn advance(&mut self, pass: Pass<'_>) -> Result<Flow> {
        self.outlet.note(&pass, false);
        let is_last = pass.positions.end == self.need().tokens.len();
        let Recipe { prompt, settings, tokenizer, vocab, .. } = &*self.recipe;
        if let Some(logprobs) = &mut self.logprobs {
            for (logits, &id) in pass.logits.zip(&prompt.token_ids[logprobs.len()..]) {
                let score =
                    pellucid_sampler::score(&logits[..*vocab], id, settings.top_logprobs, pass.scratch)?;
                let top = tokenizer.top_logprobs(&score.top);
                logprobs.push(Logprob { token: tokenizer.token(id), logprob: Some(score.logprob), top });
            }
        }
        if !is_last {
            return Ok(Flow::Continue);
        }
        let added = added_by_tokenizer(&self.recipe);
        let mut to_cut = added;
        for Logprob { token, .. } in self.logprobs.iter_mut().flatten() {
            to_cut -= token.bytes.drain(..to_cut.min(token.bytes.len())).len();
        }
        self.outlet.echo(Echo { text: prompt.text[added..].to_owned(), logprobs: self.logprobs.take() });
        Ok(Flow::Done)
    }

    fn is_cancelled(&self) -> bool {
        self.outlet.is_cancelled()
    }

    fn end(self: Box<Self>, outcome: Result<()>) {
        self.outlet.end_task(outcome.map(|()| None));
    }
}

/// How many bytes at the start of a plain prompt were not typed: BOS, and SentencePiece's space.
fn added_by_tokenizer(Recipe { prompt, settings, tokenizer, .. }: &Recipe) -> usize {
    let bos = tokenizer.text().decode(&tokenizer.tokenize(""));
    match prompt.text.strip_prefix(&bos).filter(|_| settings.raw) {
        Some(rest) => bos.len() + usize::from(rest.starts_with(' ') && tokenizer.text().adds_space_prefix()),
        None => 0,
    }
}
