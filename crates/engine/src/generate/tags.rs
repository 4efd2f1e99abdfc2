//! The tags by which the model itself leaves a section.

use pellucid_constraint::Verdict;

use super::Recipe;
use super::outline::{Script, Section};
use super::trial::Trial;
use super::writer::Writer;
use crate::Result;

impl Writer {
    /// Tokens that the model may choose besides those of its section: to think or call a tool before a
    /// constrained answer, or to end its turn after a call.
    pub(super) fn other_ways_on(&self) -> Vec<u32> {
        let Recipe { outline, tokenizer, .. } = &*self.recipe;
        if let (Section::Markup(Script::NextCall, 0), Some(calls)) = (self.section, &outline.calls) {
            return [tokenizer.end_ids(), &calls.ends].concat();
        }
        let mut tokens: Vec<_> = self.other_headers().map(|(token, _)| token).collect();
        if self.is_at_fork() && self.trial != Trial::UnderWay {
            let may_call =
                self.section == Section::Form && self.has_room_to_call(Script::OpenCall, self.left());
            tokens.extend(outline.script(Script::OpenThought).tag_token().filter(|_| self.may_think(0)));
            tokens.extend(outline.script(Script::OpenCall).tokens.first().filter(|_| may_call));
        }
        tokens
    }

    /// Headers start alike. These are the others that the reply may still turn into, each with its next token.
    pub(super) fn other_headers(&self) -> impl Iterator<Item = (u32, Section)> {
        const HEADERS: [Script; 4] =
            [Script::OpenThought, Script::OpenAnswer, Script::OpenCall, Script::OpenCallAlso];
        HEADERS.into_iter().filter_map(|other| {
            let outline = &self.recipe.outline;
            let Section::Markup(script, done) = self.section else { return None };
            let own = outline.script(script).tokens.get(..=done).filter(|_| HEADERS.contains(&script))?;
            let &next = outline.script(other).tokens.strip_prefix(&own[..done])?.first()?;
            let is_open = match other {
                Script::OpenThought => {
                    self.may_think(done) && self.recipe.settings.reasoning_budget != Some(0)
                }
                Script::OpenAnswer => !outline.requires_call(),
                _ => self.has_room_to_call(other, self.left() + done),
            };
            (outline.has_headers() && is_open && next != own[done])
                .then_some((next, Section::Markup(other, done)))
        })
    }

    /// Whether thinking can start, when the reply so far is `done` tokens of what would open it.
    fn may_think(&self, done: usize) -> bool {
        let outline = &self.recipe.outline;
        let opening = outline.script(Script::OpenThought).tokens.len();
        self.transcript.len() == done
            && outline.needed_to_leave_thought().is_none_or(|needed| opening + needed <= self.left() + done)
    }

    /// Whether `token` starts thinking or a call in place of a constrained answer.
    pub(super) fn leaves_constraint(&self, token: u32) -> bool {
        self.is_at_fork() && self.other_ways_on().contains(&token)
    }

    /// Leaves the constraint, which has judged nothing yet, for the tag `token`.
    pub(super) fn leave_constraint(&mut self, token: u32) -> Result<Verdict> {
        if let Some((_, unconstrained)) = self.fork.take() {
            let call = self.recipe.outline.script(Script::OpenCall);
            let starts_spelled_tag = call.tag_len > 1 && call.tokens[0] == token;
            self.section =
                if starts_spelled_tag { Section::Markup(Script::OpenCall, 0) } else { Section::Text };
            self.guard = unconstrained;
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
        let is_tag = |script| self.is_tag(script, token);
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

    /// Whether `token` is the next of the markup here. That ends no reply, even if it would elsewhere.
    pub(super) fn is_own_markup(&self, token: u32) -> bool {
        match self.section {
            Section::Markup(script, done) => self.recipe.outline.script(script).tokens[done] == token,
            section => section == Section::Thought && self.is_tag(Script::CloseThought, token),
        }
    }

    pub(super) fn ends_in_call_tag(&self) -> bool {
        let (tag, last) = (self.recipe.outline.tag(Script::OpenCall), self.transcript.entries.last());
        last.is_some_and(|last| self.is_tag(Script::OpenCall, last.sample.token))
            || (!tag.is_empty() && self.transcript.answer().ends_with(tag.as_bytes()))
    }

    pub(super) fn is_tag(&self, script: Script, token: u32) -> bool {
        let outline = &self.recipe.outline;
        !outline.tag(script).is_empty() && outline.script(script).tag_token() == Some(token)
    }

    /// What a token's `bytes` add to the thinking and the free text, between which its tags tell.
    pub(super) fn spoken<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        let Section::Markup(script, done) = self.section else {
            return if matches!(self.section, Section::Text | Section::Thought) { bytes } else { &[] };
        };
        let (outline, spelling) = (&self.recipe.outline, self.recipe.outline.script(script));
        match script {
            Script::CloseThought if done < spelling.tag_len => bytes,
            Script::OpenThought if outline.has_headers() && done + 1 == spelling.tokens.len() => {
                spelling.tag.as_bytes()
            }
            _ => &[],
        }
    }

    /// A token that completes a spelled-out tag may run on past it. Where a constraint starts at the tag,
    /// that rest would escape the constraint, so it is left out.
    pub(super) fn up_to_tag_end<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        let outline = &self.recipe.outline;
        let tag = match self.section {
            Section::Thought
                if outline.is_constrained() || outline.calls.is_some() || outline.has_headers() =>
            {
                Script::CloseThought
            }
            Section::Text if !outline.tag(Script::OpenCall).is_empty() => Script::OpenCall,
            _ => return bytes,
        };
        let (tag, text) = (outline.script(tag).tag, &self.transcript.text);
        let before = &text[text.len().saturating_sub(tag.len() - 1)..];
        let found = [before, bytes].concat().windows(tag.len()).position(|window| window == tag.as_bytes());
        found.map_or(bytes, |start| &bytes[..start + tag.len() - before.len()])
    }
}
