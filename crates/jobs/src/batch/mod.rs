//! Records in, rows out.

mod columns;
mod delimited;
mod fields;
mod output;
mod review;
mod row;
mod workbook;

use std::collections::BTreeMap;

use pellucid_engine::{Engine, Error, Result, Usage, Warning, WarningCode};
use pellucid_input::table::Record;
use pellucid_store::Entry;
use serde::Serialize;

pub use output::OutputFile;
pub(crate) use review::pointer_to;
pub use review::{Review, Threshold};
pub use row::{Cited, Reason, Row, Status};
pub(crate) use row::{Verdict, is_cut};

use crate::job::as_text;
use crate::runner::Task;
use crate::sources::{ground, is_declined};
use crate::{Job, Runner};

const WARNINGS_KEPT: usize = 5;

/// What a job came to.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// Rows that need no attention.
    pub ok: usize,
    /// Rows for a person to look at.
    pub review: usize,
    /// Rows with no reply.
    pub error: usize,
    /// Rows whose constrained output was cut or closed early, or that reached a dead end.
    pub incomplete: usize,
    /// Rows that were generated this time.
    pub generated: usize,
    /// Rows that the store, or an equal row, answered.
    pub cached: usize,
    /// The tokens of every row, generated this time or not.
    pub usage: Usage,
    /// How many rows have each reason.
    pub reasons: BTreeMap<&'static str, usize>,
    /// The first few different warnings about a row's unknown fields, one of which may be a typo.
    pub warnings: Vec<Warning>,
}

/// Answers records, and gives `deliver` each one's row, in order.
///
/// A row depends on its record, the job, the review and the model alone. So records that are split among
/// calls, processes or machines give the same rows, but for the response's `id`, `created`, `run_id`,
/// `cached`, `cached_tokens` and `timings`.
///
/// # Errors
/// If `records`, the store or `deliver` fails. A bad record is an error row, and the others go on.
pub fn rows(
    runner: Runner<'_>,
    job: &Job,
    review: &Review,
    records: impl IntoIterator<Item = pellucid_input::Result<Record>>,
    mut deliver: impl FnMut(&Record, Row) -> Result<()>,
) -> Result<Summary> {
    let task = |record: Record| {
        let (request, question) = ground(job, runner.engine, job.request(&record, runner.engine));
        Task { label: as_text(&record.id()), request, tag: (record, question) }
    };
    let mut summary = Summary::default();
    runner.run(records.into_iter().map(|record| Ok(task(record?))), |(record, question), answer| {
        let row = match answer {
            _ if is_declined(question.as_ref()) => Row::declined(&record),
            Ok(answer) => {
                *(if answer.cached { &mut summary.cached } else { &mut summary.generated }) += 1;
                summary.usage += answer.reply.usage;
                summary.keep_warnings(&answer.reply.warnings);
                let verdict = Verdict::of(&answer.reply);
                summary.incomplete += usize::from(verdict.is_incomplete());
                let row = Row::answered(&record, &answer, review.reasons(&verdict), verdict.output);
                match &question {
                    Some(question) => row.with_citations(question.answer_of(Some(&answer.reply))),
                    None => row,
                }
            }
            Err(error) => Row::failed(&record, &error),
        };
        summary.count(&row);
        if let (Some(recorder), Some(run_id), Some(response)) = (runner.recorder, &row.run_id, &row.response)
        {
            recorder.store().add_response(run_id, response.id())?;
        }
        deliver(&record, row)
    })?;
    Ok(summary)
}

impl Summary {
    fn keep_warnings(&mut self, warnings: &[Warning]) {
        for warning in warnings.iter().filter(|warning| warning.code == WarningCode::UnknownField) {
            if self.warnings.len() < WARNINGS_KEPT && !self.warnings.contains(warning) {
                self.warnings.push(warning.clone());
            }
        }
    }

    fn count(&mut self, row: &Row) {
        *match row.status {
            Status::Ok => &mut self.ok,
            Status::Review => &mut self.review,
            Status::Error => &mut self.error,
        } += 1;
        for same in row.reasons.chunk_by(|a, b| a.code == b.code) {
            *self.reasons.entry(same[0].code).or_default() += 1;
        }
    }
}

/// Refuses a job whose own fields are at fault, which is better said once than in every row.
///
/// # Errors
/// If the first good record is refused just as the job's defaults are without it.
pub fn check(
    engine: &Engine,
    job: &Job,
    records: impl IntoIterator<Item = pellucid_input::Result<Record>>,
) -> Result<()> {
    let Err(alone) = job.warnings(engine) else { return Ok(()) };
    for record in records {
        if let Ok(request) = job.request(&record?, engine) {
            return if engine.prepare(request).is_err_and(|error| error == alone) {
                Err(alone)
            } else {
                Ok(())
            };
        }
    }
    Err(alone)
}

/// What a job would take.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Estimate {
    /// All the rows.
    pub rows: usize,
    /// Rows that the store already answers.
    pub stored: usize,
    /// Rows that would be errors.
    pub error: usize,
    /// Rows whose prompt fits, but leaves less room than `max_tokens`.
    pub cramped: usize,
    /// The prompt tokens of the rows that would run.
    pub prompt_tokens: usize,
    /// The longest of those prompts.
    pub longest_prompt: usize,
    /// The most tokens that they could generate.
    pub max_completion_tokens: usize,
}

/// Checks and counts every record without generating, and gives `report` the rows that would not fit or fail.
pub fn estimate(
    runner: Runner<'_>,
    job: &Job,
    records: impl IntoIterator<Item = pellucid_input::Result<Record>>,
    mut report: impl FnMut(Row),
) -> Result<Estimate> {
    let mut total = Estimate::default();
    for record in records {
        let record = record?;
        total.rows += 1;
        let (request, question) = ground(job, runner.engine, job.request(&record, runner.engine));
        if is_declined(question.as_ref()) {
            report(Row::declined(&record));
            continue;
        }
        let (prepared, entry) =
            match request.and_then(|request| Entry::prepare_row(runner.engine, request, String::new())) {
                Ok(both) => both,
                Err(error) => {
                    total.error += 1;
                    report(Row::failed(&record, &error));
                    continue;
                }
            };
        let (prompt, room, settings) =
            (prepared.prompt().token_ids.len(), prepared.max_tokens(), prepared.settings());
        if let Some(wanted) = settings.max_tokens.filter(|&wanted| wanted > room) {
            let message = format!(
                "the prompt has {prompt} tokens, which leaves room for {room} of the {wanted} in max_tokens"
            );
            total.cramped += 1;
            let row = Row::failed(&record, &Error::new(pellucid_engine::ErrorKind::ContextLength, message));
            report(Row { status: Status::Review, ..row });
        }
        total.stored +=
            usize::from(runner.recorder.map_or(Ok(None), |recorder| recorder.find(&entry))?.is_some());
        total.prompt_tokens += prompt;
        total.longest_prompt = total.longest_prompt.max(prompt);
        total.max_completion_tokens =
            total.max_completion_tokens.saturating_add(room.saturating_mul(settings.n));
    }
    Ok(total)
}
