//! `pellucid tune`.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use anyhow::Result;
use pellucid_jobs::tune::{self, Axis, Expected, Findings, Grid, Plan, Scorer};
use pellucid_jobs::{Job, file};

use crate::flags::{self, JobFlags, ModelFlags, PriceFlags, RequestFlags};
use crate::outcome::{Outcome, Status};
use crate::terminal::numbers::grouped;
use crate::terminal::{Out, RowProgress, note, warn, warn_all};
use crate::views::describe_findings;

const EXAMPLES: &str = "\
Examples:
  pellucid tune set.jsonl --grid temperature=0,0.7,1.2 --repeat 3 --report report.html
  pellucid tune set.csv --template 'Q: {{ question }}' --expected answer --scorer number:1% \\
      --grid n=1,5 --vote --holdout 0.3 --save best.json
  pellucid tune set.jsonl --grid template_file=old.jinja,new.jinja --grid quantize=none,q4_0
  pellucid tune set.jsonl --labels spam --labels ham --calibrate --save calibrated.json

Replies are kept in NAME.runs.db, beside --report or --save or else here, unless --store names another file.
So a wider grid or another scorer generates only what is new.";

const ERRORS_SHOWN: usize = 5;
const CALIBRATION_HOLDOUT: f64 = 0.3;

/// Score settings, prompts and models on a test set
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Rows as for batch, each with an `expected` value or a list of accepted ones
    set: PathBuf,
    /// A request field, or model, quantize, kv, adapter, template_file or system, and the values to try, as in
    /// temperature=0,0.7; the first combination is the baseline [repeatable]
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
    /// With --labels: fit a correction of their shares, away from the held-out rows [default holdout: 0.3]
    #[arg(long)]
    calibrate: bool,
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

pub fn run(mut args: Args) -> Outcome {
    args.grid.iter_mut().for_each(|axis| axis.load_adapters(args.model.adapters_mut()));
    let job = args.job.job(&args.request, &args.model)?;
    let grid = Grid::new(&args.grid, &job)?;
    let mut table = args.job.open_rows(&args.set, grid.jobs())?;
    let outputs = || args.report.iter().chain(&args.save).map(PathBuf::as_path);
    let set_name = args.set.file_name().map(Path::new);
    let here = set_name.filter(|_| !file::is_stream(&args.set));
    let store = args.job.store_path(outputs().find(|path| !file::is_stream(path)).or(here));
    for input in [args.set.as_path()].into_iter().chain(args.job.index()) {
        file::check_outputs(input, outputs().chain(store.as_deref()))?;
    }

    let plan = Plan {
        grid,
        scorer: args.scorer.clone(),
        expected: args.expected.clone(),
        repeat: args.repeat.into(),
        holdout: args.holdout.or(args.calibrate.then_some(CALIBRATION_HOLDOUT)).filter(|&share| share > 0.0),
        calibrate: args.calibrate,
    };
    // A bar is drawn only while replies come, so that it never crosses a download's.
    let (progress, mut is_first) = (RefCell::new(None), true);
    let load = |options: &[(&str, String)]| {
        progress.take();
        let model = args.model.with_options(options)?;
        let engine = model.load()?;
        if std::mem::take(&mut is_first) {
            warn_all(job.warnings(&engine).iter().flatten());
        }
        progress.replace(Some(RowProgress::new("replies")));
        Ok((engine, flags::recorder(store.as_deref(), "tune", &model)?))
    };
    let mut findings = tune::run(load, &plan, table.records()?, |done, total, is_new| {
        progress.borrow().iter().for_each(|bar| bar.show(done, total, is_new));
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
        Out::stdout().write(describe_findings(&findings))?;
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
    let best = &findings.results[findings.best];
    let calibration = best.label_calibration.clone();
    // A lone setting beats nothing, but its calibration is worth keeping.
    let lone = (findings.results.len() == 1 && calibration.is_some()).then(|| best.settings.clone());
    let Some(mut winner) = findings.winner.clone().or(lone) else {
        warn(format!("{} was not written, as there is no clear winner", path.display()));
        return Ok(());
    };
    winner.extend(calibration.map(|fitted| ("label_calibration".to_owned(), fitted)));
    let fields = tune::request_fields(&winner);
    for (name, value) in winner.iter().filter(|(name, value)| !fields.contains_key(*name) && !value.is_null())
    {
        let flag = flags::flag_name(name);
        let way = if value == "none" || value == "" {
            format!("without --{flag}")
        } else {
            format!("with --{flag} {value}")
        };
        note(format!("{} holds request fields only, so use it {way}", path.display()));
    }
    let settings = serde_json::Value::from(job.defaults.clone().with_json(fields.into())?.to_json());
    Ok(file::write_whole(path, |out| writeln!(out, "{settings:#}"))?)
}
