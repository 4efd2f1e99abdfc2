//! Requests as clients spell them: aliases, nulls, and fields that mean nothing here.

use std::collections::BTreeMap;
use std::sync::Arc;

use pellucid_problem::Problem;
use serde_json::{Map, Value};

use super::fields::{Field, FieldGroup, Given, LOADED_DIGEST, SERVER_BANS};
use super::value::{FieldValue, Parsed, expected, shortened, shown, whole_number};
use super::{Input, Message, Request, ResponseFormat};
use crate::error::{Error, Result};
use crate::reply::{Warning, WarningCode};

/// Other engines' names for our fields.
const ALIASES: [(&str, &str); 9] = [
    ("max_completion_tokens", "max_tokens"),
    ("n_predict", "max_tokens"),
    ("repeat_penalty", "repetition_penalty"),
    ("bad_words", "ban"),
    ("json_schema", "response_format"),
    ("guided_json", "response_format"),
    ("guided_regex", "regex"),
    ("guided_grammar", "grammar"),
    ("guided_choice", "choice"),
];

/// vLLM's object that holds one constraint.
const STRUCTURED_OUTPUTS: &str = "structured_outputs";

const MAX_UNKNOWN_FIELDS: usize = 100;

impl Request {
    /// Reads a request from a JSON object: `prompt` or `messages`, and any of the fields in [`Settings`](crate::Settings).
    ///
    /// Null means absent, and vLLM's and llama.cpp's spellings are accepted. An unknown field becomes a
    /// warning in the reply, unless it looks like a misspelt constraint or ban.
    ///
    /// # Errors
    /// If a value has the wrong type, or a field is given twice with different values.
    pub fn from_json(json: Value) -> Result<Self> {
        Self::default().with_json(json)
    }

    /// Reads more fields as [`from_json`](Self::from_json) does. They override those already set, but lists of
    /// bans join.
    ///
    /// # Errors
    /// As for `from_json`.
    pub fn with_json(mut self, json: Value) -> Result<Self> {
        let Value::Object(object) = json else {
            let message = format!("a request {}", expected("a JSON object", &json));
            return Err(Error::new(crate::ErrorKind::Invalid, message));
        };
        let mut reader = Reader::default();
        for (key, value) in object.into_iter().filter(|(_, value)| !value.is_null()) {
            reader.read(&key, value)?;
        }
        self.input = reader.input.or(self.input);
        self.given = reader.given.or(Arc::unwrap_or_clone(self.given)).into();
        self.warnings.append(&mut reader.warnings);
        Ok(self)
    }

    /// What reading the fields had to say, which a reply would carry.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The value that this request itself gives a field.
    pub fn field(&self, name: &str) -> Option<Value> {
        self.given.get(name)
    }

