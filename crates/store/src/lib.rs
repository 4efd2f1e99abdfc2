//! The run store: one SQLite file that is both the record of what was generated and the response cache.
//! This crate is internal to `pellucid`.
//!
//! Each reply is one transaction, in write-ahead mode. So a killed process loses no finished reply, and several
//! processes can share the file. `schema` has the format.

pub mod compare;
mod error;
mod field;
mod json;
mod open;
mod recorder;
pub mod replay;
mod run;
mod schema;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use jiff::Timestamp;
use pellucid_engine::{Error, Reply, Result};
use pellucid_problem::{Problem, counted, excerpt, listed};
use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior};
use serde_json::json;
use tempfile::TempDir;

pub use field::FieldStep;
pub use recorder::{Entry, Recorder, events};
pub use run::{Model, Run};

use self::error::{fault, refusal};

/// An open store. Threads may share it.
#[derive(Debug)]
pub struct Store {
    path: PathBuf,
    database: Mutex<Connection>,
    /// The ids of the runs that could not be read so far.
    damaged: Mutex<BTreeSet<String>>,
    /// Where the database is, if it is a copy.
    _copy: Option<TempDir>,
}

/// Which runs to go through, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Only those that answered this row.
    pub label: Option<String>,
    /// Only those with this text in their prompt or reply, in any case.
    pub search: Option<String>,
    /// Only those stored before this time.
    pub before: Option<Timestamp>,
    /// Only this many of the newest.
    pub last: Option<usize>,
}

impl Store {
    /// Opens a store, making it if there is none, and brings an older one up to date.
    ///
    /// # Errors
    /// If the file is something else or from a newer release, in which case it is left untouched.
    pub fn open_or_create(path: &Path) -> Result<Self> {
        Ok(Self::new(path, (open::writable(path, path, OpenFlags::SQLITE_OPEN_CREATE)?, None)))
    }

