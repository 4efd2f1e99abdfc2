//! The `pellucid` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(pellucid_cli::run(std::env::args_os()))
}
