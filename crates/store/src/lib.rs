//! The run store: one SQLite file that is both the record of what was generated and the response cache.
//! This crate is internal to `pellucid`.
//!
//! Each reply is one row and one transaction, in write-ahead mode. So a killed process loses no finished
//! reply, and several processes can share the file. `schema` has the format.

mod recorder;
pub mod replay;
mod schema;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use jiff::Timestamp;
use pellucid_engine::{Error, ErrorKind, Reply, Result};
use pellucid_problem::{Problem, excerpt};
use rusqlite::config::DbConfig;
use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Row, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use recorder::{Entry, Recorder, Stored, events};

use self::schema::MIGRATIONS;

/// How long to wait for another process's write.
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);
const COLUMNS: &str = "id, created, source, label, version, model, request, prompt_ids, reply";
/// Matches an id by its start, through the index.
const ID_STARTS_WITH: &str = "id >= ?1 AND id < ?1 || '~'";

/// An open store. Threads may share it.
#[derive(Debug)]
pub struct Store {
    path: PathBuf,
    database: Mutex<Connection>,
}

/// What to load to get a run's fingerprint again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Model {
    /// A hub name, or an absolute path.
    pub name: String,
    /// The load option `quantize`.
    pub quantize: Option<String>,
    /// The load option `kv`.
    pub kv: Option<String>,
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
    /// The release that made it.
    pub version: String,
    /// The model that answered.
    pub model: Model,
    /// The prompt and the fields that were given.
    pub request: Map<String, Value>,
    /// What the model was given.
    pub prompt_ids: Vec<u32>,
    /// The reply as it was returned, with its fingerprint, seed, settings and timings.
    pub reply: Reply,
}

/// Which runs to go through, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Only those of this row.
    pub label: Option<String>,
    /// Only those stored before this time.
    pub before: Option<Timestamp>,
    /// Only this many of the newest.
    pub last: Option<usize>,
}

impl Filter {
    const SQL: &str = "number IN (SELECT number FROM runs WHERE (?1 IS NULL OR label = ?1)
                       AND (?2 IS NULL OR created < ?2) ORDER BY number DESC LIMIT ?3)";

    fn values(&self) -> (Option<&str>, Option<String>, i64) {
        let last = self.last.and_then(|last| last.try_into().ok()).unwrap_or(-1);
        (self.label.as_deref(), self.before.map(timestamp), last)
    }
}

impl Store {
    /// Opens a store, making it if there is none, and brings an older one up to date.
    ///
    /// # Errors
    /// If the file is something else or from a newer release, in which case it is left untouched.
    pub fn open_or_create(path: &Path) -> Result<Self> {
        Self::connect(path, OpenFlags::SQLITE_OPEN_CREATE)
    }

