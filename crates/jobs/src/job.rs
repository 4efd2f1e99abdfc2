//! From a record to a request.

use std::path::Path;
use std::sync::Arc;

use minijinja::Environment;
use pellucid_engine::{Engine, Field, FieldKind, Input, Message, Request, Result, Role, Tokenizer, Warning};
use pellucid_input::table::{Record, Table, loosely};
use pellucid_problem::{Problem, listed};
use pellucid_text::RowTemplate;
use pellucid_wire::{Call, Endpoint, read_model_as_adapter};
use regex::Regex;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::Sources;
use crate::error::{invalid, refusal};

/// Columns that mean something to a job, and nothing to the engine.
const NOT_FIELDS: [&str; 4] = ["id", "customid", "expected", "model"];

/// What all the rows of a job share.
#[derive(Clone, Debug, Default)]
pub struct Job {
    /// The fields of a row that does not set them. Its `seed`, or 0, is what the rows' seeds are derived from.
    pub defaults: Request,
    /// Makes a prompt from each record, whose columns are then only data.
    pub template: Option<Template>,
    /// The system prompt of a row that has none.
    pub system: Option<String>,
    /// Makes each prompt a question for an index.
    pub sources: Option<Sources>,
}

/// A Jinja template over a record's columns.
#[derive(Clone, Debug)]
pub struct Template {
    jinja: Arc<RowTemplate>,
    names: Vec<String>,
    /// The names that it gives a `default`, or tests with `is defined`.
    optional: Vec<String>,
}

impl Template {
    /// Compiles a template.
    ///
    /// # Errors
    /// If it is not valid Jinja, or uses no column.
    pub fn new(source: &str) -> Result<Self> {
        let jinja = RowTemplate::new(source).map_err(|error| invalid(error.to_string()))?;
        let environment = Environment::new();
        let parsed = environment.template_from_str(source).map_err(|error| invalid(error.to_string()))?;
        let mut names = Vec::from_iter(parsed.undeclared_variables(false));
        names.sort();
        if names.is_empty() {
            return Err(refusal(
                "the template uses no column, so every row would get the same prompt",
                "name one as {{ message }}",
            ));
        }
        let guard =
            Regex::new(r"(\w+)\s*(\|\s*(default|d)\b|is\s+(not\s+)?(un)?defined\b)").expect("it is valid");
        let optional = guard.captures_iter(source).map(|found| found[1].to_owned()).collect();
        Ok(Self { jinja: Arc::new(jinja), names, optional })
    }

    /// Compiles a file's text, without the line end that editors add.
    ///
    /// # Errors
    /// As for [`new`](Self::new), and naming the file.
    pub fn from_file_text(path: &Path, text: &str) -> Result<Self> {
        Self::new(text.strip_suffix('\n').unwrap_or(text)).map_err(|error| {
            let problem = Problem::new(error.problem()).within(path.display());
            invalid(error.remedy().into_iter().fold(problem, Problem::remedy))
        })
    }

    /// Null is blank and false, as an empty cell is, unless the template has its own way with a missing value.
    fn columns(&self, record: &Record) -> Result<Map<String, Value>> {
        let mut variables = record.variables(&self.names)?;
        for name in self.names.iter().filter(|name| !self.optional.contains(name)) {
            if record.key(name)?.is_some() {
                variables.entry(name).or_insert_with(|| "".into());
            }
        }
        Ok(variables)
    }

    fn variables(&self, record: &Record) -> Result<Map<String, Value>> {
        let variables = self.columns(record)?;
        // A model asked about nothing makes something up.
        if !variables.is_empty()
            && variables.values().all(|value| value.as_str().is_some_and(|text| text.trim().is_empty()))
        {
            return Err(invalid(format!("the row has nothing in {}", listed(variables.keys()))));
        }
        Ok(variables)
    }

    fn render(&self, record: &Record) -> Result<String> {
        self.jinja.render(&self.variables(record)?).map_err(|error| invalid(error.to_string()))
    }

    /// The ids of a raw prompt, in which the record's text cannot become a control token.
    fn fill(&self, record: &Record, tokenizer: &Tokenizer) -> Result<Vec<u32>> {
        let prompt = self.jinja.fill(&self.variables(record)?, pellucid_engine::text_tokenizer(tokenizer));
        Ok(prompt.map_err(|error| invalid(error.to_string()))?.ids)
    }
}

impl Job {
    /// The columns that it reads, by which a table's header is found.
    pub fn columns(&self) -> Vec<String> {
        match &self.template {
            Some(template) => template.names.clone(),
            None => ["prompt", "messages", "body"].map(String::from).into(),
        }
    }

