//! Whole labels, scored instead of written: how likely is "this label, then the end of the turn"?
//!
//! Writing under `choice` decides at the first token where two labels part, and never sees the rest. Here each
//! label is a task that reads its own tokens after the prompt. The tasks share the prompt's pages and a pass.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use pellucid_constraint::Verdict;
use pellucid_model::Intervention;
use pellucid_problem::{Problem, counted, excerpt, grouped};
use pellucid_sampler::{DrawKey, History, Mask, MaskRule, Position, Sampler, Scratch, Wanted, score};

use super::Recipe;
use super::outlet::{Finished, Outlet};
use crate::runtime::{Flow, Need, Pass, Task, lock};
use crate::{
    Choice, Confidence, Delta, Error, ErrorKind, Event, Logprob, Result, Settings, Step, StopCause, Token,
    Tokenizer, Warning, WarningCode,
};

/// Under this probability for all labels together, the model would rather have said something else.
const LITTLE_MASS: f64 = 0.01;

/// A request's labels in tokens.
#[derive(Clone)]
pub(crate) struct Labels {
    /// Follows the prompt and is not scored: the end of a thinking block that the template opened.
    lead_in: Vec<u32>,
    /// Whether a label's first token has SentencePiece's space, which is not part of the reply.
    spaced: bool,
    spellings: Vec<(String, Vec<u32>)>,
    ends: Vec<u32>,
}

impl Labels {
    /// A label is the whole answer, so a template that could start with thinking is asked not to.
    pub fn skip_thinking(tokenizer: &Tokenizer, settings: &mut Settings) {
        if settings.labels.is_some() && !settings.raw && tokenizer.template().is_some_and(|it| it.thinks()) {
            settings.chat_template_kwargs.entry("enable_thinking").or_insert(false.into());
        }
    }

    /// `None` if the request has no labels.
    pub fn new(recipe: &Recipe) -> Result<Option<Self>> {
        let Recipe { settings, tokenizer, .. } = recipe;
        let Some(labels) = &settings.labels else { return Ok(None) };
        let (lead_in, spaced) = (recipe.lead_in().to_vec(), recipe.answer_is_spaced());
        let ends = BTreeSet::from_iter(tokenizer.end_ids().iter().chain(&settings.stop_token_ids).copied());
        let ends = ends.into_iter().filter(|&id| (id as usize) < recipe.vocab).collect();
        let mut this = Self { lead_in, spaced, spellings: Vec::new(), ends };
        let mut seen = BTreeSet::new();
        for label in labels.iter().filter(|&label| seen.insert(label)) {
            this.spellings.push((label.clone(), this.spell(recipe, label)?));
        }
        Ok(Some(this))
    }

    /// The most tokens that follow the prompt.
    pub fn longest(&self) -> usize {
        self.lead_in.len() + self.spellings.iter().map(|(_, tokens)| tokens.len()).max().unwrap_or(0)
    }

    fn spell(&self, recipe: &Recipe, label: &str) -> Result<Vec<u32>> {
        let Recipe { settings, tokenizer, prompt, .. } = recipe;
        let about =
            |fault: &str| Problem::new(format!("`labels` has {:?}, which {fault}", excerpt(label, 60)));
        let (text, tokens) = recipe.spell_answer(label);
        let is_known = tokens.iter().all(|&id| (id as usize) < recipe.vocab);
        if !is_known || tokenizer.text().decode_bytes(&tokens) != text.as_bytes() {
            return Err(Error::invalid("labels", about("this model's vocabulary cannot spell")));
        }
        let length = counted(tokens.len(), "token");
        if let Some(most) = settings.max_tokens.filter(|&most| most < tokens.len()) {
            let problem = about(&format!("has {length}, but `max_tokens` is {most}")).about("labels");
            return Err(Error::invalid("max_tokens", problem.remedy("raise it, or leave it out")));
        }
        let room = settings.context.saturating_sub(prompt.token_ids.len() + self.lead_in.len());
        if tokens.len() > room {
            let problem = about(&format!("has {length}, but the context has room for {}", grouped(room)));
            let problem = problem.remedy("shorten the prompt").about("labels");
            return Err(Error::new(ErrorKind::ContextLength, problem).with_param("prompt"));
        }
        if self.is_banned(recipe, &tokens)? {
            return Err(Error::invalid(
                "labels",
                about("is banned").remedy("leave out the label, or the ban"),
            ));
        }
        Ok(tokens)
    }

