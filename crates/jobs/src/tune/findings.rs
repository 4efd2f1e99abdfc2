//! What the trials show.

use std::collections::HashSet;

use pellucid_engine::Usage;
use pellucid_problem::excerpt;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::cases::{BadRow, Case};
use super::stats::{self, Estimate};
use super::{Changes, LabelFigures, Plan, SettingRun, Trial};
use crate::job::as_text;

const THRESHOLDS: [f64; 11] = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99];
const MISSES_KEPT: usize = 10;

/// The result of tuning.
#[derive(Clone, Debug, Serialize)]
pub struct Findings {
    /// One for each setting, the baseline first.
    pub results: Vec<Outcome>,
    /// The setting that clearly beat every other one, if one did.
    pub winner: Option<Map<String, Value>>,
    /// The index of the setting that scored highest, on the rows that were not held out.
    pub best: usize,
    /// The indexes of the settings that it did not clearly beat.
    pub rivals: Vec<usize>,
    /// The good rows.
    pub rows: usize,
    /// How many of them were held out. If any were, the results are of those alone.
    pub held_out: usize,
    /// The seeds a row.
    pub repeat: usize,
    /// The replies that were generated this time, rather than found in the store.
    pub generated: usize,
    /// Rows that were left out, and rows that failed under some setting.
    pub errors: Vec<BadRow>,
    /// The name of the baseline's model.
    pub model: String,
    /// Its fingerprint.
    pub system_fingerprint: String,
}

/// How one setting did.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// The grid's values.
    pub settings: Map<String, Value>,
    /// The mean over rows.
    pub score: f64,
    /// Its 95% interval.
    pub interval: [f64; 2],
    /// This score minus the baseline's, row by row. The baseline has none.
    pub difference: Option<Estimate>,
    /// With a holdout: the score on the other rows, which the winner was chosen by.
    pub selection_score: Option<f64>,
    /// Distinct pairs of neighbouring tokens, as a share of all such pairs in the outputs.
    pub diversity: f64,
    /// The share of outputs that were cut, closed early, or stopped at a loop or a dead end.
    pub cut: f64,
    /// Tokens read.
    pub prompt_tokens: usize,
    /// Tokens written.
    pub completion_tokens: usize,
    /// What those tokens cost, for the caller to fill in.
    pub cost: Option<f64>,
    /// What each review threshold would do.
    pub review: Vec<Cutoff>,
    /// How well confidence tells right from wrong.
    pub separation: Separation,
    /// The wrong outputs that the model was surest of, which no threshold catches.
    pub misses: Vec<Miss>,
    /// The rows that scored lower or higher than under the baseline.
    #[serde(flatten)]
    pub changes: Changes,
    /// With `labels`: what it confuses, and how true its confidence is.
    pub labels: Option<LabelFigures>,
    /// After calibrating: the correction that was fitted, which every other figure includes.
    pub label_calibration: Option<Value>,
    /// After calibrating: the labels' figures before it.
    pub uncalibrated: Option<LabelFigures>,
    /// How fast it ran, over all the rows.
    pub speed: Speed,
    /// The fingerprint of its model.
    pub system_fingerprint: String,
}

/// How fast a setting ran.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Speed {
    /// Replies generated in a second. None if the store had them all, or they ran among another setting's.
    pub replies_per_s: Option<f64>,
    /// The median speed at which one reply was written among the others, when it was generated.
    pub decode_tokens_per_s: Option<f64>,
}

impl Speed {
    fn of(run: &SettingRun) -> Self {
        let generated = run.trials.iter().filter(|trial| trial.is_generated()).count();
        let mut rates: Vec<_> =
            run.trials.iter().map(|trial| trial.decode_tokens_per_s).filter(|&rate| rate > 0.0).collect();
        rates.sort_by(f64::total_cmp);
        Self {
            replies_per_s: run.seconds.filter(|_| generated > 0).map(|seconds| generated as f64 / seconds),
            decode_tokens_per_s: rates.get(rates.len() / 2).copied(),
        }
    }
}

/// What `--review-below` would do at one threshold. An error is an output that scored under 1.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Cutoff {
    /// The threshold.
    pub below: f64,
    /// The share of outputs whose confidence is under it.
    pub flagged: f64,
    /// The share of the errors that are among them, if there are any errors.
    pub caught: Option<f64>,
}

