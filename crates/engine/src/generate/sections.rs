//! How a reply moves through its outline: out of its thinking, into its answer, from one call to the next.

use std::sync::Arc;

use pellucid_constraint::Verdict;
use pellucid_text::{Phase, Thinking, ToolFormat};

use super::outline::{CALL_TAG, Calls, Script, Section};
use super::writer::Writer;
use crate::{Result, StopCause};

impl Writer {
    pub(super) fn begin(&mut self) -> Result<()> {
        if self.recipe.outline.starts_in_thought() { self.think() } else { self.answer() }
    }

    /// Finds the section of the next token, or why there is none.
    pub(super) fn move_on(&mut self) -> Result<Option<StopCause>> {
        let is_thinking = self.transcript.phase() == Phase::Thinking;
        match self.section {
            Section::Thought | Section::Text if is_thinking => self.think()?,
            // A reply that has run out stays where it is, so that a ban can still rewind it.
            Section::Thought if self.left() == 0 => {}
            Section::Thought => self.answer()?,
            Section::Text if self.ends_in_call_tag() => {
                if !self.has_room_to_call(Script::AfterCallTag, 0) {
                    return Ok(Some(self.recipe.budget.cause));
                }
                self.follow(Script::AfterCallTag, 0)?;
            }
            Section::Text => {}
            Section::Markup(script, done) => self.follow(script, done + 1)?,
            Section::Form | Section::Call if self.guard.is_complete()? => {
                if self.section == Section::Form || !self.may_call_again() {
                    return Ok(Some(StopCause::Constraint));
                }
                self.guard.unconstrain()?;
                self.follow(Script::CloseCall, 0)?;
            }
            Section::Form | Section::Call => {}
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
            return self.follow(Script::CloseThought, 0);
        }
        self.section = Section::Thought;
        Ok(())
    }

    fn answer(&mut self) -> Result<()> {
        let recipe = Arc::clone(&self.recipe);
        if recipe.outline.is_constrained() {
            self.fork = Some((self.transcript.len(), self.guard.clone()));
        }
        if recipe.outline.requires_call() {
            return self.follow(Script::OpenCall, 0);
        }
        self.section = Section::Text;
        if let Some(form) = &recipe.outline.answer {
            self.guard.constrain(&form.constraint)?;
            self.section = Section::Form;
        }
        Ok(())
    }

    fn follow(&mut self, script: Script, done: usize) -> Result<()> {
        if done < self.recipe.outline.script(script).len() {
            self.section = Section::Markup(script, done);
            return Ok(());
        }
        match script {
            Script::CloseThought => self.answer(),
            Script::CloseCall => self.follow(Script::NextCall, 0),
            Script::OpenCall | Script::AfterCallTag | Script::NextCall => self.call(),
        }
    }

    fn call(&mut self) -> Result<()> {
        if let Some(calls) = &self.recipe.outline.calls {
            self.guard.constrain(&calls.form.constraint)?;
            self.section = Section::Call;
        }
        Ok(())
    }

    /// Tokens that the model may choose besides those of its section: to think or call a tool before a
    /// constrained answer, or to end its turn after a call.
    pub(super) fn other_ways_on(&self) -> Vec<u32> {
        let (outline, length) = (&self.recipe.outline, self.transcript.len());
        if self.section == Section::Markup(Script::NextCall, 0) {
            return self.recipe.tokenizer.end_ids().to_vec();
        }
        if !self.is_at_fork() {
            return Vec::new();
        }
        let may_think =
            length == 0 && outline.needed_to_leave_thought().is_none_or(|needed| needed < self.left());
        let may_call = self.section == Section::Form && self.has_room_to_call(Script::AfterCallTag, 1);
        let think = outline.thought.as_ref().and_then(|thought| thought.open_token).filter(|_| may_think);
        let call = outline.calls.as_ref().and_then(|calls| calls.tag_token).filter(|_| may_call);
        think.into_iter().chain(call).collect()
    }

    /// Whether `token` starts thinking or a call in place of a constrained answer.
    pub(super) fn turns_away(&self, token: u32) -> bool {
        self.is_at_fork() && self.other_ways_on().contains(&token)
    }

