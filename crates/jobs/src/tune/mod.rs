//! Scores settings on a test set, and says whether one is really better.
//!
//! Every setting gets the same rows and the same seeds, so a difference between two is paired, and far less
//! noisy than either score. `cases` reads the set, `scorer` marks each reply, `findings` does the sums with
//! `stats` and `labels`, and `page` draws them.

mod calibration;
mod cases;
mod changes;
mod command;
mod findings;
mod grid;
mod labels;
mod page;
mod scorer;
mod stats;

use std::time::Instant;

use pellucid_engine::{Engine, LabelCalibration, Result, Usage};
use pellucid_input::table::Record;
use pellucid_problem::Problem;
use pellucid_store::Recorder;
use serde_json::{Value, json};

pub use cases::{BadRow, Expected};
pub use changes::{Changes, RowChange};
pub use findings::{Cutoff, Findings, Miss, Outcome, Separation, Speed};
pub use grid::{Axis, Grid, request_fields};
pub use labels::{Bin, LabelFigures};
pub use scorer::{Scorer, Tolerance};
pub use stats::Estimate;

use self::cases::Case;
use self::grid::Setting;
use self::labels::Labelled;
use crate::Runner;
use crate::batch::{Verdict, is_cut};
use crate::error::invalid;
use crate::job::as_text;
use crate::runner::{Answer, Task};
use crate::sources::{ground, is_declined};

/// Every reply's output is kept until the end, so their number is bounded.
const MAX_REPLIES: usize = 5_000_000;

/// What to try, and how to judge it.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The job under each setting.
    pub grid: Grid,
    /// Marks each output.
    pub scorer: Scorer,
    /// Computes what a row expects, in place of its `expected` column.
    pub expected: Option<Expected>,
    /// How many seeds each row is run with.
    pub repeat: usize,
    /// The share of rows that take no part in choosing, and are then reported on.
    pub holdout: Option<f64>,
    /// Whether to fit a `label_calibration` for each setting, and score it with that.
    pub calibrate: bool,
}

/// One reply, marked. One that failed scores 0.
#[derive(Clone, Debug, Default)]
struct Trial {
    case: usize,
    score: f64,
    output: Value,
    error: Option<BadRow>,
    is_cut: bool,
    is_cached: bool,
    usage: Usage,
    token_ids: Vec<u32>,
    confidence: f64,
    mean_logprob: f64,
    decode_tokens_per_s: f64,
    /// Each expected field's confidence, and whether it is right.
    fields: Vec<(f64, bool)>,
    labelled: Option<Labelled>,
}

/// All the replies under one setting.
#[derive(Clone, Debug, Default)]
struct SettingRun {
    trials: Vec<Trial>,
    model: String,
    fingerprint: String,
    /// How long they took, if no other setting's replies ran beside them.
    seconds: Option<f64>,
    calibration: Option<LabelCalibration>,
    /// How the held-out rows did before `calibration`.
    uncalibrated: Option<LabelFigures>,
}

/// Runs every row under every setting.
///
/// `load` is given the load options that the grid sets, and is not called again until its last engine is dropped.
/// `progress` hears how many replies are done, of how many, and whether the last was generated rather than found
/// in the store.
///
/// # Errors
/// If the set has too few good rows, a setting is refused for all of them, or a load, the store or the scorer fails.
pub fn run(
    mut load: impl FnMut(&[(&str, String)]) -> Result<(Engine, Option<Recorder>)>,
    plan: &Plan,
    records: impl IntoIterator<Item = pellucid_input::Result<Record>>,
    mut progress: impl FnMut(usize, usize, bool),
) -> Result<Findings> {
    let settings = &plan.grid.0;
    if plan.calibrate && matches!(plan.scorer, Scorer::Command(_)) {
        let problem = Problem::new("`calibrate` must know the right label, which a command does not say");
        return Err(invalid(problem.remedy("leave out `scorer`").about("calibrate").about("scorer")));
    }
    let first = load(&settings[0].load_options())?;
    let (cases, bad_rows) = cases::read(&settings[0].job, plan, &first.0, records)?;
    let total = cases.len().saturating_mul(settings.len()).saturating_mul(plan.repeat);
    if !(1..=MAX_REPLIES).contains(&total) {
        return Err(invalid(format!(
            "rows, settings and repeats come to {total} replies, but must be 1 to {MAX_REPLIES}"
        )));
    }
    let (mut runs, mut first, mut done) = (vec![SettingRun::default(); settings.len()], Some(first), 0);
    for groups in plan.grid.groups() {
        let (engine, recorder) =
            first.take().map_or_else(|| load(&settings[groups[0][0]].load_options()), Ok)?;
        let runner = Runner { engine: &engine, recorder: recorder.as_ref() };
        groups.iter().flatten().try_for_each(|&index| check(&engine, plan, &settings[index], &cases))?;
        for group in groups {
            run_together(runner, plan, &cases, &group, &mut runs, |is_generated| {
                done += 1;
                progress(done, total, is_generated);
            })?;
        }
    }
    if let Scorer::Command(program) = &plan.scorer {
        mark_by_command(program, &cases, &mut runs)?;
    }
    if plan.calibrate {
        runs.iter_mut().try_for_each(|run| calibration::calibrate(run, &cases))?;
    }
    Ok(Findings::new(plan, &cases, &runs, bad_rows))
}

