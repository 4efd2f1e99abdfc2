//! `pellucid tune`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use pellucid_jobs::tune::{self, Axis, Expected, Findings, Plan, Scorer};
use pellucid_jobs::{Job, Runner, file};

use crate::flags::{self, JobFlags, ModelFlags, PriceFlags, RequestFlags};
use crate::outcome::{Outcome, Status};
use crate::terminal::numbers::{cost, counted, grouped};
use crate::terminal::style::{ACCENT, BOLD, DIM, PLAIN};
use crate::terminal::{Out, RowProgress, Styled, Table, note, styled, warn, warn_all};

const EXAMPLES: &str = "\
Examples:
  pellucid tune set.jsonl --grid temperature=0,0.7,1.2 --repeat 3 --report report.html
  pellucid tune set.csv --template 'Q: {{ question }}' --expected answer --scorer number:1% \\
      --grid n=1,5 --vote --holdout 0.3 --save best.json

Replies are kept in NAME.runs.db, beside --report or --save or else here, unless --store names another file.
So a wider grid or another scorer generates only what is new.";

const ERRORS_SHOWN: usize = 5;

/// Score sampler settings on a test set
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Rows as for batch, each with an `expected` value or a list of accepted ones
    set: PathBuf,
    /// A field and the values to try, as in temperature=0,0.7; the first combination is the baseline [repeatable]
    #[arg(long, value_name = "FIELD=VALUES")]
    grid: Vec<Axis>,
    /// exact, contains, regex, number[:TOLERANCE], json[:TOLERANCE] or command:PROGRAM
    #[arg(long, default_value = "exact")]
    scorer: Scorer,
    /// Compute the expected value from other columns, as in 'choices[gold]' (Jinja)
    #[arg(long, value_name = "EXPR", value_parser = Expected::new)]
    expected: Option<Expected>,
    /// Run each row with this many seeds, the same ones under every setting
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    repeat: u16,
    /// Choose the winner without this share of the rows, and report on them alone
    #[arg(long, value_name = "SHARE", value_parser = flags::share)]
    holdout: Option<f64>,
    /// Write the winner, with the other fields that were given, as a file for --settings
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Write a self-contained HTML page with plots
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    job: JobFlags,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    request: RequestFlags,
    #[command(flatten)]
    prices: PriceFlags,
}

pub fn run(args: Args) -> Outcome {
    let job = args.job.job(&args.request)?;
    let mut table = flags::open_rows(&args.set, &job)?;
    let outputs = || args.report.iter().chain(&args.save).map(PathBuf::as_path);
    let set_name = args.set.file_name().map(Path::new);
    let here = set_name.filter(|_| !file::is_stream(&args.set));
    let store = args.job.store_path(outputs().find(|path| !file::is_stream(path)).or(here));
    file::check_outputs(&args.set, outputs().chain(store.as_deref()))?;

    let engine = args.model.load()?;
    warn_all(job.warnings(&engine).iter().flatten());
    let recorder = flags::recorder(store.as_deref(), "tune", &args.model)?;
    let plan = Plan {
        grid: args.grid.clone(),
        scorer: args.scorer.clone(),
        expected: args.expected.clone(),
        repeat: args.repeat.into(),
        holdout: args.holdout.filter(|&share| share > 0.0),
    };
    let (runner, progress) =
        (Runner { engine: &engine, recorder: recorder.as_ref() }, RowProgress::new("replies"));
    let mut findings = tune::run(runner, &job, &plan, table.records()?, |done, total, is_new| {
        progress.show(done, total, is_new)
    })?;
    drop(progress);
    for result in &mut findings.results {
        result.cost = args.prices.cost(result.prompt_tokens, result.completion_tokens);
    }

    // Files come first, so that a closed pipe cannot lose them.
    if let Some(path) = &args.report {
        let page = findings.to_html(&set_name.unwrap_or(&args.set).to_string_lossy())?;
        file::write_whole(path, |out| out.write_all(page.as_bytes()))?;
    }
    if let Some(path) = &args.save {
        save(path, &job, &findings)?;
    }
    if args.json {
        Out::stdout().json(&findings)?;
    } else {
        Out::stdout().write(describe(&findings))?;
    }
    findings.errors.iter().take(ERRORS_SHOWN).for_each(|error| warn(&error.message));
    if findings.errors.len() > ERRORS_SHOWN {
        warn(format!(
            "{} more could not be scored; --json lists them",
            grouped(findings.errors.len() - ERRORS_SHOWN)
        ));
    }
    if let Some(store) = store {
        note(format!("{} generated; the runs are in {}", grouped(findings.generated), store.display()));
    }
    Ok(Status::attention_if(!findings.errors.is_empty()))
}

