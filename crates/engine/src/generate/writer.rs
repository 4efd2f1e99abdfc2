//! From logits to the next token of one choice: mask, draw, have the guard judge it, see if that is the end.

use std::sync::Arc;

use pellucid_constraint::{Guard, Verdict};
use pellucid_sampler::{DrawKey, Position, Sample, Scratch, Wanted};

use super::Recipe;
use super::outline::{Script, Section};
use super::transcript::{Texts, Transcript};
use super::trial::Trial;
use crate::{OnLoop, Result, StopCause};

/// How a choice ended.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ending {
    pub cause: StopCause,
    pub closed_early: bool,
}

/// Writes one choice. What limits a draw is in `masks`, and the moves between sections are in
/// `sections` and `tags`.
#[derive(Clone)]
pub(super) struct Writer {
    pub recipe: Arc<Recipe>,
    pub choice: usize,
    pub transcript: Transcript,
    pub guard: Guard,
    /// Where the next token falls.
    pub section: Section,
    /// Where a constrained answer began, and the guard as it was then. At that point the model may still
    /// think or call a tool instead.
    pub fork: Option<(usize, Guard)>,
    pub trial: Trial,
    /// How many of the first tokens are final.
    pub released: usize,
}

impl Writer {
    pub fn new(recipe: &Arc<Recipe>, choice: usize, guard: Guard) -> Result<Self> {
        let mut writer = Self {
            recipe: Arc::clone(recipe),
            choice,
            transcript: Transcript::new(recipe),
            guard,
            section: Section::Thought,
            fork: None,
            trial: Trial::None,
            released: 0,
        };
        writer.begin()?;
        Ok(writer)
    }

    /// Tokens that the reply may still take.
    pub fn left(&self) -> usize {
        self.recipe.budget.tokens - self.transcript.len()
    }

    /// Takes the logits after the transcript, and either adds a token or cuts the transcript back.
    pub fn write(&mut self, logits: &[f32], scratch: &mut Scratch) -> Result<Option<Ending>> {
        if self.left() == 0 {
            return Ok(Some(self.end(self.recipe.budget.cause)));
        }
        let length = self.transcript.len();
        let mut opened_call = false;
        let (verdict, cause) = loop {
            // The number that chose to call would bias the draw that follows, so that has attempts of its own.
            let is_second_draw = opened_call || self.trial == Trial::Declined;
            let attempt = if is_second_draw { !self.guard.attempt() } else { self.guard.attempt() };
            let outcome = match self.draw(&logits[..self.recipe.vocab], attempt, scratch)? {
                Some(sample) if self.opens_bare_call(sample.token) => {
                    self.call()?;
                    opened_call = true;
                    continue;
                }
                Some(sample) if self.declines_call(sample.token)? => {
                    self.end_trial_with_answer()?;
                    (Verdict::Rewind { keep: self.transcript.len() }, None)
                }
                Some(sample) => self.offer(sample)?,
                None => (self.guard.back_off()?, None),
            };
            if outcome.0 != (Verdict::Rewind { keep: length }) {
                break outcome;
            }
        };
        match verdict {
            Verdict::Accepted => self.advance(cause),
            refusal => Ok(self.cut_back(refusal)),
        }
    }

    fn draw(&mut self, logits: &[f32], attempt: u32, scratch: &mut Scratch) -> Result<Option<Sample>> {
        let masks = self.masks()?;
        let Recipe { settings, sampler, reports_confidence, .. } = &*self.recipe;
        let wanted = Wanted {
            logprobs: settings.logprobs.then_some(settings.top_logprobs),
            confidence: reports_confidence.then(|| masks.counted_in_confidence()),
            trace: Some(settings.trace).filter(|&candidates| candidates > 0),
        };
        let key = DrawKey {
            seed: settings.seed,
            choice: self.choice as u32,
            index: self.transcript.len() as u64,
            attempt,
        };
        let position = Position { logits, history: self.transcript.history(), masks: &masks.0, key };
        Ok(sampler.sample(&position, wanted, scratch)?)
    }