    fn is_banned(&self, recipe: &Recipe, tokens: &[u32]) -> Result<bool> {
        let mut guard = recipe.guard.clone();
        for (index, &token) in tokens.iter().enumerate() {
            let skip = usize::from(self.spaced && index == 0);
            if recipe.settings.ban_token_ids.contains(&token)
                || guard.offer_part(token, skip, tokens.len() - index)? != Verdict::Accepted
            {
                return Ok(true);
            }
        }
        Ok(guard.finish(0)? != Verdict::Accepted)
    }

    /// One task a label. Together they end the request's `n` choices, which are all the same.
    pub(super) fn tasks(&self, recipe: &Arc<Recipe>, outlet: &Arc<Outlet>) -> Result<Vec<Box<dyn Task>>> {
        let shared = Arc::new(Scoring {
            labels: self.clone(),
            recipe: Arc::clone(recipe),
            outlet: Arc::clone(outlet),
            no_stages: Sampler::new(&Default::default(), recipe.tokenizer.vocabulary(), &[])?,
            results: Mutex::default(),
        });
        let task = |(label, (_, own)): (usize, &(String, Vec<u32>))| {
            let tokens = [&recipe.prompt.token_ids[..], &self.lead_in, own].concat();
            let row = tokens.len() - own.len() - 1;
            Box::new(LabelTask { label, tokens, row, score: Score::default(), shared: Arc::clone(&shared) })
                as _
        };
        Ok(self.spellings.iter().enumerate().map(task).collect())
    }
}

/// What the tasks of one request share.
struct Scoring {
    labels: Labels,
    recipe: Arc<Recipe>,
    outlet: Arc<Outlet>,
    /// Records a traced step. No stage acts on a label.
    no_stages: Sampler,
    /// By label, as each task ends.
    results: Mutex<BTreeMap<usize, Result<Score>>>,
}

/// What the model makes of one label.
#[derive(Default)]
struct Score {
    /// One for each of its tokens.
    logprobs: Vec<Logprob>,
    steps: Vec<Step>,
    /// Of the tokens and then the end.
    total: f64,
}

struct LabelTask {
    label: usize,
    tokens: Vec<u32>,
    /// The next position whose logits are wanted.
    row: usize,
    score: Score,
    shared: Arc<Scoring>,
}

impl LabelTask {
    fn read_token(&mut self, id: u32, logits: &[f32], scratch: &mut Scratch) -> Result<()> {
        let Scoring { labels, recipe, no_stages, .. } = &*self.shared;
        let Recipe { settings, tokenizer, .. } = &**recipe;
        let whole = tokenizer.token(id);
        let skip = usize::from(labels.spaced && self.score.logprobs.is_empty());
        let token = Token { bytes: whole.bytes[skip..].to_vec(), ..whole };
        if settings.trace > 0 {
            let masks = &[Mask { name: "labels", rule: MaskRule::Only, numbers: vec![id] }];
            let position = Position { logits, history: History::new(&[], 0), masks, key: DrawKey::default() };
            let wanted = Wanted { trace: Some(settings.trace), ..Wanted::default() };
            let step = no_stages.sample(&position, wanted, scratch)?.and_then(|sample| sample.step);
            self.score
                .steps
                .extend(step.map(|step| Step { draw: None, ..tokenizer.step(token.clone(), step) }));
        }
        let scored = score(logits, id, settings.top_logprobs, scratch)?;
        let top = tokenizer.top_logprobs(&scored.top);
        self.score.logprobs.push(Logprob { token, logprob: Some(scored.logprob), top });
        self.score.total += scored.logprob;
        Ok(())
    }

    fn read_end(&mut self, logits: &[f32], scratch: &mut Scratch) -> Result<()> {
        let each = self.shared.labels.ends.iter().map(|&id| Ok(score(logits, id, 0, scratch)?.logprob));
        let each: Vec<f64> = each.collect::<Result<_>>()?;
        if !each.is_empty() {
            self.score.total += log_sum_exp(&each);
        }
        Ok(())
    }
}