fn save(path: &Path, job: &Job, findings: &Findings) -> Result<()> {
    let Some(winner) = findings.winner.clone() else {
        warn(format!("{} was not written, as there is no clear winner", path.display()));
        return Ok(());
    };
    let settings = serde_json::Value::from(job.defaults.clone().with_json(winner.into())?.to_json());
    Ok(file::write_whole(path, |out| writeln!(out, "{settings:#}"))?)
}

fn describe(findings: &Findings) -> Styled {
    let Findings { rows, held_out, repeat, .. } = *findings;
    let held = if held_out > 0 {
        format!("; the figures are of the {} held out", grouped(held_out))
    } else {
        String::new()
    };
    let mut text =
        styled(DIM, format!("{}, {} a row{held}\n", counted(rows, "row"), counted(repeat, "seed")));
    text.append(scores(findings));
    text = text.plain("\n").with(BOLD, findings.verdict()).plain("\n");

    let best = &findings.results[findings.best];
    let apart = best.separation;
    if let (Some(confidence), Some(logprob)) = (apart.confidence_auc, apart.mean_logprob_auc) {
        text.push(PLAIN, format!("\nreview, under {}\n", best.name()));
        text.append(thresholds(best));
        let (unit, wrong, right) = (apart.unit, grouped(apart.wrong), grouped(apart.right));
        let auc = format!("AUC {confidence:.3} by confidence, {logprob:.3} by mean logprob");
        text.push(PLAIN, format!("telling {wrong} wrong {unit} from {right} right: {auc}\n"));
    }
    text
}

fn scores(findings: &Findings) -> Table {
    let priced = if findings.results[0].cost.is_some() { ">cost" } else { "" };
    let mut table = Table::new([
        "",
        "setting",
        ">score",
        "95% interval",
        ">difference",
        "",
        ">diversity",
        ">cut",
        ">tokens",
        priced,
    ]);
    for (index, result) in findings.results.iter().enumerate() {
        let ([low, high], is_best) = (result.interval, index == findings.best);
        let signed = |[low, high]: [f64; 2]| format!("{low:+.3} to {high:+.3}");
        table.row([
            styled(ACCENT, if is_best && findings.winner.is_some() { "▸" } else { "" }),
            result.name().into(),
            format!("{:.3}", result.score).into(),
            styled(DIM, format!("{low:.3} to {high:.3}")),
            result
                .difference
                .map_or(styled(DIM, "baseline"), |difference| format!("{:+.3}", difference.mean).into()),
            styled(DIM, result.difference.map(|difference| signed(difference.interval)).unwrap_or_default()),
            format!("{:.2}", result.diversity).into(),
            whole_percent(result.cut).into(),
            grouped(result.prompt_tokens + result.completion_tokens).into(),
            result.cost.map(cost).unwrap_or_default().into(),
        ]);
    }
    table
}

fn thresholds(result: &tune::Outcome) -> Table {
    let line = |name: &str, cell: fn(&tune::Cutoff) -> String| {
        [name.to_owned()].into_iter().chain(result.review.iter().map(cell)).collect::<Vec<_>>()
    };
    let mut table = Table::new(line("--review-below", |cutoff| format!(">{}", cutoff.below)));
    table.row(line("rows flagged", |cutoff| whole_percent(cutoff.flagged)));
    table.row(line("errors caught", |cutoff| cutoff.caught.map(whole_percent).unwrap_or_default()));
    table
}

fn whole_percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}