/// Areas under the ROC curve: 1 if every wrong answer ranks below every right one, and 0.5 by chance.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Separation {
    /// What was ranked: `fields` under the `json` scorer, and otherwise `outputs`.
    pub unit: &'static str,
    /// How many were right.
    pub right: usize,
    /// How many were wrong.
    pub wrong: usize,
    /// By each one's own confidence.
    pub confidence_auc: Option<f64>,
    /// By the mean logprob of its reply.
    pub mean_logprob_auc: Option<f64>,
}

/// A wrong output, cut to a length that a table can show.
#[derive(Clone, Debug, Serialize)]
pub struct Miss {
    /// The row's id.
    pub id: Value,
    /// What was expected.
    pub expected: String,
    /// What the model wrote.
    pub output: String,
    /// How sure it was.
    pub confidence: f64,
}

impl Findings {
    pub(super) fn new(plan: &Plan, cases: &[Case], runs: &[SettingRun], mut errors: Vec<BadRow>) -> Self {
        let settings: Vec<_> = plan.grid.0.iter().map(|setting| setting.values.clone()).collect();
        let trials = || runs.iter().flat_map(|run| &run.trials);
        let side = |held_out: bool| -> Vec<Vec<&Trial>> {
            let on_side = |trial: &&Trial| cases[trial.case].is_held_out == held_out;
            runs.iter().map(|run| run.trials.iter().filter(on_side).collect()).collect()
        };
        let chosen_on: Vec<_> = side(false).iter().map(|trials| row_scores(trials)).collect();
        let means: Vec<_> = chosen_on.iter().map(|scores| stats::mean(scores)).collect();
        let best =
            (0..means.len()).fold(0, |best, index| if means[index] > means[best] { index } else { best });
        // Testing the leader against each other setting needs no correction for their number: it must pass all.
        let is_rival = |&other: &usize| other != best && !stats::beats(&chosen_on[best], &chosen_on[other]);
        let rivals: Vec<_> = (0..settings.len()).filter(is_rival).collect();
        let winner = (settings.len() > 1 && rivals.is_empty()).then(|| settings[best].clone());

        let reported = side(plan.holdout.is_some());
        let baseline = row_scores(&reported[0]);
        let outcome = |(index, settings): (usize, _)| Outcome {
            selection_score: plan.holdout.map(|_| means[index]),
            changes: Changes::new(&reported[0], &reported[index], cases),
            speed: Speed::of(&runs[index]),
            label_calibration: (runs[index].calibration.as_ref())
                .map(|fitted| json!({"temperature": fitted.temperature, "bias": fitted.bias})),
            uncalibrated: runs[index].uncalibrated.clone(),
            system_fingerprint: runs[index].fingerprint.clone(),
            ..Outcome::new(settings, reported[index].as_slice(), (index > 0).then_some(&baseline), cases)
        };
        let mut seen = HashSet::new();
        let failures = trials().filter_map(|trial| trial.error.clone());
        errors.extend(failures.filter(|failure| seen.insert(failure.message.clone())));
        Self {
            results: settings.into_iter().enumerate().map(outcome).collect(),
            winner,
            best,
            rivals,
            rows: cases.len(),
            held_out: cases.iter().filter(|case| case.is_held_out).count(),
            repeat: plan.repeat,
            generated: trials().filter(|trial| trial.is_generated()).count(),
            errors,
            model: runs[0].model.clone(),
            system_fingerprint: runs[0].fingerprint.clone(),
        }
    }

    /// The conclusion, in a sentence.
    pub fn verdict(&self) -> String {
        let best = self.results[self.best].name();
        let rows = if self.held_out > 0 { " on the rows that were not held out" } else { "" };
        match self.rivals[..] {
            [] if self.winner.is_some() => {
                format!("winner: {best}, which clearly beat every other setting{rows}")
            }
            [] => "one setting was scored; give a grid to compare several".to_owned(),
            [rival] => {
                format!("no clear winner: {best} cannot be told from {}{rows}", self.results[rival].name())
            }
            _ => format!(
                "no clear winner: {best} cannot be told from {} other settings{rows}",
                self.rivals.len()
            ),
        }
    }
}

