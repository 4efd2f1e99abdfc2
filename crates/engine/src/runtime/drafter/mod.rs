//! A smaller model that guesses the running sequences' next tokens, in a phase before each pass is planned.
//!
//! A guess is drawn as the sequence itself would draw, with the same random number, but from the draft model's
//! logits. It then is a draft like any other, so nothing here can change a reply.

mod follower;
mod pace;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use pellucid_model::{Forward, ForwardOutput, PAGE_TOKENS, Span};
use pellucid_sampler::{Scratch, score};

use self::follower::Follower;
use self::pace::{Pace, Prices};
use super::memory::Memory;
use super::scheduler::{MAX_ROWS_WITH_DRAFTS, Share};
use super::slot::Slot;
use super::{Capacity, Guesser};

/// A model to draft with.
pub(crate) struct DraftModel {
    pub model: Box<dyn Forward>,
    /// The bytes that it reads for a token, over those that the model does.
    pub size_ratio: f64,
}

pub(super) struct Drafter {
    model: Box<dyn Forward>,
    memory: Memory,
    /// The most tokens in a view, which leaves room for its guesses.
    longest: usize,
    prefill_chunk: usize,
    /// By their slots' seniority.
    followers: BTreeMap<u64, Follower>,
    pace: Pace,
    /// What the coming pass's guesses took.
    spent: Duration,
    output: ForwardOutput,
    /// One row, as long as the model's own.
    logits: Vec<f32>,
    scratch: Scratch,
}

/// A sequence that is being guessed for.
struct Draft {
    slot: usize,
    follower: u64,
    room: usize,
    /// The chance that all of `tokens` are right.
    reach: f64,
    tokens: Vec<u32>,
    guesser: Option<Guesser>,
}

impl Drafter {
    pub fn new(DraftModel { model, size_ratio }: DraftModel, capacity: &Capacity, vocab: usize) -> Self {
        let memory = Memory::within(capacity, model.shape(), &[]);
        let longest = model.shape().context.min(memory.longest().saturating_mul(PAGE_TOKENS));
        Self {
            model,
            memory,
            longest: longest.saturating_sub(MAX_ROWS_WITH_DRAFTS),
            prefill_chunk: capacity.prefill_chunk,
            followers: BTreeMap::new(),
            pace: Pace::new(size_ratio),
            spent: Duration::ZERO,
            output: ForwardOutput::default(),
            logits: vec![f32::NEG_INFINITY; vocab],
            scratch: Scratch::default(),
        }
    }

    /// Gives drafts to the sequences for which that is likely to pay.
    pub fn propose(&mut self, running: &mut [Slot]) {
        let began = Instant::now();
        let ready: Vec<_> = (0..running.len()).filter(|&slot| running[slot].account.may_run()).collect();
        // A pass that reads a prompt has no rows to spare.
        let is_decoding = !ready.is_empty() && ready.iter().all(|&slot| running[slot].missing() == 1);
        if is_decoding && let Some(prices) = self.pace.prices(ready.len()) {
            let most = MAX_ROWS_WITH_DRAFTS / ready.len() - 1;
            let mut drafts: Vec<_> =
                ready.iter().filter_map(|&slot| self.begin(slot, &running[slot], most, prices)).collect();
            while self.guess(&mut drafts, running, prices) {}
            for draft in drafts.iter().filter(|draft| !draft.tokens.is_empty()) {
                running[draft.slot].task.set_draft(&draft.tokens);
            }
        }
        self.spent = began.elapsed();
    }

    /// Notes what the model's pass took.
    pub fn note_pass(&mut self, plan: &[Share], running: &[Slot], time: Duration) {
        let (spent, seconds) = (std::mem::take(&mut self.spent).as_secs_f64(), time.as_secs_f64());
        if plan.iter().any(|share| running[share.slot].missing() > 1) {
            return self.pace.note_prefill(seconds);
        }
        let has_guesses = |share: &&Share| {
            self.followers.get(&running[share.slot].seniority).is_some_and(|it| !it.guesses.is_empty())
        };
        let drafted = |share: &Share| share.count - 1;
        let rows = [plan.iter().map(drafted).sum(), plan.iter().filter(has_guesses).map(drafted).sum()];
        self.pace.note_decode(plan.len(), rows, spent, seconds);
    }

    /// After a pass: learns how the guesses did, and lets go of the sequences that no longer run.
    pub fn review(&mut self, running: &[Slot]) {
        self.followers.retain(|&seniority, follower| {
            let Some(slot) = running.iter().find(|slot| slot.seniority == seniority) else {
                self.memory.release(&mut follower.past);
                return false;
            };
            let need = slot.task.need();
            self.pace.note_accepted(follower.learn(&need.tokens[..need.required()]));
            true
        });
        self.memory.pages.trim();
        self.memory.update(self.model.cache());
    }