    /// As [`open_or_create`](Self::open_or_create), for a store that must exist.
    ///
    /// # Errors
    /// Also if it does not.
    pub fn open(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Err(Problem::new(format!("there is no store at {}", path.display())).into());
        }
        Self::connect(path, OpenFlags::empty())
    }

    fn connect(path: &Path, create: OpenFlags) -> Result<Self> {
        let fault = |cause| fault(path, "open", &cause);
        // SQLite gives a meaning of their own to some relative names, such as `:memory:`.
        let file = Path::new(".").join(path);
        let had_log = Path::new(&format!("{}-wal", file.display())).exists();
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX | create;
        let mut database = Connection::open_with_flags(file, flags).map_err(fault)?;
        database.busy_timeout(BUSY_TIMEOUT).map_err(fault)?;

        let (name, known) = (path.display(), MIGRATIONS.len());
        let refuse = |text: String, remedy| {
            // Closing would otherwise fold the log into the file.
            database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, had_log).map_err(fault)?;
            Err(refusal(text, remedy))
        };
        let Some(version) = schema::version(&database).map_err(fault)? else {
            return refuse(format!("{name} is a database, but not a pellucid store"), "name another file");
        };
        if version > known {
            let text = format!("{name} is a store of format {version}, but this release reads up to {known}");
            return refuse(text, "upgrade pellucid, or name another file");
        } else if version < known {
            use_write_ahead_log(&database).map_err(fault)?;
            schema::migrate(&mut database, MIGRATIONS).map_err(fault)?;
        }
        // A power cut can then lose the last few replies, which are made again, but cannot damage the file.
        database.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON").map_err(fault)?;
        Ok(Self { path: path.to_owned(), database: Mutex::new(database) })
    }

    /// The file's name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The run whose id is, or starts with, `id`.
    ///
    /// # Errors
    /// If there is none, or more than one.
    pub fn get(&self, id: &str) -> Result<Run> {
        let sql = format!("SELECT {COLUMNS} FROM runs WHERE {ID_STARTS_WITH} AND ?1 != '' LIMIT 2");
        let mut runs: Vec<_> =
            self.read(|database| database.prepare(&sql)?.query_map([id], run)?.collect())?;
        let (id, store) = (excerpt(id, 40), self.path.display());
        match (runs.pop(), runs.is_empty()) {
            (Some(run), true) => Ok(run),
            (Some(_), false) => {
                Err(refusal(format!("several runs start with \"{id}\""), "give more of the id"))
            }
            (None, _) => {
                Err(refusal(format!("{store} has no run \"{id}\""), "list its runs to see their ids"))
            }
        }
    }

    /// How many runs pass a filter.
    ///
    /// # Errors
    /// If the store cannot be read.
    pub fn count(&self, filter: &Filter) -> Result<usize> {
        let sql = format!("SELECT count(*) FROM runs WHERE {}", Filter::SQL);
        self.read(|database| {
            database.query_row(&sql, filter.values(), |row| Ok(row.get::<_, i64>(0)? as usize))
        })
    }

    /// Gives `visit` the runs that pass a filter, one at a time. It must not use the store.
    ///
    /// # Errors
    /// If the store cannot be read, or `visit` fails.
    pub fn each<E: From<Error>>(
        &self,
        filter: &Filter,
        mut visit: impl FnMut(Run) -> Result<(), E>,
    ) -> Result<(), E> {
        let fault = |cause| fault(&self.path, "read", &cause);
        let (database, sql) =
            (self.lock(), format!("SELECT {COLUMNS} FROM runs WHERE {} ORDER BY number", Filter::SQL));
        let mut statement = database.prepare(&sql).map_err(fault)?;
        let mut runs = statement.query_map(filter.values(), run).map_err(fault)?;
        runs.try_for_each(|run| visit(run.map_err(fault)?))
    }

    /// Erases the runs with these whole ids, all or none. Returns how many there were.
    ///
    /// # Errors
    /// If the store cannot be written.
    pub fn delete(&self, ids: &[String]) -> Result<usize> {
        self.erase("id IN (SELECT value FROM json_each(?1))", [json!(ids).to_string()])
    }

    /// Erases the runs that pass a filter. Returns how many there were.
    ///
    /// # Errors
    /// If the store cannot be written.
    pub fn delete_where(&self, filter: &Filter) -> Result<usize> {
        self.erase(Filter::SQL, filter.values())
    }

    fn erase(&self, condition: &str, values: impl rusqlite::Params) -> Result<usize> {
        self.write(|database| {
            let count = database.execute(&format!("DELETE FROM runs WHERE {condition}"), values)?;
            // The log still has the old pages, and the point of deleting is often that the text be gone.
            database.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(count))
        })
    }

    fn find(&self, key: &str) -> Result<Option<(String, Reply)>> {
        self.read(|database| {
            let mut select = database.prepare_cached("SELECT id, reply FROM runs WHERE key = ?1")?;
            select.query_row([key], |row| Ok((row.get(0)?, parsed(row, 1)?))).optional()
        })
    }

    /// Returns the run's id. If another process has stored the same key meanwhile, its run stands.
    fn insert(&self, entry: &Entry, source: &str, model: &Model, reply: &Reply) -> Result<String> {
        let values = params![
            entry.key,
            timestamp(Timestamp::now()),
            source,
            entry.label,
            env!("CARGO_PKG_VERSION"),
            json!(model).to_string(),
            reply.fingerprint,
            reply.seed.to_string(),
            entry.request,
            json!(entry.prompt_ids).to_string(),
            serde_json::to_string(reply).map_err(|cause| failed(cause.to_string()))?,
        ];
        let sql = "INSERT INTO runs VALUES (NULL, lower(hex(randomblob(8))), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
                   ON CONFLICT (key) DO UPDATE SET key = key RETURNING id";
        self.write(|database| {
            // The commit comes after the returned row, so the statement is run to its end.
            database.prepare_cached(sql)?.query_map(values, |row| row.get::<_, String>(0))?.collect()
        })
    }

    fn read<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.lock()).map_err(|cause| fault(&self.path, "read", &cause))
    }

    fn write<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.lock()).map_err(|cause| fault(&self.path, "write to", &cause))
    }

    fn lock(&self) -> MutexGuard<'_, Connection> {
        self.database.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// This is the one step at which SQLite does not wait for another process by itself.
