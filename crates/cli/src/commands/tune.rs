//! `pellucid tune`.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use anyhow::Result;
use pellucid_jobs::tune::{self, Axis, Expected, Findings, Grid, Plan, Scorer};
use pellucid_jobs::{Job, file};
use pellucid_problem::excerpt;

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
  pellucid tune set.jsonl --grid template_file=old.jinja,new.jinja --grid quantize=none,q4_0

Replies are kept in NAME.runs.db, beside --report or --save or else here, unless --store names another file.
So a wider grid or another scorer generates only what is new.";

const ERRORS_SHOWN: usize = 5;
/// How many of the rows that a setting made worse are named, and how many are shown with their outputs.
const REGRESSIONS_NAMED: usize = 30;
const REGRESSIONS_SHOWN: usize = 3;

/// Score settings, prompts and models on a test set
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Rows as for batch, each with an `expected` value or a list of accepted ones
    set: PathBuf,
    /// A request field, or model, quantize, kv, template_file or system, and the values to try, as in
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
    let grid = Grid::new(&args.grid, &job)?;
    let mut table = args.job.open_rows(&args.set, grid.jobs())?;
    let outputs = || args.report.iter().chain(&args.save).map(PathBuf::as_path);
    let set_name = args.set.file_name().map(Path::new);
    let here = set_name.filter(|_| !file::is_stream(&args.set));
    let store = args.job.store_path(outputs().find(|path| !file::is_stream(path)).or(here));
    file::check_outputs(&args.set, outputs().chain(store.as_deref()))?;

    let plan = Plan {
        grid,
        scorer: args.scorer.clone(),
        expected: args.expected.clone(),
        repeat: args.repeat.into(),
        holdout: args.holdout.filter(|&share| share > 0.0),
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
    findings.results[1..].iter().for_each(|result| text.append(changes(result)));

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

/// The rows that a setting made worse than the baseline did.
fn changes(result: &tune::Outcome) -> Styled {
    let tune::Changes { regressed, improved, regressions, .. } = &result.changes;
    let (worse, better) = (counted(regressed.len(), "row"), grouped(improved.len()));
    let mut text =
        Styled::from(format!("\n{}: {worse} worse than the baseline, {better} better\n", result.name()));
    if regressed.is_empty() {
        return text;
    }
    let name = |id: &serde_json::Value| excerpt(id.as_str().unwrap_or(&id.to_string()), 40);
    let names: Vec<_> = regressed.iter().take(REGRESSIONS_NAMED).map(name).collect();
    let more = if regressed.len() > names.len() { ", …; --json and --report have them all" } else { "" };
    text.push(PLAIN, format!("worse: {}{more}\n", names.join(", ")));
    let mut table = Table::new(["", "", ""]);
    for row in regressions.iter().take(REGRESSIONS_SHOWN) {
        table.row([name(&row.id).into(), styled(DIM, "was"), excerpt(&row.outputs[0], 90).into()]);
        table.row(["".into(), styled(DIM, "now"), excerpt(&row.outputs[1], 90).into()]);
    }
    text.append(table);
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
        if findings.results.iter().any(|result| result.speed.replies_per_s.is_some()) {
            ">replies/s"
        } else {
            ""
        },
        ">tok/s each",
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
            rate(result.speed.replies_per_s).into(),
            rate(result.speed.decode_tokens_per_s).into(),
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

fn rate(per_second: Option<f64>) -> String {
    per_second.map(|rate| format!("{rate:.1}")).unwrap_or_default()
}

fn whole_percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}
