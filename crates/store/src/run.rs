//! A run, and how it lies in the tables.

use jiff::Timestamp;
use pellucid_engine::Reply;
use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, Row, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::{Entry, timestamp};

/// A setting with more bytes of JSON than this, such as a ban list or a schema, is kept once for all its runs.
const LARGE_BYTES: usize = 1024;

/// What to load to get a run's fingerprint again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Model {
    /// A hub name, or an absolute path.
    pub name: String,
    /// The load option `quantize`.
    pub quantize: Option<String>,
    /// The load option `kv`.
    pub kv: Option<String>,
    /// The adapter that the run used, as `NAME=PATH`, unless the model itself is that adapter.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lora: Vec<String>,
    /// The control vectors that it used, likewise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub vector: Vec<String>,
}

/// One stored request and its reply.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// Its name in the store.
    pub id: String,
    /// When it was stored, in RFC 3339.
    pub created: String,
    /// The command that made it.
    pub source: String,
    /// The `id` of the row that first asked for it.
    pub label: Option<String>,
    /// The `id` of every row that it answered, in order of first asking.
    pub rows: Vec<String>,
    /// The release that made it.
    pub version: String,
    /// The model that answered.
    pub model: Model,
    /// The prompt and the fields that were given.
    pub request: Map<String, Value>,
    /// What the model was given.
    pub prompt_ids: Vec<u32>,
    /// The text of a prompt that was given as ids.
    pub prompt_text: Option<String>,
    /// The reply as it was returned, with its fingerprint, seed, settings and timings.
    pub reply: Reply,
}

impl Run {
    /// The prompt's text, or that of its last message.
    pub fn prompt(&self) -> String {
        let last_message = || self.request.get("messages")?.as_array()?.last()?.get("content");
        match (&self.prompt_text, self.request.get("prompt").or_else(last_message)) {
            (Some(text), _) | (_, Some(Value::String(text))) => text.clone(),
            (_, other) => other.map(Value::to_string).unwrap_or_default(),
        }
    }

    /// Whether its prompt, any message or any choice has `text`, which is in lower case.
    pub(crate) fn mentions(&self, text: &str) -> bool {
        let has = |part: &str| part.to_lowercase().contains(text);
        let messages = self.request.get("messages").and_then(Value::as_array).into_iter().flatten();
        let mut contents = messages.filter_map(|message| message["content"].as_str());
        has(&self.prompt())
            || contents.any(has)
            || self.reply.choices.iter().any(|choice| {
                has(&choice.text)
                    || choice.reasoning.as_deref().is_some_and(has)
                    || choice.tool_calls.iter().any(|call| has(&call.name) || has(&call.arguments))
            })
    }

    pub(crate) fn read(database: &Connection, number: i64) -> rusqlite::Result<Self> {
        let sql = "SELECT id, created, source, label, version, model, request, prompt_ids, reply, text
                   FROM runs LEFT JOIN prompt_texts ON run = number WHERE number = ?1";
        let mut run = database.prepare_cached(sql)?.query_row([number], |row| {
            Ok(Self {
                id: row.get(0)?,
                created: row.get(1)?,
                source: row.get(2)?,
                label: row.get(3)?,
                rows: Vec::new(),
                version: row.get(4)?,
                model: parsed(row, 5)?,
                request: parsed(row, 6)?,
                prompt_ids: parsed(row, 7)?,
                reply: parsed(row, 8)?,
                prompt_text: row.get(9)?,
            })
        })?;
        let mut rows = database.prepare_cached("SELECT label FROM run_rows WHERE run = ?1 ORDER BY rowid")?;
        run.rows = rows.query_map([number], |row| row.get(0))?.collect::<Result<_, _>>()?;

        let sql =
            "SELECT place, name, value FROM run_settings LEFT JOIN large_values USING (hash) WHERE run = ?1";
        let mut select = database.prepare_cached(sql)?;
        let mut settings = select.query([number])?;
        while let Some(row) = settings.next()? {
            let is_given = row.get_ref(0)?.as_str()? == "request";
            let fields = if is_given { &mut run.request } else { &mut run.reply.settings };
            fields.insert(row.get(1)?, parsed(row, 2)?);
        }
        Ok(run)
    }
}

/// Adds a run within the caller's transaction, and returns its id.
pub(crate) fn insert(
    database: &Connection,
    entry: &Entry,
    source: &str,
    model: &Model,
    reply: &Reply,
) -> rusqlite::Result<String> {
    let (mut request, mut reply) = (entry.request.clone(), reply.clone());
    let large = [("request", take_large(&mut request)), ("reply", take_large(&mut reply.settings))];
    let values = params![
        entry.key,
        timestamp(Timestamp::now()),
        source,
        entry.label,
        env!("CARGO_PKG_VERSION"),
        json!(model).to_string(),
        reply.fingerprint,
        reply.seed.to_string(),
        Value::from(request).to_string(),
        json!(entry.prompt_ids).to_string(),
        serde_json::to_string(&reply)
            .map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))?,
    ];
    let sql = "INSERT INTO runs VALUES (NULL, lower(hex(randomblob(8))), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
               RETURNING number, id";
    let (number, id): (i64, String) =
        database.prepare_cached(sql)?.query_row(values, |row| row.try_into())?;
    for (place, settings) in large {
        for (name, value) in settings {
            let hash = Sha256::digest(&value).to_vec();
            // A copy that was damaged is mended.
            let sql = "INSERT INTO large_values VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2 WHERE value != ?2";
            database.prepare_cached(sql)?.execute(params![hash, value])?;
            let sql = "INSERT INTO run_settings VALUES (?, ?, ?, ?)";
            database.prepare_cached(sql)?.execute(params![number, place, name, hash])?;
        }
    }
    if let Some(text) = &entry.prompt_text {
        database.prepare_cached("INSERT INTO prompt_texts VALUES (?, ?)")?.execute(params![number, text])?;
    }
    Ok(id)
}

/// The names and JSON of the large settings. Each leaves a null, which keeps its place among the others.
fn take_large(fields: &mut Map<String, Value>) -> Vec<(String, String)> {
    let mut large = Vec::new();
    for (name, value) in fields.iter_mut().filter(|(name, _)| !matches!(name.as_str(), "prompt" | "messages"))
    {
        let json = value.to_string();
        if json.len() > LARGE_BYTES {
            large.push((name.clone(), json));
            *value = Value::Null;
        }
    }
    large
}

/// Whether a fault in reading a run is that run's alone.
pub(crate) fn is_damage(cause: &rusqlite::Error) -> bool {
    cause.sqlite_error_code().is_none_or(|code| code == ErrorCode::DatabaseCorrupt)
}

fn parsed<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?)
        .map_err(|cause| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, cause.into()))
}