fn use_write_ahead_log(database: &Connection) -> rusqlite::Result<()> {
    let start = Instant::now();
    loop {
        match database.pragma_update(None, "journal_mode", "wal") {
            Err(cause)
                if cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && start.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            result => return result,
        }
    }
}

/// A time in RFC 3339, or the start of a day in UTC.
///
/// # Errors
/// If it is neither.
pub fn parse_time(text: &str) -> Result<Timestamp> {
    let time = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse());
    time.map_err(|_| Problem::new("write a day as 2026-03-31, or a time as 2026-03-31T18:00:00Z").into())
}

/// To the second and of fixed width, so that text sorts as time does.
fn timestamp(time: Timestamp) -> String {
    format!("{time:.0}")
}

fn run(row: &Row<'_>) -> rusqlite::Result<Run> {
    Ok(Run {
        id: row.get(0)?,
        created: row.get(1)?,
        source: row.get(2)?,
        label: row.get(3)?,
        version: row.get(4)?,
        model: parsed(row, 5)?,
        request: parsed(row, 6)?,
        prompt_ids: parsed(row, 7)?,
        reply: parsed(row, 8)?,
    })
}

fn parsed<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?)
        .map_err(|cause| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, cause.into()))
}

fn fault(path: &Path, action: &str, cause: &rusqlite::Error) -> Error {
    let problem = Problem::new(format!("cannot {action} the store {}: {cause}", path.display()));
    let with = |remedy: &str| problem.clone().remedy(remedy);
    match cause.sqlite_error_code() {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => failed(with(
            "the disk is full or failing; what was stored is safe, so free some space and run again",
        )),
        Some(ErrorCode::NotADatabase) => with("it is not a pellucid store: name another file").into(),
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => {
            with("it must be a file in a folder that you can write to").into()
        }
        Some(ErrorCode::DatabaseCorrupt) => {
            failed(with("it is damaged: move it aside, and its replies will be made again"))
        }
        Some(ErrorCode::DatabaseBusy) => failed(with("another process has kept it locked for a minute")),
        _ => failed(problem),
    }
}

fn refusal(text: impl Into<String>, remedy: &str) -> Error {
    Problem::new(text).remedy(remedy).into()
}

fn failed(problem: impl Into<Problem>) -> Error {
    Error::new(ErrorKind::Failed, problem)
}

impl Run {
    /// The prompt's text, or that of its last message.
    pub fn prompt(&self) -> String {
        let last_message = || self.request.get("messages")?.as_array()?.last()?.get("content");
        match self.request.get("prompt").or_else(last_message) {
            Some(Value::String(text)) => text.clone(),
            other => other.map(Value::to_string).unwrap_or_default(),
        }
    }
}
