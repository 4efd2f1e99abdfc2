//! `pellucid batch`.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use pellucid_input::table::Table;
use pellucid_jobs::batch::{self, OutputFile, Review, Row, Summary, Threshold};
use pellucid_jobs::{Job, Runner, file};
use serde_json::json;

use crate::flags::{self, JobFlags, ModelFlags, PriceFlags, RequestFlags};
use crate::outcome::{Outcome, Status};
use crate::terminal::numbers::{cost, counted, grouped};
use crate::terminal::{Out, RowProgress, note, remark, warn, warn_all, warn_of};

const EXAMPLES: &str = "\
Examples:
  pellucid batch requests.jsonl -o replies.jsonl
  pellucid batch inbox.xlsx -o tickets.xlsx --template 'Extract from: {{ message }}' \\
      --schema-file ticket.json --preset extract --review-below 0.6

Replies are kept in OUTPUT.runs.db unless --store names another file. So running a job again resumes it,
retries only its errors, and applies new thresholds without generating.";

/// How many failed rows are named on standard error. The output has them all.
const ERRORS_SHOWN: usize = 5;

/// Run a file of requests, resumably
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// CSV, JSON Lines, a JSON array, or an .xlsx, .xls or .ods workbook (- is standard input)
    input: PathBuf,
    /// Where the rows go: a spreadsheet if it ends in .xlsx, .csv or .tsv, else JSON Lines (- is standard output)
    #[arg(short, long, value_name = "FILE", required_unless_present = "dry_run")]
    output: Option<PathBuf>,
    #[command(flatten)]
    job: JobFlags,
    /// Count tokens and name the rows that will not fit, without generating
    #[arg(long)]
    dry_run: bool,
    /// Exit with 3 if any row is for review
    #[arg(long)]
    strict: bool,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    /// Review a row whose confidence is under this: 0.6, or /amount=0.8 for one field [repeatable]
    #[arg(long, value_name = "THRESHOLD", help_heading = "Review")]
    review_below: Vec<Threshold>,
    /// Review a row whose answer has less than this share of the votes
    #[arg(long, value_name = "SHARE", value_parser = flags::share, help_heading = "Review")]
    review_vote_below: Option<f64>,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    request: RequestFlags,
    #[command(flatten)]
    prices: PriceFlags,
}

pub fn run(args: Args) -> Outcome {
    let job = args.job.job(&args.request, &args.model)?;
    let review = Review { below: args.review_below.clone(), vote_below: args.review_vote_below };
    review.check(&job)?;
    let mut table = args.job.open_rows(&args.input, [&job])?;
    let store = args.job.store_path(args.output.as_deref().filter(|path| !file::is_stream(path)));
    for input in [args.input.as_path()].into_iter().chain(args.job.index()) {
        file::check_outputs(input, args.output.iter().chain(&store).map(PathBuf::as_path))?;
    }
    let path = args.output.as_deref().filter(|_| !args.dry_run);
    let output = path.map(|path| OutputFile::new(path, &table, &job)).transpose()?;

    let engine = args.model.load()?;
    batch::check(&engine, &job, table.records()?)?;
    warn_all(job.warnings(&engine).iter().flatten());
    let store = store.filter(|path| !args.dry_run || path.exists());
    let recorder = flags::recorder(store.as_deref(), "batch", &args.model)?;
    let runner = Runner { engine: &engine, recorder: recorder.as_ref() };
    let outcome = match output {
        Some(output) => args.generate(runner, &job, &review, table, output),
        None => args.estimate(runner, &job, table),
    };
    warn_of(&recorder.and_then(|recorder| recorder.store().damage()));
    outcome
}

