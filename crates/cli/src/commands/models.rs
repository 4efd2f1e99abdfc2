//! `pellucid models`.

use anyhow::Result;
use pellucid_engine::ModelInfo;

use crate::flags;
use crate::outcome::{Outcome, Status};
use crate::terminal::numbers::{bytes, counted, grouped, percent};
use crate::terminal::style::{BAD, DIM, GOOD};
use crate::terminal::{Out, Styled, Table, note, styled, warn};

/// List the models on disk and whether each can run; describe one, or delete one
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List the models on disk, as `models` alone does
    #[command(alias = "ls")]
    List,
    /// Show a model's family, sizes, types, template, dialect and defaults, without downloading its weights
    Show {
        /// The model, as --model takes it
        model: String,
        /// Print only the source of its chat template
        #[arg(long, conflicts_with = "json")]
        template: bool,
    },
    /// Delete a model from the cache
    Rm {
        /// owner/name deletes all of it; with @REVISION or :TAG, only that part
        model: String,
    },
}

pub fn run(args: Args) -> Outcome {
    match args.action.unwrap_or(Action::List) {
        Action::List => list(args.json)?,
        Action::Show { model, template } => show(&model, template, args.json)?,
        Action::Rm { model } => remove(&model, args.json)?,
    }
    Ok(Status::Done)
}

fn list(as_json: bool) -> Result<()> {
    let (models, mut out) = (pellucid_engine::models()?, Out::stdout());
    if as_json {
        return out.json(&models);
    }
    if models.is_empty() {
        note("no models are on disk; `pellucid pull` downloads the default one");
        return Ok(());
    }
    let mut table = Table::new(["model", ">size", "runs"]);
    for model in models {
        table.row([model.name.into(), bytes(model.bytes).into(), runs(model.problem.as_deref())]);
    }
    out.write(table)
}

fn runs(problem: Option<&str>) -> Styled {
    match problem {
        None => styled(GOOD, "yes"),
        Some(problem) => styled(BAD, "no: ").plain(problem.lines().next().unwrap_or_default()),
    }
}

fn show(name: &str, only_template: bool, as_json: bool) -> Result<()> {
    let (info, mut out) = (flags::builder(name).show()?, Out::stdout());
    if as_json {
        return out.json(&info);
    }
    if only_template {
        let missing = || crate::outcome::bad_input(format!("{name} has no chat template"));
        return out.write(info.template.ok_or_else(missing)?);
    }
    info.warnings.iter().for_each(warn);
    let mut table = Table::new(["", ""]);
    table.row([styled(DIM, "model"), name.into()]);
    table.row([styled(DIM, "runs"), runs(info.problem.as_deref())]);
    for (heading, fact) in facts(&info) {
        if let Some(fact) = fact {
            table.row([styled(DIM, heading), fact.into()]);
        }
    }
    out.write(table)
}

fn facts(info: &ModelInfo) -> [(&'static str, Option<String>); 13] {
    let tokens = |count| counted(count, "token");
    let listed = |items: Vec<String>| (!items.is_empty()).then(|| items.join(", "));
    let mut types: Vec<_> = info.types.iter().collect();
    types.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let share = |count: u64| percent(count as f64 / info.parameters.unwrap_or(0).max(1) as f64);
    let template = info.template.as_ref().map(|source| {
        format!(
            "{}{}",
            counted(source.lines().count(), "line"),
            if info.thinks { ", with thinking" } else { "" }
        )
    });
    let defaults = listed(info.defaults.iter().map(|(name, value)| format!("{name} {value}")).collect());
    let is_read = info.problem.is_none();
    [
        ("family", info.family.clone()),
        ("parameters", info.parameters.map(|count| grouped(count as usize))),
        ("weights", info.bytes.map(bytes)),
        ("types", listed(types.iter().map(|&(name, &count)| format!("{name} {}", share(count))).collect())),
        ("layers", info.layers.map(grouped)),
        ("hidden size", info.hidden.map(grouped)),
        ("vocabulary", info.vocab.map(tokens)),
        ("context", info.context.map(tokens)),
        ("template", template.or(is_read.then(|| "none".into()))),
        ("dialect", info.dialect.clone()),
        ("defaults", defaults.or(is_read.then(|| "none".into()))),
        ("path", info.path.as_ref().map(|path| path.display().to_string())),
        ("downloaded", info.path.is_none().then(|| "no".into())),
    ]
}

fn remove(name: &str, as_json: bool) -> Result<()> {
    let (removed, mut out) = (pellucid_engine::remove_model(name)?, Out::stdout());
    if as_json {
        return out.json(&removed);
    }
    removed.removed.iter().try_for_each(|model| out.line(format!("removed {model}")))?;
    out.line(format!("{} freed", bytes(removed.bytes)))
}