impl Task for LabelTask {
    fn need(&self) -> Need<'_> {
        Need { tokens: &self.tokens, drafted: 0, fresh_from: self.row, logits_from: self.row, taps: None }
    }

    fn intervention(&self) -> Option<&Intervention> {
        self.shared.recipe.intervention.as_deref()
    }

    fn advance(&mut self, pass: Pass<'_>) -> Result<Flow> {
        self.shared.outlet.note(&pass, pass.logits.len() > 0);
        for logits in pass.logits {
            let logits = &logits[..self.shared.recipe.vocab];
            match self.tokens.get(self.row + 1) {
                Some(&id) => self.read_token(id, logits, pass.scratch)?,
                None => return self.read_end(logits, pass.scratch).map(|()| Flow::Done),
            }
            self.row += 1;
        }
        Ok(Flow::Continue)
    }

    fn is_cancelled(&self) -> bool {
        self.shared.outlet.is_cancelled()
    }

    fn end(self: Box<Self>, outcome: Result<()>) {
        let Self { label, score, shared, .. } = *self;
        let mut results = lock(&shared.results);
        results.insert(label, outcome.map(|()| score));
        if results.len() == shared.labels.spellings.len() {
            shared.answer(std::mem::take(&mut *results).into_values().collect());
        }
    }
}

impl Scoring {
    fn answer(&self, scores: Result<Vec<Score>>) {
        let decided = scores.and_then(|scores| self.decide(scores));
        for index in 0..self.recipe.settings.n {
            let finished = decided.clone().map(|(choice, warning)| {
                let choice = Choice { index, ..choice };
                self.outlet.send(Event::Delta(Delta {
                    choice: index,
                    text: choice.text.clone(),
                    logprobs: choice.logprobs.clone().unwrap_or_default(),
                    steps: choice.trace.clone().unwrap_or_default(),
                    ..Delta::default()
                }));
                Some(Finished { choice, reasoning_tokens: 0, warnings: Vec::from_iter(warning) })
            });
            self.outlet.end_task(finished);
        }
    }

    /// The likeliest label is the reply. A tie goes to the first.
    fn decide(&self, mut scores: Vec<Score>) -> Result<(Choice, Option<Warning>)> {
        let (settings, spellings) = (&self.recipe.settings, &self.labels.spellings);
        let totals: Vec<f64> = scores.iter().map(|score| score.total).collect();
        let mass = log_sum_exp(&totals);
        if !mass.is_finite() {
            return Err(Error::invalid("labels", "the model gives all of the `labels` a probability of 0"));
        }
        let corrected = spellings.iter().zip(totals).map(|((label, _), total)| {
            settings.label_calibration.as_ref().map_or(total, |calibration| calibration.apply(label, total))
        });
        let corrected: Vec<f64> = corrected.collect();
        let whole = log_sum_exp(&corrected);
        let shares: Vec<f64> = corrected.iter().map(|logprob| libm::exp(logprob - whole)).collect();
        let best = (0..shares.len()).fold(0, |best, at| if shares[at] > shares[best] { at } else { best });

        let Score { logprobs, steps, .. } = scores.swap_remove(best);
        let sum: f64 = logprobs.iter().filter_map(|entry| entry.logprob).sum();
        let mean_logprob = sum / logprobs.len().max(1) as f64;
        let (text, token_ids) = spellings[best].clone();
        let choice = Choice {
            text,
            token_ids,
            stop_cause: StopCause::Constraint,
            logprobs: settings.logprobs.then_some(logprobs),
            trace: (settings.trace > 0).then_some(steps),
            confidence: Some(Confidence { value: shares[best], mean_logprob, ..Confidence::default() }),
            labels: Some(spellings.iter().map(|(label, _)| label.clone()).zip(shares).collect()),
            ..Choice::default()
        };
        let message = "the labels together have under 1% of the model's probability; a prompt that lists them, \
                       and asks for one alone, usually gets better shares";
        Ok((
            choice,
            (libm::exp(mass) < LITTLE_MASS).then(|| Warning::new(WarningCode::ConstraintMass, message)),
        ))
    }
}

/// The logarithm of the sum of probabilities that are given as logarithms.
fn log_sum_exp(logprobs: &[f64]) -> f64 {
    let most = logprobs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    if most == f64::NEG_INFINITY {
        return most;
    }
    most + libm::log(logprobs.iter().map(|logprob| libm::exp(logprob - most)).sum())
}