    /// What the engine says of the defaults on their own, and so of every row.
    ///
    /// # Errors
    /// If it refuses them, which a row's own fields may yet mend.
    pub fn warnings(&self, engine: &Engine) -> Result<Vec<Warning>> {
        let request = self.defaults.clone().with_input(Input::Text("a".to_owned()));
        Ok(engine.prepare(request)?.warnings().to_vec())
    }

    /// Refuses a table that lacks the job's columns altogether, which is better said once than in every row.
    ///
    /// # Errors
    /// Naming the column, and those that there are.
    pub fn check_columns(&self, table: &mut Table) -> Result<()> {
        let (found, missing): (Vec<_>, Vec<_>) =
            self.columns().into_iter().partition(|name| table.has_column(name));
        let (file, columns) =
            (table.path().display().to_string(), listed(table.columns().iter().map(|column| &column.key)));
        let Some(first) =
            table.records()?.find(|record| !record.as_ref().is_ok_and(|record| record.problem.is_some()))
        else {
            let first = table.records()?.next().transpose()?.unwrap_or_default();
            let place = format!("no row of {file} can be read; {}", first.place());
            return first.problem.map_or(Ok(()), |problem| Err(invalid(problem.within(place))));
        };
        let first = first?;
        match &self.template {
            None if found.is_empty() => Err(invalid(
                Problem::new(format!("{file} has no column \"prompt\" or \"messages\", only {columns}"))
                    .remedy("rename one, or give a `template` such as '{{ column }}'")
                    .about("template"),
            )),
            // A name that is not a column may be a function, or have a default.
            Some(template)
                if !missing.is_empty() && template.jinja.render(&template.columns(&first)?).is_err() =>
            {
                Err(invalid(format!(
                    "the template uses {}, but {file} has only the columns {columns}",
                    listed(missing)
                )))
            }
            _ => Ok(()),
        }
    }

    /// The request for a record. It depends on the record's content alone, never on its id or its place.
    ///
    /// # Errors
    /// If the record is bad.
    pub fn request(&self, record: &Record, engine: &Engine) -> Result<Request> {
        self.variant(record, engine, Map::new(), 0)
    }

    /// The request with `overrides` over everything, and the seed of repeat number `repeat`.
    pub(crate) fn variant(
        &self,
        record: &Record,
        engine: &Engine,
        mut overrides: Map<String, Value>,
        repeat: u64,
    ) -> Result<Request> {
        if let Some(problem) = &record.problem {
            return Err(problem.clone().into());
        }
        let own = match &self.template {
            Some(template) => Request::chat(template.render(record)?),
            None => read_request(record, engine)?,
        };
        match own.input() {
            None => return Err(invalid("the row has no `prompt` or `messages`")),
            Some(Input::Text(text)) if text.trim().is_empty() => return Err(invalid("the prompt is blank")),
            Some(_) => {}
        }
        let job_seed = match overrides.shift_remove("seed") {
            Some(seed) => Request::from_json(json!({"seed": seed}))?.field("seed"),
            None => self.defaults.field("seed"),
        };
        let seed = match own.field("seed").as_ref().and_then(Value::as_u64) {
            Some(seed) if repeat == 0 => seed,
            _ => derive_seed(job_seed.as_ref().and_then(Value::as_u64).unwrap_or(0), &own, repeat),
        };

        let request = self.under_defaults(own)?.with_json(overrides.into())?.seed(seed);
        let is_raw = request.field("raw") == Some(true.into()) || !engine.tokenizer().has_chat_template();
        let input = match (&self.template, &self.system, request.input()) {
            (_, Some(_), _) if is_raw => {
                return Err(refusal(
                    "a system prompt needs a chat template, and this prompt is plain text",
                    "put it in the prompt",
                ));
            }
            // A question stays text, and is tokenized with its sources.
            (Some(template), ..) if is_raw && self.sources.is_none() => {
                Input::Tokens(template.fill(record, engine.tokenizer())?)
            }
            (_, Some(system), Some(Input::Text(text))) => {
                Input::Messages(vec![Message::system(system), Message::user(text)])
            }
            (_, Some(system), Some(Input::Messages(messages)))
                if messages.iter().all(|message| message.role != Role::System) =>
            {
                Input::Messages([&[Message::system(system)], &messages[..]].concat())
            }
            _ => return Ok(request),
        };
        Ok(request.with_input(input))
    }

