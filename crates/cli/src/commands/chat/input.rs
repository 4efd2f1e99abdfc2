//! Lines from a person, with editing, history and completion, or from a pipe.

use std::collections::VecDeque;
use std::io::{self, BufRead, IsTerminal, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::MemHistory;
use rustyline::{Behavior, CompletionType, Config, Editor};

use super::line::{COMMANDS, fields};
use crate::flags::read_input;
use crate::outcome::bad_input;
use crate::terminal::Out;
use crate::terminal::style::ACCENT;

/// Far more than any context holds; it stops a stream that has no line ends.
const MAX_LINE_BYTES: u64 = 64 << 20;

pub struct Lines {
    /// None when the lines come from a pipe. History is kept in memory alone: a chat leaves nothing on disk.
    editor: Option<Editor<Completions, MemHistory>>,
    piped: VecDeque<String>,
    interrupt: Arc<AtomicBool>,
}

impl Lines {
    pub fn open() -> Result<Self> {
        let mut lines = Self { editor: None, piped: VecDeque::new(), interrupt: Arc::default() };
        if io::stdin().is_terminal() {
            // The prompt stays on the terminal when the replies go to a file.
            let config =
                Config::builder().behavior(Behavior::PreferTerm).completion_type(CompletionType::List);
            let config = config.auto_add_history(true).build();
            let history = MemHistory::with_config(&config);
            lines.editor.insert(Editor::with_history(config, history)?).set_helper(Some(Completions));
            signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::clone(&lines.interrupt))?;
        }
        Ok(lines)
    }

    pub fn is_typed(&self) -> bool {
        self.editor.is_some()
    }

    /// Set by Ctrl-C. In a pipe Ctrl-C ends the program, as it does any other.
    pub fn interrupt(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.interrupt)
    }

    /// The next message that is not blank. A backslash at the end of a line continues it.
    pub fn read(&mut self) -> Result<Option<String>> {
        let mut message = String::new();
        loop {
            let line = match &mut self.editor {
                None => self.read_piped()?,
                Some(editor) => match read_typed(editor, if message.is_empty() { "> " } else { ". " }) {
                    Err(ReadlineError::Eof) => return Ok(None),
                    Err(ReadlineError::Interrupted) => {
                        message.clear();
                        continue;
                    }
                    line => Some(line?),
                },
            };
            let Some(line) = line else { return Ok(Some(message).filter(|text| !text.trim().is_empty())) };
            message += &line;
            if line.ends_with('\\') {
                message.replace_range(message.len() - 1.., "\n");
            } else if message.trim().is_empty() {
                message.clear();
            } else {
                return Ok(Some(message));
            }
        }
    }

    /// One line at a time, so that a program at the other end can wait for each answer.
    fn read_piped(&mut self) -> Result<Option<String>> {
        if self.piped.is_empty() {
            // In UTF-16 a newline's byte does not end a line, so that is read whole.
            let wide = io::stdin().lock().fill_buf().context("cannot read standard input")?.contains(&0);
            let text = if wide { read_input(Path::new("-"))? } else { read_narrow_line()? };
            self.piped.extend(text.lines().map(String::from));
        }
        Ok(self.piped.pop_front())
    }
}

fn read_typed(editor: &mut Editor<Completions, MemHistory>, prompt: &str) -> rustyline::Result<String> {
    let colored =
        if Out::stdout().has_color() { format!("{ACCENT}{prompt}{ACCENT:#}") } else { prompt.into() };
    editor.readline(&(prompt, &colored))
}

fn read_narrow_line() -> Result<String> {
    let mut bytes = Vec::new();
    if io::stdin().lock().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? as u64 == MAX_LINE_BYTES {
        return Err(bad_input("a line of standard input is longer than the limit of 64 MiB"));
    }
    pellucid_input::text::read(&bytes[..], "standard input").map(|text| text.content).map_err(bad_input)
}

/// Completes commands, and the field after `/set` and `/unset`.
struct Completions;

impl Completer for Completions {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let (names, typed): (Vec<_>, _) = match line[..at].split_once(' ') {
            None if line.starts_with('/') => (COMMANDS.iter().map(|&(name, ..)| name).collect(), &line[..at]),
            Some(("/set" | "/unset", typed)) => (fields().map(|field| field.name).collect(), typed),
            _ => return Ok((at, Vec::new())),
        };
        let matching = names.into_iter().filter(|name| name.starts_with(typed));
        Ok((at - typed.len(), matching.map(|name| format!("{name} ")).collect()))
    }
}

impl rustyline::hint::Hinter for Completions {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Completions {}
impl rustyline::validate::Validator for Completions {}
impl rustyline::Helper for Completions {}
