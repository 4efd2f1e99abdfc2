//! Text from an argument, a file or standard input.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Result;
use pellucid_engine::{Input, Message, Request};
use pellucid_input::text;
use pellucid_problem::excerpt;

use crate::outcome::bad_input;
use crate::terminal::{quoted, warn};

#[derive(Clone, Debug, clap::Args)]
pub struct PromptFlags {
    /// The text; without it, it comes from --file or standard input
    #[arg(allow_negative_numbers = true)]
    text: Option<String>,
    /// Read the text from a file (- is standard input); files, then the argument, are joined [repeatable]
    #[arg(short, long)]
    file: Vec<PathBuf>,
}

impl PromptFlags {
    /// Gives a request its prompt. One that came with `--settings` stays unless the command line names another.
    pub fn complete(&self, request: Request) -> Result<Request> {
        if request.input().is_some() && self.text.is_none() && self.file.is_empty() {
            return Ok(request);
        }
        Ok(request.with_input(Input::Text(self.prompt()?)))
    }

    /// The text in full, for commands that measure it.
    pub fn text(&self) -> Result<String> {
        Ok(joined(self.parts()?.into_iter().map(|(_, text)| text)))
    }

    /// The text for a model to answer or continue. The line end that editors and `echo` add is left out,
    /// because the model would go on from there.
    pub fn prompt(&self) -> Result<String> {
        let mut parts = self.parts()?;
        for (source, text) in &mut parts {
            let Some(path) = *source else { continue };
            if text.ends_with('\n') {
                text.pop();
            }
            if text.is_empty() && path == "-" {
                return Err(bad_input(format!("standard input is empty\n  {WAYS}")));
            } else if text.is_empty() {
                return Err(bad_input(format!("{} is empty", path.display())));
            }
        }
        Ok(joined(parts.into_iter().map(|(_, text)| text)))
    }

    /// Each text with the file that it came from. The argument is last, as a question follows its documents.
    fn parts(&self) -> Result<Vec<(Option<&Path>, String)>> {
        let mut paths: Vec<&Path> = self.file.iter().map(PathBuf::as_path).collect();
        if paths.is_empty() && self.text.is_none() {
            if std::io::stdin().is_terminal() {
                return Err(bad_input(format!("no text was given\n  {WAYS}")));
            }
            paths.push(Path::new("-"));
        }
        let files = paths.into_iter().map(|path| Ok((Some(path), read_input(path)?)));
        files.chain(self.text.clone().map(|text| Ok((None, text)))).collect()
    }

    /// Warns of an argument that looks like a model's name, which other programs take in this place.
    pub fn warn_of_model_name(&self) {
        let Some(text) = &self.text else { return };
        let path = Path::new(text);
        let is_on_disk = path.join("config.json").is_file() || (text.ends_with(".gguf") && path.is_file());
        if is_on_disk || (is_like_hub_name(text) && !path.exists()) {
            warn(format!(
                "{} is taken as the prompt; to choose a model, put -m before its name",
                quoted(text)
            ));
        }
    }

    /// Warns of piped text that was not read. Call it late, so that a slow writer has had its time.
    pub fn warn_of_unread_input(&self) {
        let is_given = self.text.is_some() || !self.file.is_empty();
        if is_given && !self.file.iter().any(|path| path == "-") && stdin_has_text() {
            warn("standard input was not read, because a text was given; add -f - to join the two");
        }
    }
}

/// Puts the message of `--system` first.
pub fn with_system(request: Request, system: Option<&str>) -> Result<Request> {
    let Some(system) = system else { return Ok(request) };
    let turns = match request.input() {
        _ if request.field("raw").is_some_and(|raw| raw == true) => None,
        Some(Input::Text(text)) => Some(vec![Message::user(text)]),
        Some(Input::Messages(messages)) => Some(messages.clone()),
        _ => None,
    };
    let turns = turns.ok_or_else(|| {
        bad_input("--system is part of a conversation, but this prompt is raw\n  leave out one of the two")
    })?;
    Ok(request.with_input(Input::Messages([vec![Message::system(system)], turns].concat())))
}

/// Warns if `following`, which goes straight after a plain text, seems to lack its leading space.
pub fn warn_of_joined_word(text: &str, name: &str, following: &str) {
    let is_of_word = |character: char| character.is_ascii_alphanumeric();
    if text.ends_with(is_of_word) && following.starts_with(is_of_word) {
        let spaced = quoted(&format!(" {}", excerpt(following, 40)));
        warn(format!("the {name} goes on the text's last word; for a word of its own, write {spaced}"));
    }
}

/// Whether it is `owner/name`, perhaps after `hf.co/` and before a tag or a revision.
fn is_like_hub_name(text: &str) -> bool {
    let is_name = |name: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:@".contains(c);
        name.chars().all(is_allowed) && name.contains(|c: char| c.is_ascii_alphabetic())
    };
    let parts = text.strip_prefix("hf.co/").unwrap_or(text).split_once('/');
    parts.is_some_and(|(owner, name)| is_name(owner) && is_name(name))
}

/// With a blank line between two texts.
fn joined(texts: impl Iterator<Item = String>) -> String {
    let join = |all: String, next: String| format!("{}\n\n{next}", all.strip_suffix('\n').unwrap_or(&all));
    texts.reduce(join).unwrap_or_default()
}

/// Whether a pipe or a file has bytes waiting. None is taken, since they may be for a shell's `while read`.
#[cfg(unix)]
fn stdin_has_text() -> bool {
    use std::io::Seek;
    use std::os::fd::AsFd;
    use std::os::unix::fs::FileTypeExt;

    use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

    let Ok(mut file) = std::io::stdin().as_fd().try_clone_to_owned().map(std::fs::File::from) else {
        return false;
    };
    let Ok(metadata) = file.metadata() else { return false };
    if !metadata.file_type().is_fifo() {
        return metadata.is_file() && file.stream_position().is_ok_and(|at| at < metadata.len());
    }
    let mut watched = [PollFd::new(file.as_fd(), PollFlags::POLLIN)];
    poll(&mut watched, PollTimeout::ZERO).is_ok()
        && watched[0].revents().is_some_and(|it| it.contains(PollFlags::POLLIN))
}

#[cfg(not(unix))]
fn stdin_has_text() -> bool {
    false
}

const WAYS: &str = "give the text as an argument, with --file, or through a pipe";

/// Reads a text file in any common encoding, or standard input for `-`.
pub fn read_input(path: &Path) -> Result<String> {
    let text =
        if path == "-" { text::read(std::io::stdin(), "standard input") } else { text::read_file(path) };
    let text = text.map_err(bad_input)?;
    crate::terminal::warn_of(&text.warning);
    Ok(text.content)
}
