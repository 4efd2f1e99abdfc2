//! Everything that is written goes through here: results by [`Out`], and remarks by [`note`] and its kin.
//!
//! Text and style travel apart, as [`Styled`], until the last moment. So a terminal gets our escape codes and
//! never the text's own, and a pipe gets the text's exact bytes.

pub mod numbers;
mod progress;
pub mod style;
mod table;
mod text;

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result};
use serde::Serialize;

pub use progress::{FileProgress, RowProgress, download_progress, spinner, with_spinner, work_progress};
pub use table::{Table, bar};
pub use text::{Styled, quoted, quoted_bytes, styled};

use self::style::{BAD, DIM, WARNING};
use crate::flags::fields_as_flags;

static QUIET: AtomicBool = AtomicBool::new(false);

/// Silences all of standard error but [`error`].
pub fn set_quiet(quiet: bool) {
    QUIET.store(quiet, Ordering::Relaxed);
}

pub fn is_quiet() -> bool {
    QUIET.load(Ordering::Relaxed)
}

/// The reader has gone, as `head` does, which ends the program quietly.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct ClosedPipe;

/// Standard output or standard error. Every write is flushed.
pub struct Out {
    stream: Box<dyn Write>,
    terminal: bool,
    color: bool,
}

impl Out {
    pub fn stdout() -> Self {
        Self::new(io::stdout())
    }

    pub fn stderr() -> Self {
        if is_quiet() {
            Self { stream: Box::new(io::sink()), terminal: false, color: false }
        } else {
            Self::new(io::stderr())
        }
    }

    fn new<S>(stream: S) -> Self
    where
        S: anstream::stream::RawStream + anstream::stream::AsLockedWrite + IsTerminal + 'static,
    {
        let terminal = IsTerminal::is_terminal(&stream);
        let color = AutoStream::choice(&stream) != ColorChoice::Never;
        // Without colour, anstream would strip escape codes that are part of the text.
        let stream: Box<dyn Write> =
            if color { Box::new(AutoStream::always(stream)) } else { Box::new(stream) };
        Self { stream, terminal, color }
    }

    /// Whether a person is reading, so that bars may be drawn.
    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    pub fn has_color(&self) -> bool {
        self.color
    }

    /// The columns that a line may take.
    pub fn width(&self) -> usize {
        let size = terminal_size::terminal_size().filter(|_| self.terminal);
        size.map_or(100, |(width, _)| width.0.into())
    }

    /// The columns after which a line should be folded. In a pipe none is, so that it can be searched.
    pub fn room(&self) -> usize {
        if self.terminal { self.width() } else { usize::MAX }
    }

    pub fn write(&mut self, text: impl Into<Styled>) -> Result<()> {
        let text = text.into().render(self.terminal || self.color, self.color);
        match self.stream.write_all(text.as_bytes()).and_then(|()| self.stream.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
            written => written.context("cannot write the output"),
        }
    }

    pub fn line(&mut self, text: impl Into<Styled>) -> Result<()> {
        self.write(text.into().plain("\n"))
    }

    /// One JSON value: indented for a person, and on one line for a program.
    pub fn json(&mut self, value: &impl Serialize) -> Result<()> {
        let print = if self.terminal { serde_json::to_string_pretty } else { serde_json::to_string };
        self.line(print(value)?)
    }
}

/// A line on standard error. If that is closed there is nobody to tell.
pub fn remark(text: impl Into<Styled>) {
    let _ = Out::stderr().line(text);
}

/// A quiet remark, such as timings.
pub fn note(message: impl Into<String>) {
    remark(styled(DIM, message));
}

pub fn warn(message: impl Into<String>) {
    let mut line = styled(WARNING, "warning:");
    let (room, mut used) = (Out::stderr().room(), line.width());
    for word in message.into().split(' ').map(|word| Styled::from(format!(" {word}"))) {
        if used + word.width() > room {
            (line, used) = (line.plain("\n "), 1);
        }
        used += word.width();
        line.append(word);
    }
    remark(line);
}

/// The engine's warnings, in terms of flags.
pub fn warn_all<'a>(warnings: impl IntoIterator<Item = &'a pellucid_engine::Warning>) {
    for warning in warnings {
        match warning.code {
            // It is about a key of the settings file.
            pellucid_engine::WarningCode::UnknownField => warn(&warning.message),
            _ => warn(fields_as_flags(&warning.message)),
        }
    }
}

/// Warnings that name options, in terms of flags.
pub fn warn_of<'a>(problems: impl IntoIterator<Item = &'a pellucid_problem::Problem>) {
    for problem in problems {
        warn(problem.spelled(|name| format!("--{}", name.replace('_', "-"))).replace("\n  ", "; "));
    }
}

pub fn error(message: impl Into<String>) {
    let _ = Out::new(io::stderr()).line(styled(BAD.bold(), "error:").plain(" ").plain(message));
}