    fn begin(&mut self, index: usize, slot: &Slot, most: usize, prices: Prices) -> Option<Draft> {
        let (need, room) = (slot.task.need(), slot.task.draft_room().min(most));
        let follower = self.followers.entry(slot.seniority).or_insert_with(Follower::new);
        let (vocab, limits) = (self.model.shape().vocab, [prices.catch_up, self.longest]);
        let is_worthwhile = room > 0 && follower.odds.next * prices.token > prices.row;
        (is_worthwhile && follower.look_at(&need.tokens[..need.required()], &self.memory, vocab, limits))
            .then(|| Draft {
                slot: index,
                follower: slot.seniority,
                room,
                reach: 1.0,
                tokens: Vec::new(),
                guesser: None,
            })
    }

    /// Adds one token to each draft that is worth it. False if a pass of the draft model would not pay.
    fn guess(&mut self, drafts: &mut [Draft], running: &[Slot], prices: Prices) -> bool {
        let followers = &self.followers;
        let gain =
            |draft: &Draft| draft.reach * followers[&draft.follower].odds.next * prices.token - prices.row;
        let mut open: Vec<_> =
            drafts.iter_mut().filter(|draft| draft.tokens.len() < draft.room && gain(draft) > 0.0).collect();
        if open.iter().map(|draft| gain(draft)).sum::<f64>() <= prices.step {
            return false;
        }
        open.retain_mut(|draft| self.catch_up(draft));
        let shares: Vec<_> =
            open.iter().map(|draft| (draft.follower, self.missing(draft.follower))).collect();
        let began = Instant::now();
        self.run(&shares, 1);
        if !shares.is_empty() && shares.iter().all(|&(_, count)| count <= 2) {
            self.pace.note_step(began.elapsed().as_secs_f64());
        }

        let vocab = self.model.shape().vocab;
        for (draft, row) in open.into_iter().zip(self.output.logits.chunks_exact(vocab)) {
            let shared = vocab.min(self.logits.len());
            self.logits[..shared].copy_from_slice(&row[..shared]);
            let guesser = draft.guesser.get_or_insert_with(|| running[draft.slot].task.guesser());
            let guess = guesser(&self.logits, &mut self.scratch)
                .and_then(|token| Some((token, score(row, token, 0, &mut self.scratch).ok()?.logprob.exp())));
            let (Some((token, confidence)), Some(follower)) =
                (guess, self.followers.get_mut(&draft.follower))
            else {
                draft.room = 0;
                continue;
            };
            follower.add_guess(token, confidence);
            draft.reach *= follower.odds.of(confidence);
            if draft.reach * prices.token > prices.row {
                draft.tokens.push(token);
            } else {
                draft.room = 0;
            }
        }
        true
    }

    /// Computes a view until one pass can finish it. Without the memory for that, the draft ends.
    fn catch_up(&mut self, draft: &mut Draft) -> bool {
        while let Some(follower) = self.followers.get_mut(&draft.follower) {
            let (past, need) = follower.past_and_need();
            if !self.memory.follow(past, &need) {
                self.memory.release(past);
                break;
            }
            let count =
                past.next_mark().map_or(self.prefill_chunk, |mark| self.prefill_chunk.min(mark - past.len()));
            if count >= self.missing(draft.follower) {
                return true;
            }
            self.run(&[(draft.follower, count)], 0);
        }
        draft.room = 0;
        false
    }

    fn missing(&self, follower: u64) -> usize {
        self.followers[&follower].need().required() - self.followers[&follower].past.len()
    }

    /// One pass, over so many tokens of each of these followers.
    fn run(&mut self, shares: &[(u64, usize)], logit_rows: usize) {
        if shares.is_empty() {
            return;
        }
        self.memory.update(self.model.cache());
        let span = |&(id, count): &(u64, usize)| {
            let follower = &self.followers[&id];
            let (tokens, start) = (follower.need().tokens, follower.past.len());
            let state = follower.past.state_span(start + count, tokens.len(), follower.guesses.len());
            Span {
                tokens: &tokens[start..][..count],
                start,
                pages: follower.past.pages(),
                state,
                logit_rows,
                ..Span::default()
            }
        };
        let batch: Vec<_> = shares.iter().map(span).collect();
        self.model.forward(&batch, &mut self.output);
        let commits: Vec<_> = batch.iter().map(|span| span.state.commit).collect();
        for (&(id, count), commit) in shares.iter().zip(commits) {
            if let Some((past, need)) = self.followers.get_mut(&id).map(Follower::past_and_need) {
                self.memory.record(past, &need.tokens[past.len()..][..count], commit);
            }
        }
    }
}
