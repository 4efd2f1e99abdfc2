//! `pellucid man`, for packagers.

use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;

use crate::Cli;
use crate::outcome::{Outcome, Status};
use crate::terminal::Out;

/// Print the manual page
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Write a page for every command into this folder instead
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Outcome {
    if let Some(folder) = args.output {
        std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
            .with_context(|| format!("cannot write to {}", folder.display()))?;
    } else {
        let mut page = Vec::new();
        clap_mangen::Man::new(Cli::command().disable_help_subcommand(true)).render(&mut page)?;
        Out::stdout().write(String::from_utf8(page)?)?;
    }
    Ok(Status::Done)
}
