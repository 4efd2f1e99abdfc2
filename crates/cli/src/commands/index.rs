//! `pellucid index`.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;
use pellucid_retrieval::{Index, IndexUpdate};

use crate::flags::EmbedderFlags;
use crate::outcome::{Outcome, Status};
use crate::terminal::numbers::{counted, grouped};
use crate::terminal::{FileProgress, Out, remark, warn};

const EXAMPLES: &str = "\
Examples:
  pellucid index handbook reports/2024.pdf -o work.index
  pellucid index articles.jsonl -o articles.index -m intfloat/e5-small-v2

Running it again reads only what has changed, and forgets files that are gone.";

/// Build or update an index of documents, for search and ask
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Folders, documents (Markdown, text, HTML or PDF), or JSON Lines with id, text and perhaps title
    #[arg(required = true)]
    path: Vec<PathBuf>,
    /// The index
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Exit with 3 if anything was skipped
    #[arg(long)]
    strict: bool,
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: EmbedderFlags,
}

pub fn run(args: Args) -> Outcome {
    let update = update(&args.model.attach(Index::open_or_create(&args.output)?)?, &args.path)?;
    if args.json {
        Out::stdout().json(&update)?;
    } else {
        remark(format!(
            "{}; {} has {}",
            changes(&update),
            args.output.display(),
            counted(update.passages, "passage")
        ));
    }
    Ok(Status::attention_if(args.strict && update.skipped > 0))
}

/// Updates an index under a progress bar, and names what was skipped.
pub(super) fn update(index: &Index, paths: &[PathBuf]) -> Result<IndexUpdate> {
    // The bar comes with the first report, so that it never crosses a download's.
    let mut bar = None;
    let update = index.update_with(paths, |at| {
        bar.get_or_insert_with(FileProgress::new).show(at.file, at.done, at.total);
        ControlFlow::Continue(())
    })?;
    drop(bar);
    update.warnings.iter().for_each(warn);
    if update.passages == 0 {
        warn(
            "the index is empty; in a folder it reads Markdown, text, HTML, PDF and JSON Lines, by their extensions",
        );
    }
    Ok(update)
}

pub(super) fn changes(update: &IndexUpdate) -> String {
    let [changed, unchanged, removed, skipped] =
        [update.changed, update.unchanged, update.removed, update.skipped].map(grouped);
    let added = counted(update.added, "document");
    format!("{added} added, {changed} changed, {unchanged} unchanged, {removed} removed, {skipped} skipped")
}
