//! A flag for each request field, made from the engine's own table so that the two cannot drift apart.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use pellucid_engine::{Field, FieldGroup, FieldKind, Request};
use serde_json::{Map, Value, json};

use super::edits::{self, Steer};
use super::{fields_as_flags, flag_name, read_input};
use crate::outcome::bad_input;

/// The fields that a command has flags for.
pub trait Offer: Debug {
    /// Whether it has the flags that read a schema, a grammar or bans from a file.
    const TAKES_GUARANTEES: bool = true;

    fn offers(field: &Field) -> bool;
}

#[derive(Clone, Debug)]
pub struct EveryField;

impl Offer for EveryField {
    fn offers(_: &Field) -> bool {
        true
    }
}

#[derive(Debug)]
pub struct EditsOnly;

impl Offer for EditsOnly {
    const TAKES_GUARANTEES: bool = false;

    fn offers(field: &Field) -> bool {
        field.group == FieldGroup::Edits
    }
}

#[derive(Clone, Debug)]
pub struct RequestFlags<O = EveryField> {
    fields: Map<String, Value>,
    settings: Option<PathBuf>,
    schema_file: Option<PathBuf>,
    grammar_file: Option<PathBuf>,
    ban_file: Vec<PathBuf>,
    offer: PhantomData<O>,
}

impl<O> RequestFlags<O> {
    /// `--settings` with the flags over it. It has a prompt only if the settings do.
    pub fn request(&self) -> Result<Request> {
        let mut request = Request::default();
        if let Some(path) = &self.settings {
            let in_file = |error| bad_input(format!("{}: {error}", path.display()));
            request = Request::from_json(read_json(path)?).map_err(in_file)?;
        }
        let mut fields = self.fields.clone();
        if let Some(path) = &self.schema_file {
            fields.insert("json_schema".into(), read_schema(path)?);
        }
        if let Some(path) = &self.grammar_file {
            fields.insert("grammar".into(), read_input(path)?.into());
        }
        for path in &self.ban_file {
            if let Value::Array(bans) = fields.entry("ban").or_insert(json!([])) {
                bans.extend(read_ban_file(path)?.into_iter().map(Value::from));
            }
        }
        Ok(request.with_json(fields.into())?)
    }
}

pub fn read_json(path: &Path) -> Result<Value> {
    /// How much of the faulty line is shown on each side of the fault.
    const EXCERPT: usize = 30;
    let text = read_input(path)?;
    serde_json::from_str(&text).map_err(|error| {
        let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        let near = line.char_indices().filter(|(at, _)| at.abs_diff(error.column()) <= EXCERPT);
        let near = match near.map(|(_, c)| c).collect::<String>().trim() {
            "" => String::new(),
            near => format!("\n  near: {near}"),
        };
        bad_input(format!("{} is not valid JSON: {error}{near}", path.display()))
    })
}

fn read_schema(path: &Path) -> Result<Value> {
    match read_json(path)? {
        // As a schema, OpenAI's wrapper has only unknown keywords, and would allow anything.
        wrapper if wrapper["schema"].is_object() || wrapper["json_schema"].is_object() => {
            let key = if wrapper["schema"].is_object() { "schema" } else { "json_schema" };
            let way_out = "keep the schema alone in the file";
            Err(bad_input(format!("{} has its schema inside `{key}`\n  {way_out}", path.display())))
        }
        schema @ (Value::Object(_) | Value::Bool(_)) => Ok(schema),
        _ => Err(bad_input(format!("{} must hold a JSON Schema, which is an object", path.display()))),
    }
}

/// A string a line. Space around one is dropped, since an unseen trailing space would let the word through.
/// Where two files were joined, the second's byte order mark starts a new line.
pub fn read_ban_file(path: &Path) -> Result<Vec<String>> {
    let text = read_input(path)?;
    let bans: Vec<_> = text
        .split(['\n', '\r', '\u{feff}'])
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .map(String::from)
        .collect();
    if bans.is_empty() {
        return Err(bad_input(format!("{} holds nothing to ban\n  write one string a line", path.display())));
    }
    Ok(bans)
}

/// The JSON for what was typed as a field's value, or as the items of its list.
pub fn json_of_texts<'a>(field: &Field, texts: impl Iterator<Item = &'a str>) -> Value {
    match field.kind {
        FieldKind::Texts => texts.map(|text| field.value_of_text(text)).collect(),
        FieldKind::TokenIds => {
            texts.flat_map(|ids| ids.split(',')).map(|id| field.value_of_text(id)).collect()
        }
        _ => texts.last().map_or(Value::Null, |text| field.value_of_text(text)),
    }
}

