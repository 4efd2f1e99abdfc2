//! Opening the file: new, of an older format, shared with other processes, or on a disk that cannot be written.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pellucid_engine::Result;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use tempfile::TempDir;

use crate::error::{failed, fault, refusal};
use crate::schema::{self, MIGRATIONS};

/// How long to wait for another process's write.
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

/// A connection to `file` in the present format. Messages call it `path`.
pub(crate) fn writable(file: &Path, path: &Path, create: OpenFlags) -> Result<Connection> {
    let fault = |cause| fault(path, "open", &cause);
    let had_log = log_of(file).exists();
    let mut database = connect(file, create).map_err(fault)?;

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
    let pragmas = "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON";
    database.execute_batch(pragmas).map_err(fault)?;
    Ok(database)
}

/// Whether the file, or the log that SQLite keeps beside it, cannot be written.
pub(crate) fn is_read_only(path: &Path) -> bool {
    let probe = || {
        let database = connect(path, OpenFlags::empty())?;
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, log_of(path).exists())?;
        rusqlite::Result::Ok(database.is_readonly("main")? || schema::version(&database).map(|_| false)?)
    };
    probe().unwrap_or_else(|cause: rusqlite::Error| {
        path.is_file()
            && matches!(cause.sqlite_error_code(), Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen))
    })
}

/// A connection that writes nothing. A store that needs a migration or has a log is read from a private copy.
pub(crate) fn read_only(path: &Path) -> Result<(Connection, Option<TempDir>)> {
    if !log_of(path).exists() {
        let escaped: String =
            path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02X}")).collect();
        let flags =
            OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        if let Ok(database) = Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)
            && schema::version(&database) == Ok(Some(MIGRATIONS.len()))
        {
            return Ok((database, None));
        }
    }
    let copy = || {
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("store");
        for (from, to) in [(path.to_owned(), file.clone()), (log_of(path), log_of(&file))] {
            if from.exists() {
                std::io::copy(&mut std::fs::File::open(from)?, &mut std::fs::File::create(to)?)?;
            }
        }
        std::io::Result::Ok((file, folder))
    };
    let (file, folder) =
        copy().map_err(|cause| failed(format!("cannot read the store {}: {cause}", path.display())))?;
    let database = writable(&file, path, OpenFlags::empty())?;
    database.pragma_update(None, "query_only", true).map_err(|cause| fault(path, "open", &cause))?;
    Ok((database, Some(folder)))
}

fn connect(file: &Path, create: OpenFlags) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX | create;
    // SQLite gives a meaning of their own to some relative names, such as `:memory:`.
    let database = Connection::open_with_flags(Path::new(".").join(file), flags)?;
    database.busy_timeout(BUSY_TIMEOUT)?;
    Ok(database)
}

fn log_of(file: &Path) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push("-wal");
    name.into()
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
