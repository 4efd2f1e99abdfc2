//! `pellucid models`.

use crate::outcome::{Outcome, Status};
use crate::terminal::style::{BAD, GOOD};
use crate::terminal::{Out, Table, note, numbers, styled};

/// List the models on disk, and whether each can run
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Outcome {
    let (models, mut out) = (pellucid_engine::models()?, Out::stdout());
    if args.json {
        out.json(&models)?;
    } else if models.is_empty() {
        note("no models are on disk; `pellucid pull` downloads the default one");
    } else {
        let mut table = Table::new(["model", ">size", "runs"]);
        for model in models {
            let runs = match &model.problem {
                None => styled(GOOD, "yes"),
                Some(problem) => styled(BAD, "no: ").plain(problem.lines().next().unwrap_or_default()),
            };
            table.row([model.name.into(), numbers::bytes(model.bytes).into(), runs]);
        }
        out.write(table)?;
    }
    Ok(Status::Done)
}
