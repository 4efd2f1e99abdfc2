//! The tokens that may be drawn at a step.

use super::Guard;
use crate::Error;
use crate::token_set::{TokenSet, has_bit};

/// After this many tokens have completed a ban at one point, all that would are masked at once. That takes
/// milliseconds, and it is rare for a model to want even two.
const REFUSALS_BEFORE_FULL_MASK: usize = 8;

/// What may be drawn: the tokens that are in every mask that is present. Each has a bit for each of the
/// tokenizer's ids, bit `id % 32` of word `id / 32`.
#[derive(Clone, Debug, Default)]
pub struct Masks {
    /// What the constraint allows. It includes the EOS ids where the reply may end.
    pub constraint: Option<Vec<u32>>,
    /// What the bans allow, as far as is known before the draw.
    pub bans: Option<Vec<u32>>,
    /// The next token of a JSON value's ending, while the reply is being steered along it.
    pub closing: Option<Vec<u32>>,
}

impl Masks {
    /// Whether every mask has this token.
    pub fn allows(&self, token: u32) -> bool {
        [&self.constraint, &self.bans, &self.closing].into_iter().flatten().all(|mask| has_bit(mask, token))
    }
}

impl Guard {
    /// The masks for the next draw, when the reply may take `left` more tokens, this one included.
    pub fn masks(&mut self, left: usize) -> Result<Masks, Error> {
        self.rule_out_unless_it_fits(left);
        let closing = self.closing_mask();
        let constraint = self.constraint_mask(closing.is_some())?;
        // The ending is clear of the bans, even where it takes a token that a rewind would rather avoid.
        let bans = if closing.is_some() { None } else { self.ban_mask(left) };
        if !self.bans.is_empty() || self.has_unique_items() {
            let allowed = bans.as_ref().unwrap_or(&self.bans.usable);
            let has_choice =
                closing.is_none() && allowed.shares_several_with(constraint.as_ref().unwrap_or(allowed));
            self.here_mut().refusals.has_choice = has_choice;
        }
        let [constraint, bans, closing] = [constraint, bans, closing].map(|mask| mask.map(|set| set.0));
        Ok(Masks { constraint, bans, closing })
    }

    fn closing_mask(&self) -> Option<TokenSet> {
        let tokens = self.closing_tokens()?;
        let mut mask = TokenSet::empty(self.tokenizer.vocab_size());
        tokens.get(..1).unwrap_or(&self.eos).iter().for_each(|&token| mask.insert(token));
        // The caller's own masks can leave no way on after it, and it would then be offered for ever.
        self.here().refusals.completing.iter().for_each(|&token| mask.remove(token));
        Some(mask)
    }

    fn constraint_mask(&mut self, is_closing: bool) -> Result<Option<TokenSet>, Error> {
        let may_end = self.may_end()?;
        let is_shut = self.here().json.as_ref().is_some_and(|json| json.is_over() || json.is_impossible());
        let mut mask = match (self.written().map(|written| written.reading), &mut self.constrained) {
            (_, None) => return Ok(None),
            _ if is_shut => TokenSet::empty(self.tokenizer.vocab_size()),
            (Some(at), _) => self.notation_mask(at)?,
            (None, Some(constrained)) => constrained.parser.mask()?,
        };
        let json = self.here().json.as_ref();
        if !is_closing {
            json.iter().flat_map(|json| &json.dead_tokens).for_each(|&token| mask.remove(token));
        }
        if may_end {
            self.eos.iter().for_each(|&token| mask.insert(token));
        }
        Ok(Some(mask))
    }

    fn ban_mask(&mut self, left: usize) -> Option<TokenSet> {
        let refusals = &self.here().refusals;
        if refusals.clear.is_none() && refusals.completing.len() >= REFUSALS_BEFORE_FULL_MASK {
            self.here_mut().refusals.clear = Some(self.tokens_clear_of_bans(left));
        }
        let refusals = &self.here().refusals;
        let mut refused = refusals.completing.iter().chain(&refusals.avoided).peekable();
        if refused.peek().is_none() && !self.bans.has_token_ids {
            return None;
        }
        let mut mask = refusals.clear.as_ref().unwrap_or(&self.bans.usable).clone();
        refused.for_each(|&token| mask.remove(token));
        Some(mask)
    }

    fn tokens_clear_of_bans(&self, left: usize) -> TokenSet {
        TokenSet::matching(self.tokenizer.vocab_size(), |token| {
            let bytes = if self.eos.contains(&token) { &[] } else { self.tokenizer.reply_bytes(token) };
            // Markup ends a text, as the last token does.
            self.bans.usable.contains(token)
                && self.scan(bytes, if bytes.is_empty() { 0 } else { left }).is_ok()
        })
    }
}
