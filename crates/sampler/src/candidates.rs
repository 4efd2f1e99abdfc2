//! The tokens that are still in the running.

use std::fmt;

use crate::select::{self, Rank};
use crate::softmax::{REMOVED, Softmax, checked_max, is_valid, lane_sum};
use crate::{SampleError, StageError, draw};

/// The tokens that can still be chosen at a position, with their logits.
///
/// A stage may change logits and remove tokens. It cannot bring one back: whatever it writes for a removed
/// token is ignored, which is why constraints and bans hold under any stage. A logit of minus infinity removes
/// its token; NaN or plus infinity fails the request.
pub struct Candidates {
    vocabulary_size: usize,
    /// One for each slot, in order of id. A removed token either has no slot or holds `REMOVED`.
    logits: Vec<f32>,
    /// Each slot's id once the set is sparse. While it is dense, a slot is its id.
    ids: Vec<u32>,
    dense: bool,
    /// Caches, which any change to `logits` clears. `weights` is current while `softmax` is.
    max: Option<f32>,
    softmax: Option<Softmax>,
    weights: Vec<f32>,
    /// The probability that the candidates hold together: 1, less what was removed since it was last renormalized.
    pub(crate) mass: f64,
    /// The first invalid logit that a stage tried to write.
    pub(crate) invalid: Option<(u32, f32)>,
    slots: Vec<u32>,
    head: Vec<Rank>,
    line: Vec<(Rank, u64)>,
    block_sums: Vec<f64>,
}

impl Candidates {
    /// The number of token ids, removed or not.
    pub fn vocabulary_size(&self) -> usize {
        self.vocabulary_size
    }

    /// How many candidates are left.
    pub fn len(&self) -> usize {
        select::count(&self.logits, |logit| logit != REMOVED)
    }

    /// Whether every token has been removed, which ends the reply as a dead end.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Each candidate's id and logit, in order of id.
    pub fn iter(&self) -> impl Iterator<Item = (u32, f32)> {
        let slots = self.logits.iter().enumerate().filter(|&(_, &logit)| logit != REMOVED);
        slots.map(|(slot, &logit)| (self.id(slot), logit))
    }

    /// Each candidate's id and probability, in order of id. They sum to 1.
    pub fn probabilities(&mut self) -> impl Iterator<Item = (u32, f64)> {
        let total = self.softmax().total;
        let this = &*self;
        let slots = (0..this.logits.len()).filter(|&slot| this.logits[slot] != REMOVED);
        slots.map(move |slot| (this.id(slot), f64::from(this.weights[slot]) / total))
    }

    /// A token's logit, or `None` if it is not a candidate.
    pub fn logit(&self, id: u32) -> Option<f32> {
        self.slot(id).map(|slot| self.logits[slot])
    }

    /// Changes one token's logit, if it is a candidate.
    pub fn update(&mut self, id: u32, change: impl FnOnce(f32) -> f32) {
        if let Some(slot) = self.slot(id) {
            self.write(slot, change(self.logits[slot]));
        }
    }

    /// Changes every candidate's logit, given its id and its logit.
    pub fn update_all(&mut self, mut change: impl FnMut(u32, f32) -> f32) {
        for slot in 0..self.logits.len() {
            if self.logits[slot] != REMOVED {
                self.write(slot, change(self.id(slot), self.logits[slot]));
            }
        }
    }

    /// Keeps the candidates for whose id and logit `keep` is true.
    pub fn retain(&mut self, mut keep: impl FnMut(u32, f32) -> bool) {
        self.update_all(|id, logit| if keep(id, logit) { logit } else { REMOVED });
    }

    /// Keeps the `k` likeliest. A tie goes to the lowest id.
    pub fn keep_likeliest(&mut self, k: usize) {
        if k < self.logits.len() {
            select::likeliest(&self.logits, k, &mut self.head);
            self.slots.clear();
            self.slots.extend(self.head.iter().map(|rank| rank.slot()));
            self.slots.sort_unstable();
            self.keep_slots();
        }
    }

    /// A logit for every id, with minus infinity for the removed tokens.
    pub fn to_dense(&self) -> Vec<f32> {
        let mut row = vec![REMOVED; self.vocabulary_size];
        self.iter().for_each(|(id, logit)| row[id as usize] = logit);
        row
    }

    /// Takes each candidate's logit from a row like that of [`to_dense`](Self::to_dense).
    ///
    /// # Errors
    /// If the row does not have one logit for every id.
    pub fn set_dense(&mut self, row: &[f32]) -> Result<(), StageError> {
        if row.len() != self.vocabulary_size {
            let (given, size) = (row.len(), self.vocabulary_size);
            return Err(format!("it gave {given} logits, but the vocabulary has {size} tokens").into());
        }
        self.update_all(|id, _| row[id as usize]);
        Ok(())
    }
}

// Neither `Default` nor `Clone`: with a second set, a stage could swap removed tokens back in.
impl Candidates {
    pub(crate) fn new() -> Self {
        Self {
            vocabulary_size: 0,
            logits: Vec::new(),
            ids: Vec::new(),
            dense: true,
            max: None,
            softmax: None,
            weights: Vec::new(),
            mass: 1.0,
            invalid: None,
            slots: Vec::new(),
            head: Vec::new(),
            line: Vec::new(),
            block_sums: Vec::new(),
        }
    }

    /// Starts a position with every token that has a finite logit.
    pub(crate) fn load(&mut self, logits: &[f32]) -> Result<(), SampleError> {
        self.logits.clear();
        self.logits.extend_from_slice(logits);
        (self.vocabulary_size, self.dense, self.mass, self.invalid) = (logits.len(), true, 1.0, None);
        self.softmax = None;
        self.max = Some(checked_max(&self.logits)?);
        Ok(())
    }

