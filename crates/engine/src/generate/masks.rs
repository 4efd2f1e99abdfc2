//! All that limits one draw, ahead of the sampler's stages.

use pellucid_sampler::{Mask, MaskRule};

use super::outline::Section;
use super::trial::Trial;
use super::writer::Writer;
use crate::Result;

/// The masks of one draw, in order, each under the name that a trace shows.
#[derive(Default)]
pub(super) struct Masks(pub Vec<Mask<'static>>);

impl Masks {
    /// How many of the first masks confidence is taken under. A token that a ban or the budget forced must
    /// not look certain.
    pub fn counted_in_confidence(&self) -> usize {
        self.0.iter().take_while(|mask| matches!(mask.name, "constraint" | "token_healing")).count()
    }

    fn add(&mut self, name: &'static str, rule: MaskRule, numbers: impl Into<Vec<u32>>) {
        self.0.push(Mask { name, rule, numbers: numbers.into() });
    }
}

impl Writer {
    pub(super) fn masks(&mut self) -> Result<Masks> {
        let (index, mut other_ways, run_ons) = (self.transcript.len(), self.other_ways_on(), self.run_ons());
        let guard = self.guard.masks(self.left())?;
        other_ways.extend(run_ons.iter().filter(|it| guard.allows(it.stem)).map(|it| it.token));
        let mut masks = Masks::default();

        if let Some(healing) = self.recipe.healing.as_ref().filter(|_| index == 0) {
            masks.add("token_healing", MaskRule::Only, healing.allowed(&guard));
        } else {
            if let Section::Markup(script, done) = self.section {
                let name = if self.section.is_of_a_call() { "tool_call" } else { "thinking" };
                masks.add(
                    name,
                    MaskRule::Only,
                    [&self.recipe.outline.script(script).tokens[done..=done], &other_ways].concat(),
                );
            }
            if let Some(mut allowed) = guard.constraint.filter(|_| self.trial != Trial::UnderWay) {
                other_ways.iter().for_each(|&token| allowed[token as usize / 32] |= 1 << (token % 32));
                masks.add("constraint", MaskRule::Allowed, allowed);
            }
            guard.bans.into_iter().for_each(|allowed| masks.add("bans", MaskRule::Allowed, allowed));
            guard.closing.into_iter().for_each(|allowed| masks.add("closing", MaskRule::Allowed, allowed));
        }
        if let Some((name, ends)) = self.forbidden_ends() {
            masks.add(name, MaskRule::Forbidden, ends);
        }
        if let Some(&given) = self.recipe.settings.start_token_ids.get(index) {
            masks.add("start_token_ids", MaskRule::Only, [given]);
        }
        Ok(masks)
    }

    /// The tokens that may not end the reply yet, and the name of the reason.
    fn forbidden_ends(&self) -> Option<(&'static str, Vec<u32>)> {
        let (settings, ends) = (&self.recipe.settings, self.recipe.tokenizer.end_ids());
        let ends: &[u32] = &ends.iter().copied().filter(|&end| !self.is_own_markup(end)).collect::<Vec<_>>();
        match self.section {
            Section::Call | Section::Markup(..) => None,
            _ if self.transcript.len() < settings.min_tokens => {
                Some(("min_tokens", [ends, &settings.stop_token_ids].concat()))
            }
            Section::Thought if self.recipe.outline.is_constrained() => Some(("thinking", ends.to_vec())),
            Section::Form if settings.ignore_eos => Some(("ignore_eos", ends.to_vec())),
            _ => None,
        }
    }
}
