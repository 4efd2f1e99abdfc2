//! Scores settings on a test set, and says whether one is really better.
//!
//! Every setting gets the same rows and the same seeds, so a difference between two is paired, and far less
//! noisy than either score. `cases` reads the set, `scorer` marks each reply, `findings` does the sums with
//! `stats`, and `page` draws them.

mod cases;
mod command;
mod findings;
mod grid;
mod page;
mod scorer;
mod stats;

use pellucid_engine::{Result, Usage};
use pellucid_input::table::Record;
use serde_json::{Map, Value, json};

pub use cases::{BadRow, Expected};
pub use findings::{Cutoff, Findings, Miss, Outcome, Separation};
pub use grid::Axis;
pub use scorer::{Scorer, Tolerance};
pub use stats::Estimate;

use self::cases::Case;
use crate::batch::Verdict;
use crate::error::invalid;
use crate::job::as_text;
use crate::runner::{Answer, Task};
use crate::{Job, Runner};

/// Every reply's output is kept until the end, so their number is bounded.
const MAX_REPLIES: usize = 5_000_000;

/// What to try, and how to judge it.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The fields to vary. The first combination is the baseline.
    pub grid: Vec<Axis>,
    /// Marks each output.
    pub scorer: Scorer,
    /// Computes what a row expects, in place of its `expected` column.
    pub expected: Option<Expected>,
    /// How many seeds each row is run with.
    pub repeat: usize,
    /// The share of rows that take no part in choosing, and are then reported on.
    pub holdout: Option<f64>,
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
    /// Each expected field's confidence, and whether it is right.
    fields: Vec<(f64, bool)>,
}

/// Runs every row under every setting. `progress` hears how many replies are done, of how many, and whether
/// the last was generated rather than found in the store.
///
/// # Errors
/// If the set has too few good rows, a setting is refused for all of them, or the store or the scorer fails.
pub fn run(
    runner: Runner<'_>,
    job: &Job,
    plan: &Plan,
    records: impl IntoIterator<Item = pellucid_input::Result<Record>>,
    mut progress: impl FnMut(usize, usize, bool),
) -> Result<Findings> {
    let (settings, tokenizer) = (grid::settings(&plan.grid)?, runner.engine.tokenizer());
    let (cases, bad_rows) = cases::read(job, plan, tokenizer, records)?;
    let total = cases.len().saturating_mul(settings.len()).saturating_mul(plan.repeat);
    if !(1..=MAX_REPLIES).contains(&total) {
        return Err(invalid(format!(
            "rows, settings and repeats come to {total} replies, but must be 1 to {MAX_REPLIES}"
        )));
    }
    let request = |case: &Case, setting: &Map<_, _>, repeat| {
        job.variant(&case.record, tokenizer, setting.clone(), repeat as u64)
    };
    for setting in &settings {
        let attempt = |case| request(case, setting, 0).and_then(|request| runner.engine.prepare(request));
        if !cases[1..].iter().any(|case| attempt(case).is_ok()) {
            attempt(&cases[0])?;
        }
    }

    // A row's replies come together, so that its prompt is computed once for all of them.
    let task = |index: usize| {
        let (case, setting) = (index / plan.repeat / settings.len(), index / plan.repeat % settings.len());
        let request = request(&cases[case], &settings[setting], index % plan.repeat);
        Ok(Task { tag: (index, case, setting), label: as_text(&cases[case].record.id()), request })
    };
    let mut trials = vec![Vec::new(); settings.len()];
    runner.run((0..total).map(task), |(index, case, setting), answer| {
        let trial = match answer {
            Ok(answer) => Trial::marked(&answer, &plan.scorer, &cases[case].accepted),
            Err(error) => Trial { error: Some(BadRow::new(&cases[case].record, &error)), ..Trial::default() },
        };
        progress(index + 1, total, !trial.is_cached);
        trials[setting].push(Trial { case, ..trial });
        Ok(())
    })?;
    if let Scorer::Command(program) = &plan.scorer {
        mark_by_command(program, &cases, &mut trials)?;
    }
    Ok(Findings::new(runner.engine, plan, settings, &cases, &trials, bad_rows))
}

impl Trial {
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
            is_cut: verdict.is_cut(),
            is_cached: answer.cached,
            usage: answer.reply.usage,
            token_ids: verdict.choice.token_ids.clone(),
            confidence,
            mean_logprob,
            fields: score.fields.iter().map(field).collect(),
            output: verdict.output,
            ..Self::default()
        }
    }
}

fn mark_by_command(program: &str, cases: &[Case], trials: &mut [Vec<Trial>]) -> Result<()> {
    let answered: Vec<_> = trials.iter_mut().flatten().filter(|trial| trial.error.is_none()).collect();
    let items = answered.iter().map(|trial| {
        let Case { record, expected, .. } = &cases[trial.case];
        json!({"id": record.id(), "output": trial.output, "expected": expected, "row": record.fields})
    });
    let scores = command::scores(program, items)?;
    answered.into_iter().zip(scores).for_each(|(trial, score)| trial.score = score);
    Ok(())
}
