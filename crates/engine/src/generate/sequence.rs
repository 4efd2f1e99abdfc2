//! One choice while it runs.

use std::sync::Arc;

use pellucid_constraint::Guard;

use super::deltas::Deltas;
use super::draft::{LONGEST_DRAFT, Lookup};
use super::outlet::{Finished, Outlet};
use super::outline::{Script, Section};
use super::window::Window;
use super::writer::{Ending, Writer};
use super::{Recipe, Terms, warnings};
use crate::runtime::{Flow, Need, Pass};
use crate::{Event, Result, Speculate};

pub(super) struct Sequence {
    window: Window,
    lookup: Option<Lookup>,
    writer: Writer,
    deltas: Deltas,
    outlet: Arc<Outlet>,
    pub finished: Option<Finished>,
}

impl Sequence {
    pub fn new(
        recipe: &Arc<Recipe>,
        choice: usize,
        guard: Guard,
        terms: &Terms,
        outlet: &Arc<Outlet>,
    ) -> Result<Self> {
        let mut sequence = Self {
            window: Window::new(&recipe.settings, recipe.start()),
            lookup: (terms.speculate == Speculate::Lookup).then(Lookup::default),
            writer: Writer::new(recipe, choice, guard)?,
            deltas: Deltas::new(recipe, choice, terms.keeps_details),
            outlet: Arc::clone(outlet),
            finished: None,
        };
        sequence.draft();
        Ok(sequence)
    }

    /// Samples at each row, for as long as the row follows the token that was really chosen.
    fn write(&mut self, pass: Pass<'_>) -> Result<Option<Ending>> {
        let (tried, start) = (pass.logits.len() - 1, self.writer.transcript.len());
        let mut accepted = 0;
        for logits in pass.logits {
            if let Some(ending) = self.writer.write(logits, pass.scratch)? {
                return Ok(Some(ending));
            }
            let written = self.writer.transcript.history().output().get(start + accepted);
            if accepted == tried || written != Some(&self.window.draft()[accepted]) {
                break;
            }
            accepted += 1;
        }
        if let Some(lookup) = &mut self.lookup {
            lookup.learn(tried, accepted);
        }
        Ok(None)
    }

    fn draft(&mut self) {
        let most = self.window.room().min(self.writer.left().saturating_sub(1)).min(LONGEST_DRAFT);
        let given = &self.writer.recipe.settings.start_token_ids;
        if let Some(given @ [_, ..]) = given.get(self.writer.transcript.len()..) {
            self.window.tokens.extend(given.iter().take(most));
        } else if let Some(lookup) = &self.lookup {
            match self.writer.forced_tokens(most) {
                forced if forced.is_empty() => lookup.extend(&mut self.window.tokens, most),
                forced => self.window.tokens.extend(forced),
            }
        }
        // A tokenizer can have ids that the model lacks.
        let runnable = self.window.draft().iter().take_while(|&&id| (id as usize) < self.writer.recipe.vocab);
        self.window.tokens.truncate(self.window.settled + runnable.count());
    }

    fn finish(&mut self, ending: Ending) -> Finished {
        let transcript = &self.writer.transcript;
        let dropped = self.window.dropped_at(transcript.history().tokens().len() - 1);
        let close_tag = self.writer.recipe.outline.script(Script::CloseThought).tag_token();
        let thoughts = transcript.entries.iter().filter(|entry| entry.section == Section::Thought);
        Finished {
            reasoning_tokens: thoughts.filter(|entry| Some(entry.sample.token) != close_tag).count(),
            warnings: warnings::of_choice(&self.writer, ending, dropped),
            choice: self.deltas.finish(&self.writer, ending),
        }
    }

    /// Tokens in the reply.
    pub fn len(&self) -> usize {
        self.writer.transcript.len()
    }

    pub fn need(&self) -> Need<'_> {
        self.writer.recipe.need(&self.window.tokens, self.window.draft().len())
    }

    /// The tokens that are held back, and the one whose logits chose the first of them.
    pub fn may_rewind(&self) -> usize {
        self.writer.transcript.len().saturating_sub(self.writer.released) + 1
    }

    pub fn advance(&mut self, pass: Pass<'_>) -> Result<Flow> {
        let has_logits = pass.logits.len() > 0;
        self.outlet.note(&pass, has_logits);
        if !has_logits {
            return Ok(Flow::Continue);
        }
        let ending = self.write(pass)?;
        if let Some(delta) = self.deltas.next(&mut self.writer, ending.is_some()) {
            self.outlet.send(Event::Delta(delta));
        }
        if let Some(ending) = ending {
            self.finished = Some(self.finish(ending));
            return Ok(Flow::Done);
        }
        self.window.follow(self.writer.transcript.history().tokens());
        self.draft();
        Ok(Flow::Continue)
    }
}
