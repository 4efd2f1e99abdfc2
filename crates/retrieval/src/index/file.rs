//! The index's file: its format, and what is refused.
//!
//! It keeps SQLite's rollback journal, not a write-ahead log. So at rest it is one file, which can be copied, and read
//! from a disk that cannot be written.

use std::path::Path;
use std::time::Duration;

use pellucid_engine::{Embedder, Error, ErrorKind, Result};
use pellucid_problem::Problem;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, TransactionBehavior};

/// "pidx"
const APPLICATION_ID: i32 = 0x7069_6478;
/// Raised by any change that an earlier release would misread.
const FORMAT: i32 = 1;
/// How long to wait for another process's transaction.
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

const SCHEMA: &str = "
    CREATE TABLE embedder (name TEXT NOT NULL, quantize TEXT, fingerprint TEXT NOT NULL) STRICT;
    -- `file` is the absolute path that it was read from, and `digest` a hash of what was there.
    CREATE TABLE documents (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, file TEXT NOT NULL, digest BLOB NOT NULL
    ) STRICT;
    -- `start` counts characters. `line` and `page` count from 1, in the documents that have them.
    CREATE TABLE passages (
        id INTEGER PRIMARY KEY, document INTEGER NOT NULL, start INTEGER NOT NULL, line INTEGER, page INTEGER,
        heading TEXT NOT NULL, text TEXT NOT NULL
    ) STRICT;
    CREATE INDEX passages_by_document ON passages (document);
    -- Little-endian f32, of length 1. They lie apart from the text, because a search reads them all.
    CREATE TABLE vectors (passage INTEGER PRIMARY KEY, vector BLOB NOT NULL) STRICT;
    CREATE VIRTUAL TABLE words USING fts5 (
        heading, text, content = passages, content_rowid = id, tokenize = 'porter unicode61 remove_diacritics 2'
    );";

/// The embedder that an index was made with.
#[derive(Clone, Debug)]
pub(crate) struct MadeWith {
    pub name: String,
    pub quantize: Option<String>,
    pub fingerprint: String,
}

/// A connection to an index, with the name that messages call it by.
pub(crate) struct IndexFile<'a> {
    pub database: Connection,
    pub path: &'a Path,
}

impl<'a> IndexFile<'a> {
    /// Nothing is written to a file that is refused.
    pub fn open(path: &'a Path, may_create: bool) -> Result<Self> {
        if !may_create && !path.exists() {
            let problem = Problem::new(format!("there is no index at {}", path.display()));
            return Err(problem.remedy("build one with `pellucid index PATH -o FILE`").into());
        }
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        flags.set(OpenFlags::SQLITE_OPEN_CREATE, may_create);
        let connect = || {
            // SQLite gives a meaning of their own to some relative names, such as `:memory:`.
            let database = Connection::open_with_flags(Path::new(".").join(path), flags)?;
            database.busy_timeout(BUSY_TIMEOUT)?;
            Ok(database)
        };
        let file = Self { database: connect().map_err(|cause| fault(path, &cause))?, path };
        file.made_with()?;
        Ok(file)
    }

    /// `None` for a file that holds nothing yet.
    pub fn made_with(&self) -> Result<Option<MadeWith>> {
        made_with(&self.database, self.path)
    }

    /// Makes an empty file into an index of `embedder`'s vectors, and refuses an index of another's.
    pub fn prepare_for(&mut self, embedder: &Embedder) -> Result<()> {
        let path = self.path;
        if let Some(made) = self.made_with()? {
            return made.check(path, embedder);
        }
        let fault = |cause| fault(path, &cause);
        // Large pages waste less room between vectors.
        self.database.pragma_update(None, "page_size", 32 << 10).map_err(fault)?;
        let transaction =
            self.database.transaction_with_behavior(TransactionBehavior::Immediate).map_err(fault)?;
        if let Some(made) = made_with(&transaction, path)? {
            return made.check(path, embedder);
        }
        // A search may be run from another folder.
        let folder = Path::new(embedder.name()).canonicalize().ok();
        let name = folder.as_deref().and_then(Path::to_str).unwrap_or(embedder.name());
        let row = (name, embedder.quantize().map(|it| it.to_string()), embedder.fingerprint());
        let marks = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};");
        transaction.execute_batch(&(marks + SCHEMA)).map_err(fault)?;
        transaction.execute("INSERT INTO embedder VALUES (?, ?, ?)", row).map_err(fault)?;
        transaction.commit().map_err(fault)
    }

    pub fn fault(&self, cause: &rusqlite::Error) -> Error {
        fault(self.path, cause)
    }
}

fn made_with(database: &Connection, path: &Path) -> Result<Option<MadeWith>> {
    let (name, fault) = (path.display(), |cause| fault(path, &cause));
    let marks =
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    let refusal =
        match database.query_row(marks, [], |row| <(i32, i32, i64)>::try_from(row)).map_err(fault)? {
            (0, 0, 0) => return Ok(None),
            (APPLICATION_ID, FORMAT, _) => {
                let read = |row: &rusqlite::Row<'_>| {
                    Ok(MadeWith { name: row.get(0)?, quantize: row.get(1)?, fingerprint: row.get(2)? })
                };
                let made = database.query_row("SELECT name, quantize, fingerprint FROM embedder", [], read);
                return made.optional().map_err(fault);
            }
            (APPLICATION_ID, format, _) => Problem::new(format!(
                "{name} is an index of format {format}, but this release reads up to {FORMAT}"
            ))
            .remedy("upgrade pellucid, or name another file"),
            _ => Problem::new(format!("{name} is a database, but not a pellucid index"))
                .remedy("name another file"),
        };
    Err(refusal.into())
}

impl MadeWith {
    pub fn check(&self, path: &Path, embedder: &Embedder) -> Result<()> {
        if self.fingerprint == embedder.fingerprint() {
            return Ok(());
        }
        let quantized = self.quantize.as_ref().map(|format| format!(" in {format}")).unwrap_or_default();
        let problem = Problem::new(format!(
            "{} was made with {}{quantized} ({}), whose vectors cannot be compared with those of {} ({})",
            path.display(),
            self.name,
            self.fingerprint,
            embedder.name(),
            embedder.fingerprint()
        ));
        Err(Error::invalid("embedder", problem.remedy("use that embedder, or index into another file")))
    }
}

pub(crate) fn fault(path: &Path, cause: &rusqlite::Error) -> Error {
    let problem = Problem::new(format!("cannot use the index {}: {cause}", path.display()));
    let (kind, remedy) = match cause.sqlite_error_code() {
        Some(ErrorCode::NotADatabase) => {
            (ErrorKind::Invalid, "it is not a pellucid index: name another file")
        }
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => {
            (ErrorKind::Invalid, "to be updated, it must be a file in a folder that you can write to")
        }
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            (ErrorKind::Failed, "the disk is full or failing; free some space, and run again to go on")
        }
        Some(ErrorCode::DatabaseBusy) => {
            (ErrorKind::Failed, "another process has kept it locked for a minute")
        }
        _ => (ErrorKind::Failed, "it is damaged: delete it, and index the documents again"),
    };
    Error::new(kind, problem.remedy(remedy))
}