/// `--context` and `--steer` are among the model's flags.
fn offered<O: Offer>() -> impl Iterator<Item = &'static Field> {
    Field::all().iter().filter(|field| !matches!(field.name, "context" | "steer") && O::offers(field))
}

fn flag(field: &'static Field) -> Arg {
    let help = fields_as_flags(field.help.trim().trim_end_matches('.'));
    let flag = Arg::new(field.name).long(flag_name(field.name)).help_heading(heading(field.group));
    let flag = if field.name == "max_tokens" { flag.alias("max-completion-tokens") } else { flag };
    let valued = |flag: Arg, name| flag.value_name(name).allow_hyphen_values(true).help(&help);
    let listed =
        |flag, name| valued(flag, name).action(ArgAction::Append).help(format!("{help} [repeatable]"));
    match field.kind {
        // `--vote=false` overrides a settings file.
        FieldKind::Bool => valued(flag, "BOOL")
            .allow_hyphen_values(false)
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true"),
        FieldKind::Integer => valued(flag, "N"),
        FieldKind::Number => valued(flag, "X"),
        FieldKind::Text => valued(flag, "TEXT"),
        FieldKind::Keyword(names) => valued(flag, "NAME").value_parser(PossibleValuesParser::new(names)),
        FieldKind::Texts => listed(flag, "TEXT"),
        FieldKind::TokenIds => listed(flag, "IDS"),
        _ => valued(flag, "JSON"),
    }
}

fn heading(group: FieldGroup) -> &'static str {
    match group {
        FieldGroup::Sampling => "Sampling",
        FieldGroup::Choices => "Choices",
        FieldGroup::Stopping => "Stopping",
        FieldGroup::Constraints => "Constraints (at most one)",
        FieldGroup::Bans => "Bans",
        FieldGroup::Tools => "Tools",
        FieldGroup::Prompt => "Prompt",
        FieldGroup::Edits => edits::HEADING,
        _ => "Reporting",
    }
}

impl<O: Offer> clap::Args for RequestFlags<O> {
    fn augment_args(command: Command) -> Command {
        let file = |id: &'static str, help: &'static str| {
            Arg::new(id)
                .long(flag_name(id))
                .value_name("FILE")
                .value_parser(value_parser!(PathBuf))
                .help(help)
        };
        let rivals = || {
            offered::<O>()
                .filter(|field| {
                    field.group == FieldGroup::Constraints
                        && !["extra_keys", "no_small_negatives"].contains(&field.name)
                })
                .map(|field| field.name)
        };
        let constraint = |id, help| {
            file(id, help).help_heading(heading(FieldGroup::Constraints)).conflicts_with_all(rivals())
        };
        let command = command
            .arg(file("settings", "Read request fields from a JSON file; flags override it"))
            .args(offered::<O>().map(flag));
        if !O::TAKES_GUARANTEES {
            return command;
        }
        command
            .arg(constraint("schema_file", "Makes the reply valid under this JSON Schema"))
            .arg(
                constraint("grammar_file", "Makes the reply follow this Lark or GBNF grammar")
                    .conflicts_with("schema_file"),
            )
            .arg(
                file("ban_file", "Strings to ban, one a line [repeatable]")
                    .action(ArgAction::Append)
                    .help_heading(heading(FieldGroup::Bans)),
            )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<O: Offer> clap::FromArgMatches for RequestFlags<O> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = offered::<O>().filter_map(|field| {
            let texts = matches.get_many::<String>(field.name)?.map(String::as_str);
            Some((field.name.to_owned(), json_of_texts(field, texts)))
        });
        let path = |id| matches.try_get_one::<PathBuf>(id).ok().flatten().cloned();
        // As a field too, so that it overrides a settings file.
        let steer = matches
            .try_get_many::<Steer>("steer")
            .ok()
            .flatten()
            .filter(|_| Field::named("steer").is_some_and(O::offers));
        let steer = steer.map(|all| ("steer".to_owned(), all.flat_map(|one| one.scales.clone()).collect()));
        Ok(Self {
            fields: given.chain(steer).collect(),
            settings: path("settings"),
            schema_file: path("schema_file"),
            grammar_file: path("grammar_file"),
            ban_file: matches
                .try_get_many("ban_file")
                .ok()
                .flatten()
                .into_iter()
                .flatten()
                .cloned()
                .collect(),
            offer: PhantomData,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
