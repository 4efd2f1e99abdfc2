//! How a command ends: its exit status, and the wording of its errors.

use std::fmt;

use clap::error::{ContextKind, ContextValue};
use pellucid_engine::ErrorKind;

use crate::flags::as_flag;
use crate::terminal::{self, ClosedPipe};

/// What a command returns.
pub type Outcome = anyhow::Result<Status>;

/// The exit statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Status {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    /// It finished, but the result should not be used unread.
    Attention = 3,
}

impl Status {
    pub fn attention_if(needed: bool) -> Self {
        if needed { Self::Attention } else { Self::Done }
    }
}

/// A fault in what the user gave, which exits with 2. The way out goes on a second, indented line.
pub fn bad_input(message: impl fmt::Display) -> anyhow::Error {
    BadInput(message.to_string()).into()
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadInput(String);

/// Prints an error, and gives the status that it stands for.
pub fn report(error: &anyhow::Error) -> Status {
    if error.is::<ClosedPipe>() {
        return Status::Done;
    }
    let mut status = Status::Failed;
    let mut causes = Vec::new();
    for cause in error.chain() {
        let engine = cause.downcast_ref::<pellucid_engine::Error>();
        let kind = engine.map(pellucid_engine::Error::kind);
        let refused = matches!(kind, Some(ErrorKind::Invalid | ErrorKind::ContextLength | ErrorKind::Model));
        if refused || cause.is::<BadInput>() {
            status = Status::BadInput;
        }
        causes.push(engine.map_or_else(|| cause.to_string(), |error| error.spelled(as_flag)));
    }
    terminal::error(causes.join(": "));
    status
}

/// Prints the help, the version, or what is wrong with the command line.
pub fn report_usage(mut usage: clap::Error) -> Status {
    let quotes = |kind| usage.get(kind).map(ToString::to_string).unwrap_or_default();
    let (argument, rest) = (
        quotes(ContextKind::InvalidArg),
        [ContextKind::InvalidValue, ContextKind::InvalidSubcommand].map(quotes),
    );
    if usage.kind() == clap::error::ErrorKind::UnknownArgument && !argument.starts_with('-') {
        let tip = "a text of several words needs quotes around it, and a model needs -m before it".into();
        usage.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
    }
    if rest.iter().chain([&argument]).any(|typed| typed.contains(char::is_control)) {
        // Clap would pass them on to the terminal.
        terminal::remark(usage.to_string().trim_end());
    } else {
        // `--help | head` closes the pipe, which is no fault.
        let _ = usage.print();
    }
    if usage.use_stderr() { Status::BadInput } else { Status::Done }
}