/// Refuses a setting under which no row can run.
fn check(engine: &Engine, plan: &Plan, setting: &Setting, cases: &[Case]) -> Result<()> {
    let attempt = |case: &Case| {
        let request = setting.job.variant(&case.record, engine, request_fields(&setting.values), 0)?;
        if plan.calibrate && request.field("labels").is_none() {
            let problem = Problem::new("`calibrate` corrects the shares of `labels`, but there are none");
            return Err(invalid(problem.about("calibrate").about("labels")));
        }
        engine.prepare(request)
    };
    if cases[1..].iter().any(|case| attempt(case).is_ok()) { Ok(()) } else { attempt(&cases[0]).map(drop) }
}

/// Runs settings that share their prompts. A row's replies come together, so that its prompt is computed once.
fn run_together(
    runner: Runner<'_>,
    plan: &Plan,
    cases: &[Case],
    group: &[usize],
    runs: &mut [SettingRun],
    mut progress: impl FnMut(bool),
) -> Result<()> {
    let task = |index: usize| {
        let (case, setting) = (index / plan.repeat / group.len(), group[index / plan.repeat % group.len()]);
        let (Setting { values, job }, record) = (&plan.grid.0[setting], &cases[case].record);
        let repeat = (index % plan.repeat) as u64;
        let request = job.variant(record, runner.engine, request_fields(values), repeat);
        let (request, question) = ground(job, runner.engine, request);
        Ok(Task {
            tag: (case, setting, is_declined(question.as_ref())),
            label: as_text(&record.id()),
            request,
        })
    };
    let started = Instant::now();
    runner.run(
        (0..cases.len() * group.len() * plan.repeat).map(task),
        |(case, setting, is_declined), answer| {
            let trial = match answer {
                // It has no output and scores 0, but nothing failed.
                _ if is_declined => Trial { is_cached: true, ..Trial::default() },
                Ok(answer) => Trial::marked(&answer, &plan.scorer, &cases[case].accepted),
                Err(error) => {
                    Trial { error: Some(BadRow::new(&cases[case].record, &error)), ..Trial::default() }
                }
            };
            progress(!trial.is_cached);
            runs[setting].trials.push(Trial { case, ..trial });
            Ok(())
        },
    )?;
    for &setting in group {
        let run = &mut runs[setting];
        (run.model, run.fingerprint) =
            (runner.engine.name().to_owned(), runner.engine.fingerprint().to_owned());
        run.seconds = (group.len() == 1).then(|| started.elapsed().as_secs_f64());
    }
    Ok(())
}

impl Trial {
    fn is_generated(&self) -> bool {
        self.error.is_none() && !self.is_cached
    }

    fn label_figures<'a>(trials: impl Iterator<Item = &'a Self>) -> Option<LabelFigures> {
        LabelFigures::new(
            trials.filter_map(|it| Some((it.labelled.as_ref()?, it.output.as_str()?, it.confidence))),
        )
    }

    fn marked(answer: &Answer, scorer: &Scorer, accepted: &[Value]) -> Self {
        let verdict = Verdict::of(&answer.reply);
        let score = scorer.score(&verdict.output, accepted);
        let (confidence, mean_logprob) =
            verdict.choice.confidence.as_ref().map_or((0.0, 0.0), |sure| (sure.value, sure.mean_logprob));
        // A field that the output lacks has no confidence of its own.
        let field = |(pointer, is_right): &(String, bool)| {
            (verdict.confidence_at(pointer).unwrap_or(confidence), *is_right)
        };
        Self {
            score: score.value,
            is_cut: is_cut(verdict.choice),
            is_cached: answer.cached,
            usage: answer.reply.usage,
            token_ids: verdict.choice.token_ids.clone(),
            confidence,
            mean_logprob,
            decode_tokens_per_s: answer.reply.timings.decode_tokens_per_s,
            fields: score.fields.iter().map(field).collect(),
            labelled: Labelled::new(&answer.reply, scorer, accepted),
            output: verdict.output,
            ..Self::default()
        }
    }
}

fn mark_by_command(program: &str, cases: &[Case], runs: &mut [SettingRun]) -> Result<()> {
    let trials = runs.iter_mut().flat_map(|run| &mut run.trials);
    let answered: Vec<_> = trials.filter(|trial| trial.error.is_none()).collect();
    let items = answered.iter().map(|trial| {
        let Case { record, expected, .. } = &cases[trial.case];
        json!({"id": record.id(), "output": trial.output, "expected": expected, "row": record.fields})
    });
    let scores = command::scores(program, items)?;
    answered.into_iter().zip(scores).for_each(|(trial, score)| trial.score = score);
    Ok(())
}
