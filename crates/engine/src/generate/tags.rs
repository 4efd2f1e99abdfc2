//! The tags by which the model itself leaves a section.

use pellucid_constraint::Verdict;

use super::outline::{Script, Section};
use super::writer::Writer;
use crate::Result;

impl Writer {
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
        let (think, call) = (outline.script(Script::OpenThought), outline.script(Script::OpenCall));
        let needed = outline.needed_to_leave_thought();
        let may_think = length == 0 && needed.is_none_or(|needed| think.tokens.len() + needed <= self.left());
        let may_call = self.section == Section::Form && self.has_room_to_call(Script::OpenCall, self.left());
        think
            .tag_token()
            .filter(|_| may_think)
            .into_iter()
            .chain(call.tag_token().filter(|_| may_call))
            .collect()
    }

    /// Whether `token` starts thinking or a call in place of a constrained answer.
    pub(super) fn leaves_constraint(&self, token: u32) -> bool {
        self.is_at_fork() && self.other_ways_on().contains(&token)
    }

    /// Leaves the constraint, which has judged nothing yet, for the tag `token`.
    pub(super) fn leave_constraint(&mut self, token: u32) -> Result<Verdict> {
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

    /// In a dialect with no tag, an answer that opens with a brace is a call. Its first token is then drawn
    /// again, under the tools' schemas.
    pub(super) fn opens_bare_call(&self, token: u32) -> bool {
        self.section == Section::Text
            && self.recipe.outline.has_bare_calls()
            && self.recipe.tokenizer.text().reply_bytes(token).trim_ascii_start().starts_with(b"{")
            && self.transcript.answer().trim_ascii_start().is_empty()
            && self.has_room_to_call(Script::OpenCall, self.left())
    }

    /// Whether a token is a tag here, and so not text that a ban could match.
    pub(super) fn is_markup(&self, token: u32) -> bool {
        let is_tag = |script| self.recipe.outline.script(script).tag_token() == Some(token);
        match self.section {
            Section::Markup(..) => true,
            Section::Form | Section::Call => false,
            Section::Thought => is_tag(Script::CloseThought),
            Section::Text if is_tag(Script::OpenCall) => self.has_room_to_call(Script::OpenCall, self.left()),
            Section::Text => {
                is_tag(Script::OpenThought) && self.transcript.text.trim_ascii_start().is_empty()
            }
        }
    }

    pub(super) fn ends_in_call_tag(&self) -> bool {
        let tag = self.recipe.outline.script(Script::OpenCall).tag;
        !tag.is_empty() && self.transcript.answer().ends_with(tag.as_bytes())
    }

    /// A token that completes a spelled-out tag may run on past it. Where a constraint starts at the tag,
    /// that rest would escape the constraint, so it is left out.
    pub(super) fn up_to_tag_end<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        let outline = &self.recipe.outline;
        let tag = match self.section {
            Section::Thought if outline.is_constrained() || outline.calls.is_some() => Script::CloseThought,
            Section::Text if outline.calls.is_some() && !outline.has_bare_calls() => Script::OpenCall,
            _ => return bytes,
        };
        let (tag, text) = (outline.script(tag).tag, &self.transcript.text);
        let before = &text[text.len().saturating_sub(tag.len() - 1)..];
        let found = [before, bytes].concat().windows(tag.len()).position(|window| window == tag.as_bytes());
        found.map_or(bytes, |start| &bytes[..start + tag.len() - before.len()])
    }
}
