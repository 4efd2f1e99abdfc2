//! What happens when a token would complete a banned text.
//!
//! Refusing only that token would leave `Americ` and a new ending. So the reply goes back to where the text
//! began and avoids the token that began it, and the model picks another word. That is a courtesy, and it is
//! bounded. The guarantee rests on the fallback alone: a token that completes a ban is never taken.

use super::{Guard, Verdict};
use crate::Error;
use crate::ban::Found;
use crate::token_set::TokenSet;

const REWINDS_TO_ONE_POINT: usize = 16;
/// A reply may rewind this often, and once more for every few tokens that it has released.
const FIRST_REWINDS: usize = 64;
const TOKENS_PER_REWIND: usize = 4;
/// How often a reply may step back from a point that has no way on.
const MOST_BACK_OFFS: usize = 256;

/// What the bans have ruled out at one point.
#[derive(Clone, Default)]
pub(super) struct Refusals {
    /// Tokens that complete a ban here, or after which every token does.
    pub completing: Vec<u32>,
    /// Tokens that began a banned text here. They might have gone on to something else.
    pub avoided: Vec<u32>,
    /// Every token that completes no ban here, once that has been worth working out.
    pub clear: Option<TokenSet>,
    /// Whether the last masks here left more than one token.
    pub has_choice: bool,
    /// Whether the avoided tokens had to be allowed again, because nothing else was left.
    avoidance_lifted: bool,
}

impl Refusals {
    fn can_avoid_another(&self) -> bool {
        self.has_choice && !self.avoidance_lifted && self.avoided.len() < REWINDS_TO_ONE_POINT
    }
}

impl Guard {
    /// Call this when the masks, with any of the sampler's own, left no token to draw.
    pub fn back_off(&mut self) -> Result<Verdict, Error> {
        let here = self.here_mut();
        if !here.refusals.avoided.is_empty() {
            here.refusals.avoided.clear();
            here.refusals.avoidance_lifted = true;
        } else if !here.json.as_mut().is_some_and(|json| json.steer_one_token()) {
            let hash = here.hash;
            self.dead_texts.insert(hash);
            return self.refuse_last_token();
        }
        Ok(self.draw_again())
    }

    /// Turns down `token`, which completes the banned text that was `found`.
    pub(super) fn reject_banned(&mut self, found: Found, token: u32) -> Result<Verdict, Error> {
        Ok(match self.rewind_to_start(found)? {
            Some(verdict) => verdict,
            None => self.refuse(token),
        })
    }

    /// Takes back enough of the reply that it no longer ends in the banned text that was `found`.
    pub(super) fn undo_ending(&mut self, found: Found) -> Result<Verdict, Error> {
        if self.released == self.len() {
            return Err(Error::Failed("the reply ends in a banned text, and has been released".into()));
        }
        self.rewind_to_start(found)?.map_or_else(|| self.refuse_last_token(), Ok)
    }

    pub(super) fn refuse(&mut self, token: u32) -> Verdict {
        self.here_mut().refusals.completing.push(token);
        self.draw_again()
    }

    pub(super) fn draw_again(&mut self) -> Verdict {
        let keep = self.len();
        self.spend_attempts(keep);
        Verdict::Rewind { keep }
    }

    /// Goes back to the first token of a banned text that had an alternative, unless the rewinds are spent.
    pub(super) fn rewind_to_start(&mut self, Found(offset): Found) -> Result<Option<Verdict>, Error> {
        let mut tokens = self.token_at(offset).max(self.floor)..self.len();
        let target = tokens.find(|&index| self.points[index].refusals.can_avoid_another());
        let has_rewinds = self.rewinds < FIRST_REWINDS + self.released / TOKENS_PER_REWIND;
        let Some(keep) = target.filter(|_| has_rewinds) else { return Ok(None) };
        self.rewinds += 1;
        let token = self.take_back(keep)?;
        self.here_mut().refusals.avoided.push(token);
        Ok(Some(Verdict::Rewind { keep }))
    }

    fn refuse_last_token(&mut self) -> Result<Verdict, Error> {
        if self.len() == self.floor || self.back_offs == MOST_BACK_OFFS {
            return Ok(self.dead_end());
        }
        self.back_offs += 1;
        let keep = self.len() - 1;
        let token = self.take_back(keep)?;
        self.here_mut().refusals.completing.push(token);
        Ok(Verdict::Rewind { keep })
    }

    /// Keeps none of the text that was being held back, which is the start of something banned.
    pub(super) fn dead_end(&mut self) -> Verdict {
        let keep = self.last_clean_point(self.floor);
        self.constrained = None;
        self.points.truncate(keep + 1);
        self.text.truncate(self.here().length);
        self.json_tokens = self.json_tokens.start.min(keep)..self.json_tokens.end.min(keep);
        (self.released, self.floor) = (keep, keep);
        Verdict::DeadEnd { keep }
    }

    /// Cuts the reply back to `keep` tokens, and returns the first that went.
    fn take_back(&mut self, keep: usize) -> Result<u32, Error> {
        let token = self.points[keep + 1].token;
        self.spend_attempts(keep);
        self.truncate(keep)?;
        Ok(token)
    }

    /// Counts the draws from index `first` to the present one as thrown away.
    fn spend_attempts(&mut self, first: usize) {
        let end = self.len() + 1;
        self.attempts.resize(self.attempts.len().max(end), 0);
        self.attempts[first..end].iter_mut().for_each(|attempt| *attempt += 1);
    }
}
