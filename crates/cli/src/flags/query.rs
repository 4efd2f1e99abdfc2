//! A flag for each member of an inspection's query.

use std::marker::PhantomData;

use clap::{Arg, ArgAction, ArgMatches, Command};
use pellucid_engine::Query;
use serde_json::{Map, Value};

use super::flag_name;

#[derive(Debug)]
pub struct QueryFlags<Q> {
    /// The flags that were given, as the query's JSON.
    pub given: Map<String, Value>,
    query: PhantomData<Q>,
}

impl<Q: Query> QueryFlags<Q> {
    pub fn query(mut self) -> pellucid_engine::Result<Q> {
        Q::take(&mut self.given)
    }
}

fn action(schema: &Value) -> ArgAction {
    match schema["type"].as_str() {
        Some("boolean") => ArgAction::SetTrue,
        Some("array") => ArgAction::Append,
        _ => ArgAction::Set,
    }
}

fn flag((name, schema): (String, Value)) -> Arg {
    let help = schema["description"].as_str().unwrap_or_default().trim_end_matches('.').replace('\n', " ");
    let flag = Arg::new(&*name.clone().leak()).long(flag_name(&name)).action(action(&schema));
    let valued = |flag: Arg, help| flag.value_name("N").allow_negative_numbers(true).help(help);
    match (action(&schema), &schema["default"]) {
        (ArgAction::Append, _) => valued(flag, format!("{help} [repeatable]")).value_delimiter(','),
        (ArgAction::Set, Value::Null) => valued(flag, help),
        (ArgAction::Set, default) => valued(flag, format!("{help} [default: {default}]")),
        _ => flag.help(help),
    }
}

impl<Q: Query> clap::Args for QueryFlags<Q> {
    fn augment_args(command: Command) -> Command {
        command.args(Q::members().into_iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<Q: Query> clap::FromArgMatches for QueryFlags<Q> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let typed = |text: &String| match text.parse::<i64>() {
            Ok(number) => number.into(),
            Err(_) => text.parse().unwrap_or_else(|_| Value::from(text.as_str())),
        };
        let given = Q::members().into_iter().filter_map(|(name, schema)| {
            let value = match action(&schema) {
                ArgAction::Append => matches.get_many(&name)?.map(typed).collect(),
                ArgAction::Set => typed(matches.get_one(&name)?),
                _ => matches.get_flag(&name).then_some(Value::Bool(true))?,
            };
            Some((name, value))
        });
        Ok(Self { given: given.collect(), query: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