    fn id(&self, slot: usize) -> u32 {
        if self.dense { slot as u32 } else { self.ids[slot] }
    }

    fn slot(&self, id: u32) -> Option<usize> {
        let slot = if self.dense { id as usize } else { self.ids.binary_search(&id).ok()? };
        (*self.logits.get(slot)? != REMOVED).then_some(slot)
    }

    fn write(&mut self, slot: usize, logit: f32) {
        if is_valid(logit) {
            self.logits_mut()[slot] = logit;
        } else {
            self.invalid = self.invalid.or(Some((self.id(slot), logit)));
        }
    }

    /// A logit for each slot, where removed tokens may be among them as `REMOVED`.
    pub(crate) fn logits(&self) -> &[f32] {
        &self.logits
    }

    pub(crate) fn logits_mut(&mut self) -> &mut [f32] {
        (self.max, self.softmax) = (None, None);
        &mut self.logits
    }

    /// Lowers or raises a logit, but never so far that the token is removed or a temperature overflows it.
    pub(crate) fn nudge(&mut self, id: u32, change: impl FnOnce(f32) -> f32) {
        self.update(id, |logit| change(logit).clamp(-1e30, 1e30));
    }

    pub(crate) fn divide(&mut self, divisor: f32) {
        let max = self.max();
        self.logits_mut().iter_mut().for_each(|logit| *logit /= divisor);
        self.max = Some(max / divisor);
    }

    /// `REMOVED` when there are no candidates.
    pub(crate) fn max(&mut self) -> f32 {
        *self.max.get_or_insert_with(|| pellucid_kernels::max(&self.logits))
    }

    pub(crate) fn softmax(&mut self) -> Softmax {
        let max = self.max();
        *self.softmax.get_or_insert_with(|| Softmax::new(&self.logits, max, &mut self.weights))
    }

    /// The ids and logits of the `k` likeliest, likeliest first.
    pub(crate) fn ranked(&mut self, k: usize) -> Vec<(u32, f32)> {
        let mut ranked = select::ranked(&self.logits, k, &mut self.head);
        ranked.iter_mut().for_each(|(slot, _)| *slot = self.id(*slot as usize));
        ranked
    }

    /// Keeps one candidate. What it held goes into `mass` only if it is already known, since nothing but the
    /// step record can still depend on that.
    pub(crate) fn keep_only(&mut self, id: u32) {
        self.slots.clear();
        self.slots.extend(self.slot(id).map(|slot| slot as u32));
        if self.softmax.is_some() { self.keep_slots() } else { self.compact() }
    }

    /// Removes the `k` likeliest, and leaves a dense set dense.
    pub(crate) fn remove_likeliest(&mut self, k: usize) {
        let before = self.softmax();
        select::likeliest(&self.logits, k, &mut self.head);
        self.head.iter().for_each(|rank| self.logits[rank.slot() as usize] = REMOVED);
        (self.max, self.softmax) = (None, None);
        self.mass *= self.softmax().share_of(&before);
    }

    pub(crate) fn keep_at_least(&mut self, floor: f32) {
        select::at_least(&self.logits, floor, &mut self.slots);
        self.keep_slots();
    }

    /// Lines up the candidates at or above `floor` by `score`, highest first, and keeps them until their
    /// renormalized probabilities reach `share`. If they fall short it changes nothing, and returns false.
    pub(crate) fn keep_to_reach(&mut self, share: f64, floor: f32, score: impl Fn(f32) -> f32) -> bool {
        let target = select::fixed(share * self.softmax().total);
        select::at_least(&self.logits, floor, &mut self.slots);
        let rank = |slot: u32| Rank::new(score(self.logits[slot as usize]), slot);
        let mass = |slot: u32| select::fixed(self.weights[slot as usize].into());
        self.line.clear();
        self.line.extend(self.slots.iter().map(|&slot| (rank(slot), mass(slot))));
        let Some(last) = select::reach(&mut self.line, target) else { return false };
        self.slots.retain(|&slot| rank(slot) <= last);
        self.keep_slots();
        true
    }

    /// Keeps `slots`, and takes the probability of the others out of `mass`.
    fn keep_slots(&mut self) {
        let total = self.softmax().total;
        if self.slots.len() == self.logits.len() {
            return;
        }
        for (to, &from) in self.slots.iter().enumerate() {
            self.weights[to] = self.weights[from as usize];
        }
        self.mass *= (lane_sum(&self.weights[..self.slots.len()], f64::from) / total).min(1.0);
        self.compact();
    }

    /// Makes the set sparse, with only `slots`, which ascend.
    fn compact(&mut self) {
        for (to, from) in self.slots.iter_mut().enumerate() {
            self.logits[to] = self.logits[*from as usize];
            if !self.dense {
                *from = self.ids[*from as usize];
            }
        }
        self.logits.truncate(self.slots.len());
        std::mem::swap(&mut self.ids, &mut self.slots);
        (self.dense, self.max, self.softmax) = (false, None, None);
    }

    /// The candidate at `fraction` of the way through the probabilities, in order of id.
    pub(crate) fn pick(&mut self, fraction: f64) -> u32 {
        self.softmax();
        let slot = draw::invert(&self.weights[..self.logits.len()], fraction, &mut self.block_sums);
        self.id(slot)
    }
}

impl fmt::Debug for Candidates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Candidates").field("len", &self.len()).finish_non_exhaustive()
    }
}