    /// Has the guard judge a token, and writes it down if it passes. Says too if it is one that ends a reply.
    fn offer(&mut self, sample: Sample) -> Result<(Verdict, Option<StopCause>)> {
        let (recipe, token, left) = (Arc::clone(&self.recipe), sample.token, self.left());
        let other_header = self.other_headers().find(|&(next, _)| next == token);
        self.section = other_header.map_or(self.section, |(_, section)| section);
        let cause = self.ended_by(token)?;
        let is_silent =
            cause.is_some() || (recipe.tokenizer.end_ids().contains(&token) && !self.is_own_markup(token));
        // A control token has no text, unless it has a part to play here.
        let has_part =
            self.is_markup(token) || self.leaves_constraint(token) || self.section == Section::Call;
        let whole = match recipe.tokenizer.text() {
            _ if is_silent => &[],
            text if has_part => text.token_bytes(token),
            text => text.reply_bytes(token),
        };
        let skip = self.not_of_the_reply(whole);

        let verdict = if self.leaves_constraint(token) {
            self.leave_constraint(token)?
        } else if skip == whole.len() || self.is_markup(token) {
            self.guard.offer_markup(token)?
        } else if let Some(healing) = &recipe.healing
            && skip > 0
            && matches!(self.section, Section::Form | Section::Call)
        {
            self.guard.offer(healing.rest_of(token).unwrap_or(token), left)?
        } else {
            let stem = self.stem_of(token);
            self.guard.offer_part(stem, skip, left)?
        };
        if verdict == Verdict::Accepted {
            let may_stop = self.transcript.len() >= recipe.settings.min_tokens
                && !self.is_bound_for_json()
                && !self.is_markup(token);
            let bytes = self.up_to_tag_end(&whole[skip..]);
            let json = if self.section == Section::Call { self.guard.last_text() } else { &[] };
            let texts = Texts { bytes, spoken: self.spoken(bytes), json };
            self.transcript.push(sample, self.section, texts, may_stop);
        }
        Ok((verdict, cause))
    }

    fn ended_by(&mut self, token: u32) -> Result<Option<StopCause>> {
        let Recipe { settings, outline, tokenizer, .. } = &*self.recipe;
        let after_call = self.section == Section::Markup(Script::NextCall, 0);
        let is_end = tokenizer.end_ids().contains(&token) && !settings.ignore_eos;
        if !self.is_own_markup(token) && (is_end || after_call) {
            return Ok(Some(StopCause::Eos));
        }
        let stops = settings.stop_token_ids.contains(&token)
            && match self.section {
                Section::Text => true,
                Section::Thought => !outline.is_constrained(),
                Section::Form => !settings.requires_json() || self.guard.may_end()?,
                Section::Call | Section::Markup(..) => false,
            };
        Ok(stops.then_some(StopCause::StopToken))
    }

    /// How many of the first token's bytes belong to the prompt, or are SentencePiece's space before a turn.
    fn not_of_the_reply(&self, bytes: &[u8]) -> usize {
        let Recipe { settings, healing, tokenizer, .. } = &*self.recipe;
        let opens_turn = !settings.raw && !settings.continue_final_message && self.section == Section::Text;
        match healing {
            _ if self.transcript.len() > 0 => 0,
            Some(healing) => healing.prefix_len.min(bytes.len()),
            None => {
                usize::from(opens_turn && bytes.starts_with(b" ") && tokenizer.text().adds_space_prefix())
            }
        }
    }

    /// After an accepted token: ends the reply, or moves on and releases what has become final.
    fn advance(&mut self, ended_by_token: Option<StopCause>) -> Result<Option<Ending>> {
        let cut = self.transcript.stop_cut();
        let cause = match ended_by_token.or(cut.map(|_| StopCause::StopString)) {
            Some(cause) => Some(cause),
            None => self.next_section()?,
        };
        let Some(cause) = cause else {
            if self.trial != Trial::UnderWay {
                self.released = self.guard.release().min(self.transcript.clear_of_stops()).max(self.released);
            }
            return Ok(None);
        };
        match self.guard.finish(cut.unwrap_or(0))? {
            Verdict::Accepted => {
                self.transcript.cut(cut.unwrap_or(0));
                Ok(Some(self.end(cause)))
            }
            refusal => Ok(self.cut_back(refusal)),
        }
    }

    /// Does what the guard has done. A dead end ends the reply.
    fn cut_back(&mut self, refusal: Verdict) -> Option<Ending> {
        if let Verdict::Rewind { keep } | Verdict::DeadEnd { keep } = refusal
            && let Some(first_to_go) = self.transcript.entries.get(keep)
        {
            self.section = first_to_go.section;
            self.transcript.truncate(keep);
        }
        matches!(refusal, Verdict::DeadEnd { .. }).then(|| self.end(StopCause::DeadEnd))
    }

    fn end(&mut self, cause: StopCause) -> Ending {
        self.released = self.transcript.len();
        let closed_early = cause != StopCause::DeadEnd && self.guard.closed_early();
        let cause = match closed_early {
            true if self.must_leave_loop() => StopCause::Loop,
            true => self.recipe.budget.cause,
            false => cause,
        };
        Ending { cause, closed_early }
    }

    pub fn must_leave_loop(&self) -> bool {
        self.recipe.settings.on_loop == OnLoop::Stop && self.transcript.loops.cycle().is_some()
    }

    /// Up to `most` tokens that the markup or the constraint will force.
    pub fn forced_tokens(&mut self, most: usize) -> Vec<u32> {
        match self.section {
            Section::Markup(script, done) => {
                self.recipe.outline.script(script).tokens[done..].iter().copied().take(most).collect()
            }
            _ => self.guard.forced_tokens(most),
        }
    }
}
