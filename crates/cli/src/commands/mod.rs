//! The subcommands, in the order that `--help` lists them.

mod ask;
mod attention;
mod batch;
mod bench;
mod chat;
mod completions;
mod embed;
mod index;
mod lens;
mod man;
mod models;
mod neighbors;
mod next;
mod patch;
mod pull;
mod run;
mod runs;
mod score;
mod search;
mod serve;
mod tokens;
mod tune;
mod vector;
mod why;

use crate::outcome::Outcome;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Run(run::Args),
    Chat(chat::Args),
    Serve(serve::Args),
    Ask(ask::Args),
    Index(index::Args),
    Search(search::Args),
    Embed(embed::Args),
    Tokens(tokens::Args),
    Next(next::Args),
    Score(score::Args),
    Neighbors(neighbors::Args),
    Attention(attention::Args),
    Lens(lens::Args),
    Why(why::Args),
    Patch(patch::Args),
    Vector(vector::Args),
    Batch(batch::Args),
    Tune(tune::Args),
    Runs(runs::Args),
    Pull(pull::Args),
    Models(models::Args),
    Bench(bench::Args),
    ShellCompletions(completions::Args),
    #[command(hide = true)]
    Man(man::Args),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Run(args) => run::run(args),
            Self::Chat(args) => chat::run(args),
            Self::Serve(args) => serve::run(args),
            Self::Ask(args) => ask::run(args),
            Self::Index(args) => index::run(args),
            Self::Search(args) => search::run(args),
            Self::Embed(args) => embed::run(args),
            Self::Tokens(args) => tokens::run(args),
            Self::Next(args) => next::run(args),
            Self::Score(args) => score::run(args),
            Self::Neighbors(args) => neighbors::run(args),
            Self::Attention(args) => attention::run(args),
            Self::Lens(args) => lens::run(args),
            Self::Why(args) => why::run(args),
            Self::Patch(args) => patch::run(args),
            Self::Vector(args) => vector::run(args),
            Self::Batch(args) => batch::run(args),
            Self::Tune(args) => tune::run(args),
            Self::Runs(args) => runs::run(args),
            Self::Pull(args) => pull::run(args),
            Self::Models(args) => models::run(args),
            Self::Bench(args) => bench::run(args),
            Self::ShellCompletions(args) => completions::run(args),
            Self::Man(args) => man::run(args),
        }
    }
}
