//! `pellucid pull`.

use crate::flags::ModelName;
use crate::outcome::{Outcome, Status};
use crate::terminal::{Out, download_progress};

/// Download a model, or check and repair one that is on disk, and print its path
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The model, as --model takes it
    #[arg(value_name = "MODEL")]
    name: Option<String>,
    #[command(flatten)]
    model: ModelName,
    /// Print {"model", "path"} as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Outcome {
    let name = args.name.as_deref().unwrap_or(args.model.as_str());
    let path = pellucid_engine::pull(name, download_progress())?.display().to_string();
    if args.json {
        Out::stdout().json(&serde_json::json!({"model": name, "path": path}))?;
    } else {
        Out::stdout().line(path)?;
    }
    Ok(Status::Done)
}
