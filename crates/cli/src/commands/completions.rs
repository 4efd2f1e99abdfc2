//! `pellucid shell-completions`.

use clap::CommandFactory;

use crate::Cli;
use crate::outcome::{Outcome, Status};
use crate::terminal::Out;

/// Print a tab-completion script
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  source <(pellucid shell-completions bash)")]
pub struct Args {
    /// The shell to complete in
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Outcome {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "pellucid", &mut script);
    Out::stdout().write(String::from_utf8(script)?)?;
    Ok(Status::Done)
}
