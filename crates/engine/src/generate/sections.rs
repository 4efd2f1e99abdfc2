//! The writer's state machine: which section the next token falls in.
//!
//! ```text
//!       ┌▶ OpenThought ─▶ Thought ─▶ CloseThought ┐ ┌▶ OpenAnswer ─▶ Text or Form ─▶ end
//! start ┴─────────────────────────────────────────┴─┤                 ▼
//!                                                   └───────────▶ OpenCall ─▶ Call ─▶ end
//!                                                                              ▲ ▼
//!                                                                  NextCall ◀─ CloseCall
//! ```
//!
//! The model moves on by writing a tag. The engine writes the rest of that markup, and all of it when a budget
//! or `tool_choice` leaves no other way.

use pellucid_text::Phase;

use super::forms::Calls;
use super::outline::{Script, Section};
use super::writer::Writer;
use crate::{Result, StopCause};

impl Writer {
    pub(super) fn begin(&mut self) -> Result<()> {
        if self.recipe.outline.starts_in_thought() { self.think() } else { self.respond() }
    }

    /// After a token: finds the section of the next one, or why there is none.
    pub(super) fn next_section(&mut self) -> Result<Option<StopCause>> {
        let is_thinking = self.transcript.thinking.phase() == Phase::Thinking;
        match self.section {
            Section::Text if is_thinking => self.write_after_tag(Script::OpenThought)?,
            Section::Thought if is_thinking => self.think()?,
            // A reply that has run out stays where it is, so that a ban can still rewind it.
            Section::Thought if self.left() == 0 => {}
            Section::Thought => self.write_after_tag(Script::CloseThought)?,
            Section::Text if self.ends_in_call_tag() => {
                let written = self.recipe.outline.script(Script::OpenCall).tag_len;
                if !self.has_room_to_call(Script::OpenCall, self.left() + written) {
                    return Ok(Some(self.recipe.budget.cause));
                }
                self.write_after_tag(Script::OpenCall)?;
            }
            Section::Markup(script, done) => self.write_markup(script, done + 1)?,
            Section::Form if self.guard.is_complete()? => return Ok(Some(StopCause::Constraint)),
            Section::Call if self.guard.is_complete()? => {
                self.end_trial_if_called();
                self.transcript.close_call();
                if !self.may_call_again() {
                    return Ok(Some(StopCause::Constraint));
                }
                self.guard.unconstrain()?;
                self.write_markup(Script::CloseCall, self.ran_on().into())?;
            }
            Section::Call => self.end_trial_if_called(),
            Section::Text | Section::Form => {}
        }
        if self.must_leave_loop() {
            if !self.is_bound_for_json() {
                return Ok(Some(StopCause::Loop));
            }
            self.guard.close();
        }
        Ok((self.left() == 0).then_some(self.recipe.budget.cause))
    }

    /// Goes on thinking, unless its budget is spent or the answer needs what is left.
    fn think(&mut self) -> Result<()> {
        let entries = &self.transcript.entries;
        let opening = entries.iter().take_while(|entry| entry.section != Section::Thought).count();
        let is_spent =
            self.recipe.settings.reasoning_budget.is_some_and(|most| entries.len() - opening >= most);
        let needed = self.recipe.outline.needed_to_leave_thought();
        if is_spent || needed.is_some_and(|needed| self.left() <= needed || self.must_leave_loop()) {
            return self.write_markup(Script::CloseThought, 0);
        }
        self.section = Section::Thought;
        Ok(())
    }

    /// After any thinking: a call if one is required, and otherwise an answer.
    fn respond(&mut self) -> Result<()> {
        let outline = &self.recipe.outline;
        let script = if outline.requires_call() { Script::OpenCall } else { Script::OpenAnswer };
        if outline.is_constrained() && !outline.has_headers() {
            self.fork = Some((self.transcript.len(), self.guard.clone()));
        }
        if self.needs_trial() { self.begin_trial() } else { self.write_markup(script, 0) }
    }

    pub(super) fn answer(&mut self) -> Result<()> {
        self.section = Section::Text;
        if let Some(form) = &self.recipe.outline.answer {
            self.guard.constrain(&form.constraint)?;
            self.section = Section::Form;
        }
        Ok(())
    }

    pub(super) fn call(&mut self) -> Result<()> {
        let Some(Calls { form, .. }) = &self.recipe.outline.calls else { return Ok(()) };
        let is_first = !self.transcript.entries.iter().any(|entry| entry.closes_call);
        match &form.notation {
            Some(notation) => self.guard.constrain_in(&form.constraint, notation, is_first)?,
            None => self.guard.constrain(&form.constraint)?,
        }
        self.section = Section::Call;
        Ok(())
    }

    fn write_after_tag(&mut self, script: Script) -> Result<()> {
        self.write_markup(script, self.recipe.outline.script(script).tag_len)
    }

    /// Goes on with a script of which `done` tokens are written, or with what follows it.
    fn write_markup(&mut self, script: Script, done: usize) -> Result<()> {
        if done < self.recipe.outline.script(script).tokens.len() {
            self.section = Section::Markup(script, done);
            return Ok(());
        }
        match script {
            Script::OpenThought => self.think(),
            Script::CloseThought => self.respond(),
            Script::OpenAnswer => self.answer(),
            Script::OpenCall | Script::OpenCallAlso | Script::NextCall => self.call(),
            Script::CloseCall => self.write_markup(Script::NextCall, 0),
        }
    }

    /// Whether the reply has JSON still to finish, so that nothing may simply cut it off.
    pub(super) fn is_bound_for_json(&self) -> bool {
        self.section.is_of_a_call() || (self.section != Section::Text && self.recipe.settings.requires_json())
    }

    fn may_call_again(&self) -> bool {
        let outline = &self.recipe.outline;
        let left = self.left().saturating_sub(outline.script(Script::CloseCall).tokens.len());
        outline.calls.as_ref().is_some_and(|calls| calls.several)
            && !self.guard.list_has_ended()
            && !self.guard.closed_early()
            && !self.must_leave_loop()
            && self.has_room_to_call(Script::NextCall, left)
    }

    /// Whether `script` and then a call fit in `tokens`.
    pub(super) fn has_room_to_call(&self, script: Script, tokens: usize) -> bool {
        self.recipe.outline.needed_to_call(script).is_some_and(|needed| needed <= tokens)
    }
}