impl Args {
    fn generate(
        &self,
        runner: Runner<'_>,
        job: &Job,
        review: &Review,
        mut table: Table,
        mut output: OutputFile,
    ) -> Outcome {
        let (started, mut errors) = (Instant::now(), Vec::new());
        let progress = RowProgress::new("rows");
        let total = table.rows();
        let summary = batch::rows(runner, job, review, table.records()?, |record, row| {
            if row.status == batch::Status::Error && errors.len() < ERRORS_SHOWN {
                errors.push(describe(&row));
            }
            progress.show(record.number, total, row.is_generated);
            output.push(record, row)
        })?;
        drop(progress);
        output.finish()?;
        warn_all(&summary.warnings);
        errors.into_iter().for_each(warn);
        self.summarize(&summary, started.elapsed().as_secs_f64(), runner)?;
        Ok(Status::attention_if(
            summary.error + summary.incomplete > 0 || (self.strict && summary.review > 0),
        ))
    }

    fn summarize(&self, summary: &Summary, seconds: f64, runner: Runner<'_>) -> Result<()> {
        let Summary { ok, review, error, generated, cached, usage, .. } = *summary;
        let amount = self.prices.cost(usage.prompt_tokens, usage.completion_tokens);
        let store = runner.recorder.map(|recorder| recorder.store().path().display().to_string());
        if self.json {
            let mut value = json!(summary);
            (value["cost"], value["seconds"], value["store"]) = (json!(amount), json!(seconds), json!(store));
            return Out::stdout().json(&value);
        }
        let [ok, review, errors, generated, cached] = [ok, review, error, generated, cached].map(grouped);
        let rows = counted(summary.ok + summary.review + error, "row");
        remark(format!("{rows}: {ok} ok, {review} for review, {errors} failed"));
        if !summary.reasons.is_empty() {
            let reasons: Vec<_> =
                summary.reasons.iter().map(|(code, &rows)| format!("{code} {}", grouped(rows))).collect();
            note(format!("reasons: {}", reasons.join(", ")));
        }
        let (read, written) = (counted(usage.prompt_tokens, "token"), grouped(usage.completion_tokens));
        let amount = amount.map(|amount| format!(" · cost {}", cost(amount))).unwrap_or_default();
        note(format!(
            "{read} in, {written} out{amount} · {generated} generated, {cached} reused · {seconds:.1} s"
        ));
        if let Some(output) = self.output.as_deref().filter(|path| !file::is_stream(path)) {
            let store = store.map(|store| format!("; the runs are in {store}")).unwrap_or_default();
            note(format!("wrote {}{store}", output.display()));
        }
        Ok(())
    }

    fn estimate(&self, runner: Runner<'_>, job: &Job, mut table: Table) -> Outcome {
        let (mut out, mut problems) = (Out::stdout(), Vec::new());
        let total = batch::estimate(runner, job, table.records()?, |row| {
            if self.json {
                problems.push(json!({"id": row.id, "status": row.status, "reasons": row.reasons}));
            } else {
                // If the output is closed, the totals below find that out.
                let _ = out.line(describe(&row));
            }
        })?;
        let costs =
            [0, total.max_completion_tokens].map(|written| self.prices.cost(total.prompt_tokens, written));
        if self.json {
            let mut value = json!(total);
            (value["min_cost"], value["max_cost"], value["problems"]) =
                (json!(costs[0]), json!(costs[1]), json!(problems));
            out.json(&value)?;
        } else {
            let [error, cramped, stored, longest, written] =
                [total.error, total.cramped, total.stored, total.longest_prompt, total.max_completion_tokens]
                    .map(grouped);
            let (rows, read) = (counted(total.rows, "row"), counted(total.prompt_tokens, "token"));
            out.line(format!("{rows}: {error} would fail, {cramped} may be cut, {stored} already stored"))?;
            out.line(format!("{read} in (the longest prompt has {longest}), at most {written} out"))?;
            if let [Some(least), Some(most)] = costs {
                out.line(format!("cost {} to {}", cost(least), cost(most)))?;
            }
        }
        Ok(Status::attention_if(total.error > 0 || (self.strict && total.cramped > 0)))
    }
}

fn describe(row: &Row) -> String {
    let messages: Vec<_> = row.reasons.iter().map(|reason| reason.message.as_str()).collect();
    format!("row {}, {}", pellucid_problem::excerpt(&row.id.to_string(), 60), messages.join("; "))
}
