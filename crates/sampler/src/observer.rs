//! Writes down what the sampler does, as far as that is wanted.

use crate::softmax::Softmax;
use crate::{
    CandidateRecord, Candidates, Confidence, Logprobs, Sample, StageEffect, Step, TokenLogprob, Wanted,
};

/// A distribution at one moment, with its likeliest tokens.
struct View {
    softmax: Softmax,
    ranked: Vec<(u32, f32)>,
}

impl View {
    fn of(candidates: &mut Candidates, depth: usize) -> Self {
        Self { softmax: candidates.softmax(), ranked: candidates.ranked(depth) }
    }

    fn top(&self, n: usize) -> &[(u32, f32)] {
        &self.ranked[..n.min(self.ranked.len())]
    }

    fn margin(&self) -> f64 {
        let probability = |place| self.ranked.get(place).map_or(0.0, |&(_, x)| self.softmax.probability(x));
        probability(0) - probability(1)
    }

    fn candidate(&self, id: u32, logit: f32) -> CandidateRecord {
        let model_probability = self.softmax.probability(logit);
        CandidateRecord { id, logit, model_probability, final_probability: 0.0, removed_by: None }
    }
}

/// Watches one position. It fills the candidates' caches, and changes nothing that the token depends on.
pub(crate) struct Observer {
    wanted: Wanted,
    model: View,
    /// After the masks that confidence counts, if there are any.
    allowed: Option<View>,
    stages: Vec<StageEffect>,
    watched: Vec<CandidateRecord>,
    /// How many candidates the last mask or stage left.
    kept: usize,
    /// The share of the model's probability that the masks so far have left.
    unmasked: f64,
}

impl Observer {
    /// Looks at the model's own logits. `None` if nothing is wanted.
    pub fn start(wanted: Wanted, candidates: &mut Candidates) -> Option<Self> {
        if wanted == Wanted::default() {
            return None;
        }
        let depth = wanted.logprobs.max(wanted.trace).unwrap_or(0).max(2);
        let model = View::of(candidates, depth);
        let watched = model.top(wanted.trace.unwrap_or(0));
        let watched = watched.iter().map(|&(id, logit)| model.candidate(id, logit)).collect();
        let kept = wanted.trace.map_or(0, |_| candidates.len());
        Some(Self { wanted, model, allowed: None, stages: Vec::new(), watched, kept, unmasked: 1.0 })
    }

    /// `applied` counts the masks so far, this one included.
    pub fn after_mask(&mut self, name: &str, applied: usize, candidates: &mut Candidates) {
        if self.wanted.confidence.is_some_and(|counted| applied <= counted) {
            self.allowed = Some(View::of(candidates, 2));
        }
        if self.wanted.trace.is_some() {
            let unmasked = candidates.softmax().share_of(&self.model.softmax);
            self.after_stage(name, self.unmasked - unmasked, candidates);
            self.unmasked = unmasked;
        }
    }

    pub fn after_stage(&mut self, name: &str, removed_mass: f64, candidates: &mut Candidates) {
        if self.wanted.trace.is_none() {
            return;
        }
        let kept = candidates.len();
        // A difference of two sums is left with their rounding, even when nothing was removed.
        let removed_mass = if kept == self.kept { 0.0 } else { removed_mass.max(0.0) };
        let entropy_bits = candidates.softmax().entropy_bits();
        self.stages.push(StageEffect { name: name.to_owned(), kept, removed_mass, entropy_bits });
        self.kept = kept;
        for candidate in &mut self.watched {
            if candidate.removed_by.is_none() && candidates.logit(candidate.id).is_none() {
                candidate.removed_by = Some(name.to_owned());
            }
        }
    }

    /// Adds what was wanted to `sample`, given the `logits` of the model.
    pub fn finish(
        mut self,
        sample: &mut Sample,
        logits: &[f32],
        draw: Option<f64>,
        candidates: &mut Candidates,
    ) {
        let (token, model) = (sample.token, &self.model);
        let logit = logits[token as usize];
        let (logprob, margin) = (model.softmax.logprob(logit), model.margin());
        sample.logprobs = self.wanted.logprobs.map(|n| {
            let top = TokenLogprob::list(model.top(n), &model.softmax);
            Logprobs { logprob, top }
        });
        sample.confidence = self.wanted.confidence.map(|_| {
            let allowed = self.allowed.as_ref();
            let masked_mass = allowed.map_or(0.0, |allowed| 1.0 - allowed.softmax.share_of(&model.softmax));
            let View { softmax, ranked } = allowed.unwrap_or(model);
            let runner_up = ranked.iter().map(|&(id, _)| id).find(|&id| id != token);
            Confidence { probability: softmax.probability(logit), logprob, runner_up, masked_mass }
        });
        let Some(listed) = self.wanted.trace else { return };
        if self.watched.iter().all(|candidate| candidate.id != token) {
            self.watched.push(model.candidate(token, logit));
        }
        let last = candidates.softmax();
        for candidate in &mut self.watched {
            candidate.final_probability = candidates.logit(candidate.id).map_or(0.0, |x| last.probability(x));
        }
        let survivors = candidates.ranked(listed).into_iter().map(|(id, logit)| CandidateRecord {
            final_probability: last.probability(logit),
            ..model.candidate(id, logits[id as usize])
        });
        sample.step = Some(Step {
            survivors: survivors.collect(),
            token,
            logprob,
            margin,
            model_entropy_bits: model.softmax.entropy_bits(),
            final_entropy_bits: last.entropy_bits(),
            kept: self.kept,
            stages: self.stages,
            candidates: self.watched,
            draw,
        });
    }
}