    /// The prompt and the fields that are set, as `from_json` reads them. Custom stages are left out.
    pub fn to_json(&self) -> Map<String, Value> {
        let input = self.input.as_ref().map(|input| match input {
            Input::Text(text) => ("prompt", text.to_json()),
            Input::Tokens(ids) => ("prompt", ids.to_json()),
            Input::Messages(messages) => ("messages", messages.iter().map(Message::to_json).collect()),
        });
        let fields = Field::all().iter().filter_map(|field| Some((field.name, self.field(field.name)?)));
        input.into_iter().chain(fields).map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

/// The same request, with more warnings for its reply: those of a front end that has translated it.
pub fn with_warnings(mut request: Request, warnings: Vec<Warning>) -> Request {
    request.warnings.splice(..0, warnings);
    request
}

/// The state of reading one object.
#[derive(Default)]
struct Reader {
    input: Option<Input>,
    given: Given,
    /// The key that set each field.
    spellings: BTreeMap<&'static str, String>,
    warnings: Vec<Warning>,
}

impl Reader {
    fn read(&mut self, key: &str, value: Value) -> Result<()> {
        let number = whole_number(&value);
        match key {
            "prompt" | "messages" => self.read_input(key, value),
            STRUCTURED_OUTPUTS => self.read_structured_outputs(value),
            "json_schema" | "guided_json" => self.set_schema(key, value),
            // llama.cpp's and vLLM's way of saying "none".
            "seed" if number == Some(-1) => Ok(()),
            "max_tokens" | "max_completion_tokens" | "n_predict" if number == Some(-1) => {
                self.given.max_tokens.get_or_insert(None);
                Ok(())
            }
            // What a form sends for a box that was left empty.
            "grammar" | "guided_grammar" | "stop" if value == "" => Ok(()),
            "stop" if value.is_array() => {
                let stops = value.as_array().into_iter().flatten().filter(|&stop| stop != "");
                self.set(key, "stop", stops.cloned().collect())
            }
            // OpenAI's seeds are signed.
            "seed" => match number.and_then(|seed| i64::try_from(seed).ok()) {
                Some(signed) => self.set(key, "seed", signed.cast_unsigned().into()),
                None => self.set(key, "seed", value),
            },
            // The completions API gives a count here.
            "logprobs" if value.is_number() => {
                self.set(key, "top_logprobs", value)?;
                self.set(key, "logprobs", true.into())
            }
            // These describe the engine in a reply's `settings`, and no request changes them.
            SERVER_BANS | LOADED_DIGEST => Ok(()),
            _ => {
                let alias = ALIASES.iter().find(|(alias, _)| *alias == key).map(|(_, name)| *name);
                match alias.or_else(|| Field::named(key).map(|field| field.name)) {
                    Some(name) => self.set(key, name, value),
                    None => self.read_unknown(key),
                }
            }
        }
    }

    fn set(&mut self, key: &str, name: &'static str, value: Value) -> Result<()> {
        // `ban` and `bad_words` join.
        if name == "ban" {
            let mut list = Given::default();
            list.set(name, value).map_err(|fault| refusal(key, &fault))?;
            self.given = list.or(std::mem::take(&mut self.given));
            return Ok(());
        }
        let earlier = self.spellings.insert(name, key.to_owned()).map(|key| (key, self.given.get(name)));
        let format = self.given.response_format.take_if(|_| name == "response_format");
        self.given.set(name, value).map_err(|fault| refusal(key, &fault))?;
        // A schema says more than "any object" does, whichever came first.
        match (format, &self.given.response_format) {
            (Some(ResponseFormat::JsonObject), Some(ResponseFormat::JsonSchema(_))) => return Ok(()),
            (schema @ Some(ResponseFormat::JsonSchema(_)), Some(ResponseFormat::JsonObject)) => {
                self.given.response_format = schema;
                return Ok(());
            }
            _ => {}
        }
        match earlier {
            Some((earlier_key, earlier)) if earlier != self.given.get(name) => Err(refusal(
                key,
                &format!("and `{earlier_key}` mean the same, but differ\n  give one of them"),
            )),
            _ => Ok(()),
        }
    }

    fn set_schema(&mut self, key: &str, schema: Value) -> Result<()> {
        let format = ResponseFormat::from_schema(schema).map_err(|fault| refusal(key, &fault))?;
        self.set(key, "response_format", format.to_json())
    }

    fn read_input(&mut self, key: &str, value: Value) -> Result<()> {
        if self.input.is_some() {
            return Err(refusal("prompt", "and `messages` are both given\n  give one of them"));
        }
        self.input = Some(match (key, value) {
            ("messages", Value::Array(items)) => Input::Messages(read_messages(items)?),
            ("messages", other) => return Err(refusal(key, &expected("a list of messages", &other))),
            (_, other) => read_prompt(other).map_err(|fault| refusal(key, &fault))?,
        });
        Ok(())
    }

    fn read_structured_outputs(&mut self, value: Value) -> Result<()> {
        for (kind, value) in Map::parse(value).map_err(|fault| refusal(STRUCTURED_OUTPUTS, &fault))? {
            let key = format!("{STRUCTURED_OUTPUTS}.{}", shortened(&kind));
            match (kind.as_str(), value) {
                (_, Value::Null) => {}
                ("json", schema) => self.set_schema(&key, schema)?,
                ("regex", value) => self.set(&key, "regex", value)?,
                ("grammar", value) => self.set(&key, "grammar", value)?,
                ("choice", value) => self.set(&key, "choice", value)?,
                ("json_object", Value::Bool(true)) => {
                    self.set(&key, "response_format", "json_object".into())?
                }
                (_, Value::Bool(false)) => {}
                _ => {
                    return Err(refusal(
                        &key,
                        "is not supported\n  use json, json_object, regex, grammar or choice",
                    ));
                }
            }
        }
        Ok(())
    }

    fn read_unknown(&mut self, key: &str) -> Result<()> {
        let guarantees = |name: &&str| {
            Field::named(name)
                .is_some_and(|field| matches!(field.group, FieldGroup::Constraints | FieldGroup::Bans))
        };
        let names = || Field::all().iter().map(|field| field.name);
        let aliases = ALIASES.iter().filter(|(_, name)| guarantees(name)).map(|(alias, _)| *alias);
        let meant = nearest(key, names().filter(guarantees).chain(aliases).chain([STRUCTURED_OUTPUTS]));
        // `schema` is how the Rust and Python APIs spell it.
        if let Some(name) = meant.or(key.eq_ignore_ascii_case("schema").then_some("json_schema")) {
            let way_out = "correct it or remove it: a typo must not switch a guarantee off";
            return Err(refusal(key, &format!("is not a field; did you mean `{name}`?\n  {way_out}")));
        }
        if self.warnings.len() == MAX_UNKNOWN_FIELDS {
            let fault =
                format!("is not a field, and a request may have at most {MAX_UNKNOWN_FIELDS} unknown ones");
            return Err(refusal(&shortened(key), &fault));
        }
        let hint = nearest(key, names()).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
        let message = format!("the unknown field {} was ignored{hint}", shown(&key.into()));
        self.warnings.push(Warning::new(WarningCode::UnknownField, message));
        Ok(())
    }
}

/// Refuses a field. `fault` follows its name, writes other fields in backticks, and may give the way out on a
/// second line.
pub(crate) fn refusal(param: &str, fault: &str) -> Error {
    let mut problem = match fault.split_once("\n  ") {
        Some((fault, remedy)) => Problem::new(format!("`{param}` {fault}")).remedy(remedy),
        None => Problem::new(format!("`{param}` {fault}")),
    };
    for field in Field::all().iter().filter(|field| fault.contains(&format!("`{}`", field.name))) {
        problem = problem.about(field.name);
    }
    Error::invalid(param, problem)
}

fn read_prompt(value: Value) -> Parsed<Input> {
    match value {
        Value::String(text) => Ok(Input::Text(text)),
        Value::Array(_) => Vec::parse(value).map(Input::Tokens),
        other => Err(expected("a string or a list of token ids", &other)),
    }
}

fn read_messages(items: Vec<Value>) -> Result<Vec<Message>> {
    let read =
        |(index, item)| Message::parse(item).map_err(|fault| refusal(&format!("messages[{index}]"), &fault));
    items.into_iter().enumerate().map(read).collect()
}

/// The closest name within one edit, or two if it has more than five letters. Case is ignored.
fn nearest(key: &str, names: impl Iterator<Item = &'static str>) -> Option<&'static str> {
    let length = key.chars().count();
    let distance = |name: &'static str| {
        let limit = if name.len() <= 5 { 1 } else { 2 };
        let edits = (length.abs_diff(name.len()) <= limit)
            .then(|| strsim::osa_distance(&key.to_lowercase(), name))?;
        (edits <= limit).then_some((edits, name))
    };
    names.filter_map(distance).min().map(|(_, name)| name)
}
