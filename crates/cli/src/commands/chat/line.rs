//! What a line of the conversation asks for.

use anyhow::Result;
use pellucid_engine::{Field, FieldKind};
use serde_json::Value;

use super::InConversation;
use crate::flags::{Offer, json_of_texts};
use crate::outcome::bad_input;
use crate::terminal::quoted;

/// Each command, what follows it, and what it does.
pub const COMMANDS: [(&str, &str, &str); 11] = [
    ("/set", "[FIELD VALUE]", "sets a field, as in /set temperature 0.2, or lists those that are set"),
    ("/unset", "FIELD", "returns a field to its default"),
    ("/system", "[TEXT]", "replaces the system message, or shows it; /unset system removes it"),
    ("/undo", "", "takes back the last message and its reply"),
    ("/retry", "", "answers the last message again, with another seed"),
    ("/why", "[N | TEXT]", "shows the last reply's least certain steps, and what caused it or a TEXT in it"),
    ("/save", "FILE", "writes the messages and the settings as JSON"),
    ("/load", "FILE", "goes on from a saved conversation, in place of this one"),
    ("/clear", "", "starts a new conversation, with the same settings"),
    ("/help", "", "shows this"),
    ("/quit", "", "leaves, as Ctrl-D does"),
];

const WHY_STEPS: usize = 5;

#[derive(Debug, PartialEq)]
pub enum Line<'a> {
    Say(&'a str),
    /// Null unsets the field.
    Set(&'static str, Value),
    Settings,
    /// `None` removes the system message.
    System(Option<&'a str>),
    ShowSystem,
    Undo,
    Save(&'a str),
    Load(&'a str),
    Retry,
    /// How many steps to show, and the part of the reply to explain.
    Why(usize, Option<&'a str>),
    Clear,
    Help,
    Quit,
}

impl<'a> Line<'a> {
    pub fn parse(line: &'a str) -> Result<Self> {
        let Some(command) = line.strip_prefix('/') else { return Ok(Self::Say(line)) };
        let (name, rest) = first_word(command);
        Ok(match (name, rest) {
            _ if command.starts_with('/') => Self::Say(command),
            // A path, as in "/etc/hosts is what?".
            _ if name.contains('/') => Self::Say(line),
            ("set", "") => Self::Settings,
            ("set", _) => Self::set(rest)?,
            ("system", "") => Self::ShowSystem,
            ("system", text) => Self::System(Some(text)),
            ("unset", "system") => Self::System(None),
            ("undo", "") => Self::Undo,
            ("save", path) if !path.is_empty() => Self::Save(path),
            ("load", path) if !path.is_empty() => Self::Load(path),
            ("unset", name) if !name.is_empty() => Self::Set(field(name)?.name, Value::Null),
            ("retry", "") => Self::Retry,
            ("why", "") => Self::Why(WHY_STEPS, None),
            ("why", count) if count.parse::<usize>().is_ok_and(|count| count > 0) => {
                Self::Why(count.parse()?, None)
            }
            // Quotes tell a number in the reply from a count.
            ("why", text) if text.parse::<i64>().is_err() => Self::Why(
                WHY_STEPS,
                Some(text.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(text)),
            ),
            ("clear", "") => Self::Clear,
            ("help" | "?", _) => Self::Help,
            ("quit" | "exit" | "bye", "") => Self::Quit,
            _ => {
                return Err(bad_input(match COMMANDS.iter().find(|(known, ..)| known[1..] == *name) {
                    Some((known, "", _)) => format!("{known} takes nothing after it"),
                    Some((known, arguments, _)) => format!("write {known} {arguments}"),
                    None => {
                        format!("/{name} is not a command\n  /help lists them; start with // to send a slash")
                    }
                }));
            }
        })
    }

    fn set(text: &str) -> Result<Self> {
        let (name, value) = text.split_once([' ', '\t', '=']).unwrap_or((text, ""));
        let (field, value) = (field(name)?, value.trim());
        let list = matches!(field.kind, FieldKind::Texts | FieldKind::TokenIds);
        let value = match value {
            "" if field.kind == FieldKind::Bool => true.into(),
            "" => {
                return Err(bad_input(format!(
                    "{0} needs a value\n  /unset {0} returns it to its default",
                    field.name
                )));
            }
            // JSON gives several items, or one with a line end in it.
            _ if list && value.starts_with(['[', '"']) => serde_json::from_str(value).map_err(|error| {
                bad_input(format!("the value of {} is not valid JSON: {error}", field.name))
            })?,
            _ => json_of_texts(field, std::iter::once(value)),
        };
        Ok(Self::Set(field.name, value))
    }
}

pub fn fields() -> impl Iterator<Item = &'static Field> {
    Field::all().iter().filter(|field| InConversation::offers(field))
}

/// A field may be spelt as its flag is.
fn field(typed: &str) -> Result<&'static Field> {
    let name = typed.trim_start_matches('-').replace('-', "_");
    fields().find(|field| field.name == name).ok_or_else(|| {
        bad_input(format!(
            "{} is not a field of a conversation\n  `pellucid chat --help` lists them",
            quoted(typed)
        ))
    })
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Line;

    #[test]
    fn a_field_is_set_however_it_is_spelt() {
        for line in ["/set top_p 0.5", "/set top-p=.5", "/set  --top-p  0.5 "] {
            assert_eq!(Line::parse(line).unwrap(), Line::Set("top_p", json!(0.5)));
        }
        assert_eq!(Line::parse("/set ban New York").unwrap(), Line::Set("ban", json!(["New York"])));
        assert_eq!(Line::parse(r#"/set stop ["a", "\n"]"#).unwrap(), Line::Set("stop", json!(["a", "\n"])));
    }

    #[test]
    fn a_message_may_start_with_a_slash() {
        assert_eq!(Line::parse("//set").unwrap(), Line::Say("/set"));
        assert_eq!(Line::parse("/etc/hosts is what?").unwrap(), Line::Say("/etc/hosts is what?"));
        assert!(Line::parse("/sett").is_err());
    }
}
