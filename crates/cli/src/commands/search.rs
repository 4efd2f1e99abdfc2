//! `pellucid search`.

use std::path::PathBuf;
use std::time::Instant;

use pellucid_retrieval::{Index, SearchBy, SearchOptions};
use serde_json::json;

use crate::flags::{ComputeFlags, IndexModels, PromptFlags, count, search_by};
use crate::outcome::{Outcome, Status};
use crate::terminal::numbers::{counted, milliseconds};
use crate::terminal::{Out, note};
use crate::views;

const EXAMPLES: &str = "\
Examples:
  pellucid search \"notice period\" --index work.index
  pellucid search E1042 --index work.index --by words --no-rerank --json";

/// Find passages in an index, by their words and their meaning
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    query: PromptFlags,
    /// An index that `pellucid index` made
    #[arg(long, value_name = "FILE")]
    index: PathBuf,
    /// How many passages to give
    #[arg(long, value_name = "N", value_parser = count, default_value_t = SearchOptions::default().top)]
    top: usize,
    /// What to go by; hybrid is both
    #[arg(long, value_name = "WHAT", value_parser = search_by(), default_value = "hybrid")]
    by: SearchBy,
    /// Keep the first order, without asking the reranker
    #[arg(long, conflicts_with = "reranker")]
    no_rerank: bool,
    /// Print the passages as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    models: IndexModels,
    #[command(flatten)]
    compute: ComputeFlags,
}

pub fn run(args: Args) -> Outcome {
    let (query, started) = (args.query.prompt()?, Instant::now());
    let index = args.models.attach(Index::open(args.index)?, args.compute)?;
    let options = SearchOptions::default().with_top(args.top).with_by(args.by).with_rerank(!args.no_rerank);
    let passages = index.search(&query, &options)?;
    if args.json {
        Out::stdout().json(&json!({"passages": passages}))?;
    } else {
        Out::stdout().write(views::passages(&passages))?;
    }
    args.query.warn_of_unread_input();
    note(format!(
        "{} in {}",
        counted(passages.len(), "passage"),
        milliseconds(1e3 * started.elapsed().as_secs_f64())
    ));
    Ok(Status::Done)
}
