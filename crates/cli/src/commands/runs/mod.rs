//! `pellucid runs`. What only reads or erases is here; what needs the model again is in `again`.

mod again;

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use pellucid_problem::excerpt;
use pellucid_store::{Filter, Run, Store, Timestamp};
use serde_json::{Value, json};

pub use self::again::load_model_of;
use crate::flags::{self, StoreFlag};
use crate::outcome::{Outcome, Status, bad_input};
use crate::terminal::numbers::{counted, grouped};
use crate::terminal::style::{ACCENT, DIM};
use crate::terminal::{Out, Table, note, styled, warn_of};

const EXAMPLES: &str = "\
Examples:
  export PELLUCID_STORE=inbox.out.runs.db
  pellucid runs list --row T-1042
  pellucid runs list --search refund
  pellucid runs show 3f9a --field /paid
  pellucid runs show 3f9a --open
  pellucid runs replay 3f9a

A run is named by its id, by enough of its start to tell it from the others, or by a response's id.";

const LISTED_BY_DEFAULT: usize = 20;

/// List, show, replay, compare, export or delete stored runs
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    store: StoreFlag,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List the newest runs
    List(Selection),
    Show(again::Show),
    Replay(again::Replay),
    Diff(again::Diff),
    /// Write runs in full, as JSON Lines
    Export {
        /// The runs [default: all]
        #[arg(conflicts_with = "Selection")]
        ids: Vec<String>,
        #[command(flatten)]
        selection: Selection,
        /// Write to a file
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Erase runs
    #[command(arg_required_else_help = true)]
    Delete {
        /// The runs
        #[arg(conflicts_with = "Selection", required_unless_present = "Selection")]
        ids: Vec<String>,
        #[command(flatten)]
        selection: Selection,
    },
}

#[derive(Debug, clap::Args)]
struct Selection {
    /// Only the runs of the batch or tune row with this id
    #[arg(long, value_name = "ID")]
    row: Option<String>,
    /// Only those with this text in their prompt or reply, in any case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
    search: Option<String>,
    /// Only those stored before this day (2026-03-31, in UTC) or time (2026-03-31T18:00:00Z)
    #[arg(long, value_name = "WHEN", value_parser = pellucid_store::parse_time)]
    before: Option<Timestamp>,
    /// Only this many of the newest
    #[arg(long, value_name = "N", value_parser = flags::count, conflicts_with = "all")]
    limit: Option<usize>,
    /// However many there are
    #[arg(long)]
    all: bool,
}

impl Selection {
    fn filter(&self) -> Filter {
        Filter { label: self.row.clone(), search: self.search.clone(), before: self.before, last: self.limit }
    }
}

pub fn run(Args { action, store, json }: Args) -> Outcome {
    let path = store
        .path()
        .ok_or_else(|| bad_input("no store is named\n  give --store FILE, or set PELLUCID_STORE"))?;
    let store = Store::open(path)?;
    match action {
        Action::List(selection) => list(&store, &selection, json)?,
        Action::Show(show) if show.open => return show.open(store),
        Action::Show(show) => show.run(&store, json)?,
        Action::Replay(replay) => return replay.run(&store, json),
        Action::Diff(diff) => diff.run(&store, json)?,
        Action::Export { ids, selection, output } => export(&store, &ids, &selection, output)?,
        Action::Delete { ids, selection } => {
            let count =
                if ids.is_empty() { store.delete_where(&selection.filter())? } else { store.delete(&ids)? };
            if json {
                Out::stdout().json(&json!({"deleted": count}))?;
            } else {
                note(format!("deleted {}", counted(count, "run")));
            }
        }
    }
    warn_of(&store.damage());
    Ok(Status::Done)
}

fn list(store: &Store, selection: &Selection, as_json: bool) -> Result<()> {
    // A program gets them all, as it would not see the note that says there are more.
    let default = (!selection.all && !as_json).then_some(LISTED_BY_DEFAULT);
    let filter = Filter { last: selection.limit.or(default), ..selection.filter() };
    let (mut table, mut items) =
        (Table::new(["id", "created", "source", "row", "prompt", "reply"]), Vec::new());
    store.each(&filter, |run: Run| {
        if as_json {
            items.push(run.summary());
        } else {
            // Prompts from one template differ at their end.
            let prompt: Vec<_> = run.prompt().chars().collect();
            let ending = String::from_iter(&prompt[prompt.len().saturating_sub(24)..]);
            table.row([
                styled(ACCENT, &run.id),
                styled(DIM, &run.created),
                run.source.as_str().into(),
                excerpt(selection.row.as_ref().unwrap_or(&run.rows.join(", ")), 16).into(),
                format!("{}{ending}", if prompt.len() > 24 { "…" } else { "" }).into(),
                excerpt(run.reply.text(), 24).into(),
            ]);
        }
        anyhow::Ok(())
    })?;
    if as_json {
        return Out::stdout().json(&items);
    }
    Out::stdout().write(table)?;
    let all = store.count(&Filter { last: None, ..filter })?;
    match (all.min(filter.last.unwrap_or(all)), all) {
        (shown, all) if shown < all => {
            note(format!("the newest {} of {}; --all lists them all", grouped(shown), counted(all, "run")))
        }
        (_, all) => note(counted(all, "run")),
    }
    Ok(())
}

fn to_json(run: &Run) -> Value {
    run.to_json(json!(pellucid_wire::Response::new(&run.reply).stored(&run.id, true)))
}

fn export(store: &Store, ids: &[String], selection: &Selection, output: Option<PathBuf>) -> Result<()> {
    let each = |visit: &mut dyn FnMut(Run) -> Result<()>| match ids {
        [] => store.each(&selection.filter(), visit),
        _ => ids.iter().try_for_each(|id| visit(store.get(id)?)),
    };
    let Some(path) = output else {
        let mut out = Out::stdout();
        return each(&mut |run| out.line(to_json(&run).to_string()));
    };
    pellucid_jobs::file::check_outputs(store.path(), [path.as_path()])?;
    ids.iter().try_for_each(|id| store.get(id).map(drop))?;
    Ok(pellucid_jobs::file::write_whole(&path, |out| {
        let written = each(&mut |run| Ok(writeln!(out, "{}", to_json(&run))?));
        written.map_err(|error| error.downcast().unwrap_or_else(std::io::Error::other))
    })?)
}
