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
use crate::runtime::{Flow, Guesser, Need, Pass};
use crate::{Event, Result, Speculate};

/// Where the present draft came from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// It is forced, or copies a long match.
    Sure,
    /// It is empty, or copies a short match.
    Unsure,
    DraftModel,
}

pub(super) struct Sequence {
    window: Window,
    lookup: Option<Lookup>,
    source: Source,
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
            source: Source::Unsure,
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
        if let Some(lookup) = self.lookup.as_mut().filter(|_| self.source != Source::DraftModel) {
            lookup.learn(tried, accepted);
        }
        Ok(None)
    }

    fn longest_draft(&self) -> usize {
        self.window.room().min(self.writer.left().saturating_sub(1)).min(LONGEST_DRAFT)
    }

    fn draft(&mut self) {
        let most = self.longest_draft();
        let forced = match self.writer.recipe.settings.start_token_ids.get(self.writer.transcript.len()..) {
            Some(given @ [_, ..]) => given.iter().copied().take(most).collect(),
            _ if self.lookup.is_some() => self.writer.forced_tokens(most),
            _ => Vec::new(),
        };
        let is_sure = !forced.is_empty()
            || self.lookup.as_ref().is_some_and(|it| it.extend(&mut self.window.tokens, most));
        self.window.tokens.extend(forced);
        self.source = if is_sure { Source::Sure } else { Source::Unsure };
        self.trim_draft();
    }

    pub fn draft_room(&self) -> usize {
        if self.source == Source::Unsure { self.longest_draft() } else { 0 }
    }

    /// A copy of the writer, so that guesses obey the constraint and the bans, and use the same random numbers.
    pub fn guesser(&self) -> Guesser {
        let mut writer = self.writer.clone();
        Box::new(move |logits, scratch| {
            let length = writer.transcript.len();
            let goes_on = writer.write(logits, scratch).ok()?.is_none();
            writer.transcript.history().output().get(length).copied().filter(|_| goes_on)
        })
    }

    pub fn set_draft(&mut self, tokens: &[u32]) {
        self.window.tokens.splice(self.window.settled.., tokens.iter().copied());
        self.source = Source::DraftModel;
        self.trim_draft();
    }

    fn trim_draft(&mut self) {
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