    /// Leaves the constraint, which has judged nothing yet, for the tag `token`.
    pub(super) fn turn_away(&mut self, token: u32) -> Result<Verdict> {
        if let Some((_, unconstrained)) = self.fork.take() {
            (self.guard, self.section) = (unconstrained, Section::Text);
        }
        // Drawing again here, now or after a later rewind, would be drawing without the constraint.
        let verdict = self.guard.offer_markup(token)?;
        self.guard.pin();
        Ok(match verdict {
            Verdict::Rewind { keep } => Verdict::DeadEnd { keep },
            verdict => verdict,
        })
    }

    fn is_at_fork(&self) -> bool {
        self.fork.as_ref().is_some_and(|&(at, _)| at == self.transcript.len())
    }

    /// In a format with no tag, an answer that opens with a brace is a call. Its first token is then drawn
    /// again, under the tools' schemas.
    pub(super) fn opens_bare_call(&mut self, token: u32) -> Result<bool> {
        let opens = self.section == Section::Text
            && self.calls_in(ToolFormat::Llama3).is_some()
            && self.recipe.tokenizer.text().reply_bytes(token).trim_ascii_start().starts_with(b"{")
            && self.transcript.answer().trim_ascii_start().is_empty()
            && self.has_room_to_call(Script::OpenCall, 0);
        if opens {
            self.call()?;
        }
        Ok(opens)
    }

    /// Whether a token is a tag here, and so not text that a ban could match.
    pub(super) fn is_markup(&self, token: u32) -> bool {
        let thought = self.recipe.outline.thought.as_ref();
        let tag = match self.section {
            Section::Markup(..) => return true,
            Section::Form | Section::Call => return false,
            Section::Thought => thought.and_then(|thought| thought.close_token),
            Section::Text => {
                let call_tag = self.calls_in(ToolFormat::Hermes).and_then(|calls| calls.tag_token);
                if call_tag == Some(token) {
                    return self.has_room_to_call(Script::AfterCallTag, 1);
                }
                let is_blank = || self.transcript.text.trim_ascii_start().is_empty();
                thought.and_then(|thought| thought.open_token).filter(|_| is_blank())
            }
        };
        tag == Some(token)
    }

    /// A token that completes a spelled-out tag may run on past it. Where a constraint starts at the tag,
    /// that rest would escape the constraint, so it is left out.
    pub(super) fn up_to_boundary<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        let tag = match self.section {
            Section::Thought
                if self.recipe.outline.is_constrained() || self.recipe.outline.calls.is_some() =>
            {
                Thinking::CLOSE
            }
            Section::Text if self.calls_in(ToolFormat::Hermes).is_some() => CALL_TAG,
            _ => return bytes,
        };
        let text = &self.transcript.text;
        let before = &text[text.len().saturating_sub(tag.len() - 1)..];
        let found = [before, bytes].concat().windows(tag.len()).position(|window| window == tag.as_bytes());
        found.map_or(bytes, |start| &bytes[..start + tag.len() - before.len()])
    }

    /// Whether the reply has JSON still to finish, so that nothing may simply cut it off.
    pub(super) fn is_bound_for_json(&self) -> bool {
        match self.section {
            Section::Text => false,
            Section::Thought | Section::Form | Section::Markup(Script::CloseThought, _) => {
                self.recipe.settings.requires_json()
            }
            Section::Call | Section::Markup(..) => true,
        }
    }

    fn ends_in_call_tag(&self) -> bool {
        self.calls_in(ToolFormat::Hermes).is_some() && self.transcript.answer().ends_with(CALL_TAG.as_bytes())
    }

    fn may_call_again(&self) -> bool {
        let outline = &self.recipe.outline;
        outline.calls.as_ref().is_some_and(|calls| calls.several)
            && !self.guard.closed_early()
            && !self.must_leave_loop()
            && self.has_room_to_call(Script::NextCall, outline.script(Script::CloseCall).len())
    }

    /// Whether a call fits after `before` tokens and then `script`.
    fn has_room_to_call(&self, script: Script, before: usize) -> bool {
        self.recipe.outline.needed_to_call(script).is_some_and(|needed| before + needed <= self.left())
    }

    fn calls_in(&self, format: ToolFormat) -> Option<&Calls> {
        self.recipe.outline.calls.as_ref().filter(|calls| calls.format == format)
    }
}
