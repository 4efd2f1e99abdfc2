//! The subcommands, in the order that `--help` lists them.

mod completions;
mod man;
mod models;
mod pull;

use crate::outcome::Outcome;

#[derive(Debug, clap::Subcommand)]
#[expect(clippy::large_enum_variant, reason = "one is made in a program's life")]
pub enum Command {
    Pull(pull::Args),
    Models(models::Args),
    ShellCompletions(completions::Args),
    #[command(hide = true)]
    Man(man::Args),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Pull(args) => pull::run(args),
            Self::Models(args) => models::run(args),
            Self::ShellCompletions(args) => completions::run(args),
            Self::Man(args) => man::run(args),
        }
    }
}
