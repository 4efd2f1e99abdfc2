//! Text from an argument, a file or standard input.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Result;
use pellucid_engine::{Input, Request};
use pellucid_input::text;

use crate::outcome::bad_input;

#[derive(Clone, Debug, clap::Args)]
pub struct PromptFlags {
    /// The text; without it, it comes from --file or standard input
    #[arg(allow_negative_numbers = true)]
    text: Option<String>,
    /// Read the text from a file (- is standard input)
    #[arg(short, long, conflicts_with = "text")]
    file: Option<PathBuf>,
}

impl PromptFlags {
    /// Gives a request its prompt. One that came with `--settings` stays unless the command line names another.
    pub fn complete(&self, request: Request) -> Result<Request> {
        if request.input().is_some() && self.text.is_none() && self.file.is_none() {
            return Ok(request);
        }
        Ok(request.with_input(Input::Text(self.prompt()?)))
    }

    /// The text in full, for commands that measure it.
    pub fn text(&self) -> Result<String> {
        match (&self.text, &self.file) {
            (Some(text), _) => Ok(text.clone()),
            (_, Some(path)) => read_input(path),
            _ if std::io::stdin().is_terminal() => Err(bad_input(format!("no text was given\n  {WAYS}"))),
            _ => read_input(Path::new("-")),
        }
    }

    /// The text for a model to answer or continue. The line end that editors and `echo` add is left out,
    /// because the model would go on from there.
    pub fn prompt(&self) -> Result<String> {
        let mut text = self.text()?;
        if self.text.is_some() {
            return Ok(text);
        }
        if text.ends_with('\n') {
            text.pop();
        }
        match &self.file {
            _ if !text.is_empty() => Ok(text),
            Some(path) if path != "-" => Err(bad_input(format!("{} is empty", path.display()))),
            _ => Err(bad_input(format!("standard input is empty\n  {WAYS}"))),
        }
    }
}

const WAYS: &str = "give the text as an argument, with --file, or through a pipe";

/// Reads a text file in any common encoding, or standard input for `-`.
pub fn read_input(path: &Path) -> Result<String> {
    let text =
        if path == "-" { text::read(std::io::stdin(), "standard input") } else { text::read_file(path) };
    text.map_err(bad_input)
}
