//! The `pellucid` command, as a library, so that the binary and the Python package's script are one program.
//! It is internal to pellucid: use the `pellucid` crate.
//!
//! A command is one module of `commands`, with its `Args` and a `run`. It decides nothing about a reply: it
//! builds a request from the shared `flags`, and draws what the engine returns through `terminal`, which is
//! the only way to either stream. That is how no command can forget to escape text or to honour `NO_COLOR`.

mod commands;
mod flags;
mod outcome;
mod terminal;
mod views;

use std::ffi::OsString;

use clap::Parser;

use crate::commands::Command;

const EXAMPLES: &str = "\
Examples:
  pellucid run \"Why is the sky blue?\"
  pellucid next \"The capital of France is\" --top-p 0.9
  pellucid run -f email.txt --schema-file invoice.json
  pellucid ask --docs notes \"When is the rent due?\"
  pellucid serve --open

Exit status: 0 done; 1 failed while running; 2 bad usage or input; 3 finished, but needs attention.";

/// An LLM inference engine that hides nothing
#[derive(Debug, Parser)]
#[command(name = "pellucid", bin_name = "pellucid", version, after_help = EXAMPLES)]
#[command(max_term_width = 110, styles = terminal::style::HELP, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Write nothing to standard error but errors
    #[arg(short, long, global = true, display_order = 900)]
    quiet: bool,
}

/// Runs a command line, whose first item is the program's name, and returns its exit status.
///
/// The status is 0 when done, 1 for a failure while running, 2 for bad usage or input, and 3 for a result
/// that needs attention.
pub fn run(args: impl IntoIterator<Item: Into<OsString>>) -> u8 {
    let status = match Cli::try_parse_from(args.into_iter().map(Into::into)) {
        Ok(cli) => {
            terminal::set_quiet(cli.quiet);
            cli.command.run().unwrap_or_else(|error| outcome::report(&error))
        }
        Err(usage) => {
            terminal::set_quiet(false);
            outcome::report_usage(usage)
        }
    };
    status as u8
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_flags_of_a_command_collide() {
        super::Cli::command().debug_assert();
    }
}