    /// As [`open_or_create`](Self::open_or_create), for a store that must exist, and need not be writable.
    ///
    /// # Errors
    /// Also if it does not exist.
    pub fn open(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Err(Problem::new(format!("there is no store at {}", path.display())).into());
        }
        if open::is_read_only(path) {
            return Self::open_read_only(path);
        }
        Ok(Self::new(path, (open::writable(path, path, OpenFlags::empty())?, None)))
    }

    /// Opens a store that nobody is writing to, and changes nothing on its disk.
    ///
    /// # Errors
    /// If the file is something else or from a newer release.
    pub fn open_read_only(path: &Path) -> Result<Self> {
        Ok(Self::new(path, open::read_only(path)?))
    }

    fn new(path: &Path, (database, copy): (Connection, Option<TempDir>)) -> Self {
        Self { path: path.to_owned(), database: Mutex::new(database), damaged: Mutex::default(), _copy: copy }
    }

    /// The file's name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The run whose id is or starts with `id`, or that gave the response with that id.
    ///
    /// # Errors
    /// If there is none or more than one, or it is damaged.
    pub fn get(&self, id: &str) -> Result<Run> {
        let damaged = || refusal(format!("run {id} of {} is damaged", self.path.display()), "delete it");
        self.run(self.number_of(id)?)?.ok_or_else(damaged)
    }

    /// How many runs pass a filter.
    pub fn count(&self, filter: &Filter) -> Result<usize> {
        Ok(self.select(filter)?.len())
    }

    /// Gives `visit` the runs that pass a filter, one at a time, but for [damaged](Self::damage) ones.
    pub fn each<E: From<Error>>(
        &self,
        filter: &Filter,
        mut visit: impl FnMut(Run) -> Result<(), E>,
    ) -> Result<(), E> {
        for number in self.select(filter)? {
            self.run(number)?.map_or(Ok(()), &mut visit)?;
        }
        Ok(())
    }

    /// Names the damaged runs that have been passed over, if there were any.
    pub fn damage(&self) -> Option<Problem> {
        let (ids, store) = (lock(&self.damaged), self.path.display());
        let runs = counted(ids.len(), "damaged run");
        (!ids.is_empty()).then(|| format!("passed over {runs} in {store}: {}", listed(ids.iter())).into())
    }

    /// Notes that the run `run_id` gave the response `response_id`, so that [`get`](Self::get) finds it by that.
    pub fn add_response(&self, run_id: &str, response_id: &str) -> Result<()> {
        self.link("responses", run_id, response_id)
    }

    /// Notes that the run `run_id` answered the row `label`.
    pub fn add_row(&self, run_id: &str, label: &str) -> Result<()> {
        self.link("run_rows", run_id, label)
    }

    fn link(&self, table: &str, run_id: &str, name: &str) -> Result<()> {
        let sql = format!("INSERT OR IGNORE INTO {table} SELECT ?2, number FROM runs WHERE id = ?1");
        self.write(|database| database.prepare_cached(&sql)?.execute([run_id, name]).map(drop))
    }

    /// Erases the runs that these ids name, all or none. Returns how many there were.
    ///
    /// # Errors
    /// If an id names no run, or the store cannot be written.
    pub fn delete(&self, ids: &[String]) -> Result<usize> {
        self.erase(&ids.iter().map(|id| self.number_of(id)).collect::<Result<Vec<_>>>()?)
    }

    /// Erases the runs that pass a filter. Returns how many there were.
    pub fn delete_where(&self, filter: &Filter) -> Result<usize> {
        self.erase(&self.select(filter)?)
    }

    fn erase(&self, numbers: &[i64]) -> Result<usize> {
        let count = self.write(|database| {
            let sql = "DELETE FROM runs WHERE number IN (SELECT value FROM json_each(?1))";
            let count = database.execute(sql, [json!(numbers).to_string()])?;
            database
                .execute("DELETE FROM large_values WHERE hash NOT IN (SELECT hash FROM run_settings)", [])?;
            Ok(count)
        })?;
        // The log still has the old pages, and the point of deleting is often that the text be gone.
        let truncated = lock(&self.database).query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(count));
        truncated.map_err(|cause| fault(&self.path, "write to", &cause))
    }

    fn number_of(&self, id: &str) -> Result<i64> {
        // The range matches an id by its start, through the index.
        let sql = "SELECT number FROM runs WHERE id >= ?1 AND id < ?1 || '~' AND ?1 != ''
                   UNION SELECT run FROM responses WHERE id = ?1 LIMIT 2";
        let numbers: Vec<i64> =
            self.read(|database| database.prepare(sql)?.query_map([id], |row| row.get(0))?.collect())?;
        let (id, store) = (excerpt(id, 40), self.path.display());
        match numbers[..] {
            [number] => Ok(number),
            [] => Err(refusal(format!("{store} has no run \"{id}\""), "list its runs to see their ids")),
            _ => Err(refusal(format!("several runs start with \"{id}\""), "give more of the id")),
        }
    }

    /// The numbers of the runs that pass a filter, oldest first.
    fn select(&self, filter: &Filter) -> Result<Vec<i64>> {
        let sql = "SELECT number FROM runs WHERE (?2 IS NULL OR created < ?2)
                   AND (?1 IS NULL OR label = ?1 OR number IN (SELECT run FROM run_rows WHERE label = ?1))
                   ORDER BY number DESC";
        let values = (filter.label.as_deref(), filter.before.map(timestamp));
        let newest_first: Vec<i64> =
            self.read(|database| database.prepare(sql)?.query_map(values, |row| row.get(0))?.collect())?;
        let (search, mut numbers) = (filter.search.as_deref().map(str::to_lowercase), Vec::new());
        for number in newest_first {
            if Some(numbers.len()) == filter.last {
                break;
            }
            let passes = match &search {
                Some(text) => self.run(number)?.is_some_and(|run| run.mentions(text)),
                None => true,
            };
            numbers.extend(passes.then_some(number));
        }
        numbers.reverse();
        Ok(numbers)
    }

    /// None if it is damaged, or another process has just deleted it.
    fn run(&self, number: i64) -> Result<Option<Run>> {
        self.read(|database| self.run_in(database, number))
    }

    fn run_in(&self, database: &Connection, number: i64) -> rusqlite::Result<Option<Run>> {
        match Run::read(database, number).optional() {
            Err(cause) if run::is_damage(&cause) => {
                let id =
                    database.query_row("SELECT id FROM runs WHERE number = ?1", [number], |row| row.get(0));
                lock(&self.damaged).insert(id.unwrap_or_else(|_| format!("number {number}")));
                Ok(None)
            }
            read => read,
        }
    }

    fn find_in(&self, database: &Connection, key: &str) -> rusqlite::Result<Option<Run>> {
        let mut select = database.prepare_cached("SELECT number FROM runs WHERE key = ?1")?;
        let number = select.query_row([key], |row| row.get(0)).optional()?;
        number.map_or(Ok(None), |number| self.run_in(database, number))
    }

    fn find(&self, key: &str) -> Result<Option<Run>> {
        self.read(|database| self.find_in(database, key))
    }

    /// Returns the run's id. If another process has stored the same key meanwhile, its run stands.
    fn insert(&self, entry: &Entry, source: &str, model: &Model, reply: &Reply) -> Result<String> {
        self.write(|database| {
            if let Some(run) = self.find_in(database, &entry.key)? {
                return Ok(run.id);
            }
            // A damaged run gives up its key, and stays for its owner to look at or delete.
            database
                .prepare_cached("UPDATE runs SET key = 'damaged ' || id WHERE key = ?1")?
                .execute([&entry.key])?;
            run::insert(database, entry, source, model, reply)
        })
    }

    /// One transaction, so that a run's tables are seen at one moment.
    fn read<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let done = lock(&self.database).transaction().and_then(|transaction| work(&transaction));
        done.map_err(|cause| fault(&self.path, "read", &cause))
    }

    fn write<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut database = lock(&self.database);
        let done =
            database.transaction_with_behavior(TransactionBehavior::Immediate).and_then(|transaction| {
                let done = work(&transaction)?;
                transaction.commit().map(|()| done)
            });
        done.map_err(|cause| fault(&self.path, "write to", &cause))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A time in RFC 3339, or the start of a day in UTC.
pub fn parse_time(text: &str) -> Result<Timestamp> {
    let time = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse());
    time.map_err(|_| Problem::new("write a day as 2026-03-31, or a time as 2026-03-31T18:00:00Z").into())
}

/// To the second and of fixed width, so that text sorts as time does.
fn timestamp(time: Timestamp) -> String {
    format!("{time:.0}")
}