/// Each row's mean over its repeats.
pub(super) fn row_scores(trials: &[&Trial]) -> Vec<f64> {
    let mean =
        |repeats: &[&Trial]| repeats.iter().map(|trial| trial.score).sum::<f64>() / repeats.len() as f64;
    trials.chunk_by(|a, b| a.case == b.case).map(mean).collect()
}

fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

impl Outcome {
    fn new(
        settings: Map<String, Value>,
        trials: &[&Trial],
        baseline: Option<&Vec<f64>>,
        cases: &[Case],
    ) -> Self {
        let scores = row_scores(trials);
        let Estimate { mean: score, interval } = stats::of_scores(&scores);
        let answered: Vec<_> = trials.iter().copied().filter(|trial| trial.error.is_none()).collect();
        let mut usage = Usage::default();
        answered.iter().for_each(|trial| usage += trial.usage);
        let mut wrong: Vec<_> = answered.iter().copied().filter(|trial| trial.score < 1.0).collect();
        wrong.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));

        let under = |trials: &[&Trial], below| {
            share(trials.iter().filter(|trial| trial.confidence < below).count(), trials.len())
        };
        let cutoff = |below| Cutoff {
            below,
            flagged: under(&answered, below),
            caught: (!wrong.is_empty()).then(|| under(&wrong, below)),
        };
        let mut shown = HashSet::new();
        let miss = |trial: &&Trial| Miss {
            id: cases[trial.case].record.id(),
            expected: excerpt(&as_text(&cases[trial.case].expected), 300),
            output: excerpt(&as_text(&trial.output), 300),
            confidence: trial.confidence,
        };
        Self {
            settings,
            score,
            interval,
            difference: baseline.map(|baseline| stats::of_differences(&scores, baseline)),
            selection_score: None,
            changes: Changes::default(),
            speed: Speed::default(),
            labels: Trial::label_figures(answered.iter().copied()),
            label_calibration: None,
            uncalibrated: None,
            system_fingerprint: String::new(),
            diversity: diversity(&answered),
            cut: share(answered.iter().filter(|trial| trial.is_cut).count(), answered.len()),
            prompt_tokens: usage.prompt_tokens,
            completion_tokens: usage.completion_tokens,
            cost: None,
            review: THRESHOLDS.map(cutoff).into(),
            separation: Separation::new(&answered),
            misses: wrong
                .iter()
                .filter(|trial| shown.insert(trial.case))
                .take(MISSES_KEPT)
                .map(miss)
                .collect(),
        }
    }

    /// The setting as a grid spells it.
    pub fn name(&self) -> String {
        // Paths often differ only at their end.
        let limit = |name: &str| if matches!(name, "model" | "template_file") { usize::MAX } else { 40 };
        let part = |(name, value): (&String, _)| format!("{name}={}", excerpt(&as_text(value), limit(name)));
        let parts: Vec<_> = self.settings.iter().map(part).collect();
        if parts.is_empty() { "as given".to_owned() } else { parts.join(" ") }
    }
}

/// A reply's start counts as a token, so that replies of one token have a pair.
fn diversity(trials: &[&Trial]) -> f64 {
    let pairs = trials
        .iter()
        .flat_map(|trial| [None].into_iter().chain(trial.token_ids.iter().map(Some)).zip(&trial.token_ids));
    share(pairs.clone().collect::<HashSet<_>>().len(), pairs.count())
}

impl Separation {
    fn new(trials: &[&Trial]) -> Self {
        let by_field = trials.iter().any(|trial| !trial.fields.is_empty());
        let mut answers = Vec::new();
        for trial in trials {
            let whole = [(trial.confidence, trial.score >= 1.0)];
            let parts = if by_field { &trial.fields[..] } else { &whole };
            answers.extend(
                parts.iter().map(|&(confidence, is_right)| (confidence, trial.mean_logprob, is_right)),
            );
        }
        let right = answers.iter().filter(|(.., is_right)| *is_right).count();
        Self {
            unit: if by_field { "fields" } else { "outputs" },
            right,
            wrong: answers.len() - right,
            confidence_auc: stats::auc(
                answers.iter().map(|&(confidence, _, is_right)| (confidence, is_right)),
            ),
            mean_logprob_auc: stats::auc(answers.iter().map(|&(_, logprob, is_right)| (logprob, is_right))),
        }
    }
}