    /// A row's own fields win over the job's, except that it cannot loosen the job's bans or its schema.
    fn under_defaults(&self, own: Request) -> Result<Request> {
        let mut defaults = self.defaults.to_json();
        let has_bans = ["ban", "ban_regex"]
            .iter()
            .any(|&name| defaults.get(name).is_some_and(|list| *list != json!([])));
        let kind =
            |format: &Option<Value>| format.as_ref().map(|format| format["type"].clone()).unwrap_or_default();
        let (format, own_format) = (self.defaults.field("response_format"), own.field("response_format"));
        defaults.retain(|name, _| match name.as_str() {
            "ban" | "ban_regex" | "ban_token_ids" => true,
            "response_format" if kind(&format) == "json_schema" && kind(&own_format) == "json_object" => true,
            _ => Field::named(name).is_some() && own.field(name).is_none(),
        });
        for switch in ["ban_case_sensitive", "ban_ascii_words"] {
            if has_bans && own.field(switch).is_some_and(|own| own == true) {
                defaults.insert(switch.to_owned(), self.defaults.field(switch).unwrap_or(false.into()));
            }
        }
        own.with_json(defaults.into())
    }
}

/// The request that a record spells out, in our form or in that of OpenAI's Batch API.
fn read_request(record: &Record, engine: &Engine) -> Result<Request> {
    if let (Some(url), Some(body)) = (record.fields.get("url"), record.fields.get("body")) {
        // Azure's files leave out `/v1`.
        let route = |path: &str| path.trim_matches('/').trim_start_matches("v1/").to_owned();
        let endpoint = Endpoint::ALL.into_iter().find(|it| url.as_str().map(route) == Some(route(it.path())));
        let unknown = || {
            invalid(format!(
                "`url` is {url}, but must be one of {}",
                listed(Endpoint::ALL.map(Endpoint::path))
            ))
        };
        let mut body = body.clone();
        if let Value::Object(members) = &mut body {
            read_model_as_adapter(members, engine);
        }
        let requests = Call::parse(endpoint.ok_or_else(unknown)?, body, engine.tokenizer())?.requests;
        let only = <[Request; 1]>::try_from(requests);
        return only
            .map(|[request]| request)
            .map_err(|_| refusal("`prompt` is a list", "give one prompt a row"));
    }
    let mut fields = Map::new();
    for (column, value) in &record.fields {
        let loose = loosely(column);
        let is_blank = record.cells && value.as_str().is_some_and(|cell| cell.trim().is_empty());
        let is_id = record.id_column.as_ref().is_some_and(|id| loosely(id) == loose && loose != "prompt");
        if is_blank || is_id || NOT_FIELDS.contains(&loose.as_str()) {
            continue;
        }
        let mut names = ["prompt", "messages"].into_iter().chain(Field::all().iter().map(|field| field.name));
        let name =
            names.find(|name| name.bytes().filter(|&byte| byte != b'_').eq(loose.bytes())).unwrap_or(column);
        let value = match value {
            Value::String(cell) if record.cells && name != "prompt" => {
                let is_number = Field::named(name).is_some_and(|it| matches!(it.kind, FieldKind::Number));
                value_of_text(
                    name,
                    record.with_decimal_point(cell).filter(|_| is_number).as_ref().unwrap_or(cell),
                )
            }
            other => other.clone(),
        };
        // Data sets have columns of these names too. As any other that is no field, such a one gets a warning.
        let is_data = match name {
            "context" => !(value.is_number() || value.is_null()),
            "adapter" => engine.adapters().is_empty() && !value.is_null() && value != "none",
            "steer" | "edits" => !(value.is_object() || value.is_array() || value.is_null()),
            _ => false,
        };
        let name = if is_data { format!("{name} (text)") } else { name.to_owned() };
        if fields.insert(name.clone(), value).is_some() {
            return Err(refusal(format!("two columns both mean `{name}`"), "remove one"));
        }
    }
    fields.extend(record.fields.get("model").map(|model| ("model".to_owned(), model.clone())));
    read_model_as_adapter(&mut fields, engine);
    fields.shift_remove("model");
    Request::from_json(fields.into())
}

/// The value of the field `name` that a person means by a text. A list is JSON, or else its one item.
pub(crate) fn value_of_text(name: &str, text: &str) -> Value {
    let json = || serde_json::from_str::<Value>(text).ok();
    let Some(field) = Field::named(name) else { return json().unwrap_or_else(|| text.into()) };
    match field.kind {
        FieldKind::Texts | FieldKind::TokenIds => {
            json().filter(Value::is_array).unwrap_or_else(|| [field.value_of_text(text)].into())
        }
        // Spreadsheets write TRUE.
        FieldKind::Bool | FieldKind::Keyword(_) => field.value_of_text(&text.trim().to_lowercase()),
        _ => field.value_of_text(text),
    }
}

/// 32 bits of a hash, as a drawn seed has. Changing this would change every job's replies.
fn derive_seed(job_seed: u64, own: &Request, repeat: u64) -> u64 {
    let mut content = Value::from(own.to_json());
    content.sort_all_objects();
    let hash = Sha256::digest(format!("{job_seed}\n{repeat}\n{content}"));
    u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]).into()
}

/// A string as it is, and anything else as JSON.
pub(crate) fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
