//! A conversation in a file: its messages and its settings, as `--settings` reads them too.

use std::path::{Path, PathBuf};

use anyhow::Result;
use pellucid_engine::{Input, Message, Request};
use serde_json::{Value, json};

use crate::flags::read_json;
use crate::outcome::bad_input;

/// A file's name as it would be typed in a shell: perhaps in quotes, or from `~`.
pub fn path_of(typed: &str) -> PathBuf {
    let unquoted = ['"', '\''].iter().find_map(|&quote| typed.strip_prefix(quote)?.strip_suffix(quote));
    let typed = unquoted.unwrap_or(typed);
    match (typed.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        // Standard input and output are the conversation's own.
        _ if typed == "-" => Path::new(".").join(typed),
        _ => typed.into(),
    }
}

pub fn save(path: &Path, settings: &Request, messages: &[Message]) -> Result<()> {
    let has_content = path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
    if has_content && !read_json(path).is_ok_and(|json| json["messages"].is_array()) {
        let path = path.display();
        return Err(bad_input(format!(
            "{path} exists, and is not a saved conversation\n  give another name"
        )));
    }
    let json = Value::from(settings.clone().with_input(Input::Messages(messages.to_vec())).to_json());
    Ok(pellucid_jobs::file::write_whole(path, |out| writeln!(out, "{json:#}"))?)
}

/// The file's settings and messages. A bare list of messages keeps the `current` settings, and bans always stay.
pub fn load(path: &Path, current: &Request) -> Result<(Request, Vec<Message>)> {
    let in_file = |error| bad_input(format!("{}: {error}", path.display()));
    let mut settings = match read_json(path)? {
        messages @ Value::Array(_) => current.clone().with_json(json!({"messages": messages})),
        json => Request::from_json(json),
    }
    .map_err(in_file)?;
    let Some(Input::Messages(messages)) = settings.input().cloned() else {
        return Err(bad_input(format!("{} has no `messages`, so it is not a conversation", path.display())));
    };
    for name in ["ban", "ban_regex", "ban_token_ids"] {
        let Some(Value::Array(mut bans)) = current.field(name) else { continue };
        if let Some(Value::Array(loaded)) = settings.field(name) {
            let known: std::collections::HashSet<_> = bans.iter().cloned().collect();
            bans.extend(loaded.into_iter().filter(|ban| !known.contains(ban)));
        }
        settings = settings.with_json(json!({name: bans}))?;
        if settings.field("ban_case_sensitive").is_some()
            && current.field("ban_case_sensitive") != Some(true.into())
        {
            settings = settings.ban_case_sensitive(false);
        }
    }
    Ok((settings, messages))
}
