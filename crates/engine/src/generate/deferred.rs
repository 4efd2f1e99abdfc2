//! A choice that holds nothing until its turn comes: no copy of the prompt, and no parser.

use std::sync::Arc;

use pellucid_constraint::Guard;
use pellucid_model::Intervention;
use pellucid_sampler::score;

use super::outlet::Outlet;
use super::sequence::Sequence;
use super::{Recipe, Terms};
use crate::Result;
use crate::runtime::{Flow, Guesser, Need, Pass, Task};

pub(super) struct Deferred {
    pub recipe: Arc<Recipe>,
    pub choice: usize,
    /// What the choice's own is copied from.
    pub guard: Arc<Guard>,
    pub terms: Terms,
    pub outlet: Arc<Outlet>,
    pub sequence: Option<Box<Sequence>>,
}

impl Task for Deferred {
    fn need(&self) -> Need<'_> {
        match &self.sequence {
            Some(sequence) => sequence.need(),
            None => self.recipe.need(self.recipe.start(), 0),
        }
    }

    fn intervention(&self) -> Option<&Intervention> {
        self.recipe.intervention.as_deref()
    }

    fn start(&mut self) -> Result<()> {
        if self.sequence.is_none() {
            let guard = Guard::clone(&self.guard);
            let sequence = Sequence::new(&self.recipe, self.choice, guard, &self.terms, &self.outlet)?;
            self.sequence = Some(Box::new(sequence));
        }
        Ok(())
    }

    fn may_rewind(&self) -> usize {
        self.sequence.as_ref().map_or(1, |sequence| sequence.may_rewind())
    }

    fn may_stall(&self) -> bool {
        self.recipe.has_custom_stages || self.recipe.settings.grammar.is_some()
    }

    fn draft_room(&self) -> usize {
        self.sequence.as_ref().filter(|_| self.terms.uses_drafter).map_or(0, |sequence| sequence.draft_room())
    }

    fn guesser(&self) -> Guesser {
        match &self.sequence {
            Some(sequence) if !self.may_stall() => sequence.guesser(),
            // A user's stage must not see guesses, and a slow grammar must not hold the loop.
            _ => Box::new(|logits, scratch| Some(score(logits, 0, 1, scratch).ok()?.top.first()?.id)),
        }
    }

    fn set_draft(&mut self, tokens: &[u32]) {
        self.sequence.iter_mut().for_each(|sequence| sequence.set_draft(tokens));
    }

    fn advance(&mut self, pass: Pass<'_>) -> Result<Flow> {
        let sequence = self.sequence.as_mut().expect("the scheduler starts a task before its first pass");
        let flow = sequence.advance(pass)?;
        if let (Flow::Continue, Some(allowance)) = (flow, &self.terms.allowance) {
            allowance.cover(sequence.len())?;
        }
        Ok(flow)
    }

    fn is_cancelled(&self) -> bool {
        self.outlet.is_cancelled()
    }

    fn end(self: Box<Self>, outcome: Result<()>) {
        let Self { sequence, outlet, terms, .. } = *self;
        // The caller may look at the budget as soon as it has the last event.
        drop(terms);
        let finished = sequence.and_then(|sequence| sequence.finished);
        outlet.end_task(outcome.map(|()| finished));
    }
}
