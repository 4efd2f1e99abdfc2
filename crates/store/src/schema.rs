//! The file's format, and the way from each version of it to the next.
//!
//! The format is a promise: every later release opens every earlier store. So a migration, once released,
//! is never edited, and a change of format is one more entry in [`MIGRATIONS`].

use rusqlite::{Connection, TransactionBehavior};

/// "PLCD", in the SQLite header, which tells a store from any other database.
const APPLICATION_ID: i32 = 0x504C_4344;

/// Entry `n` takes a store from version `n` to `n + 1`. An empty file is version 0.
pub(super) const MIGRATIONS: &[&str] = &[
    "
CREATE TABLE runs (
    number       INTEGER PRIMARY KEY AUTOINCREMENT, -- the order of arrival
    id           TEXT NOT NULL UNIQUE,  -- random, so that it says nothing of what the key covers
    key          TEXT NOT NULL UNIQUE,  -- a hash of prompt ids, settings, seed, server bans and fingerprint
    created      TEXT NOT NULL,         -- RFC 3339, in UTC
    source       TEXT NOT NULL,         -- run, serve, batch or tune
    label        TEXT,                  -- the id of the first row that asked for it
    version      TEXT NOT NULL,         -- of pellucid
    model        TEXT NOT NULL,         -- JSON: what to load, and how
    fingerprint  TEXT NOT NULL,
    seed         TEXT NOT NULL,         -- in decimal, as SQLite's integers are signed
    request      TEXT NOT NULL,         -- JSON: the prompt and the fields that were given
    prompt_ids   TEXT NOT NULL,         -- JSON: what the model was given
    reply        TEXT NOT NULL          -- JSON: the reply as it was returned, with settings and timings
) STRICT;
",
    "
-- It only adds tables, so that the runs of format 1 stay as they are.
CREATE TABLE run_rows (                 -- every row of a job that a run answered
    label  TEXT NOT NULL,
    run    INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    UNIQUE (label, run)
) STRICT;
CREATE INDEX run_rows_by_run ON run_rows (run);
INSERT INTO run_rows SELECT label, number FROM runs WHERE label IS NOT NULL;

CREATE TABLE responses (                -- the id of every response that a run gave
    id     TEXT PRIMARY KEY,
    run    INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
CREATE INDEX responses_by_run ON responses (run);

CREATE TABLE large_values (             -- each large setting, once
    hash   BLOB PRIMARY KEY,            -- the SHA-256 of value
    value  TEXT NOT NULL                -- JSON
) STRICT;
CREATE TABLE run_settings (             -- where they go; runs has a null there
    run    INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    place  TEXT NOT NULL,               -- request, or reply for its settings
    name   TEXT NOT NULL,
    hash   BLOB NOT NULL,
    PRIMARY KEY (run, place, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE prompt_texts (             -- the text of a prompt that was given as ids
    run    INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    text   TEXT NOT NULL
) STRICT;
",
];

/// The store's format, or none for any other database. It only reads.
pub(super) fn version(database: &Connection) -> rusqlite::Result<Option<usize>> {
    // One statement, so that another process's migration falls wholly before or after it.
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    let header: (i32, i32, i64) = database.query_row(sql, [], |row| row.try_into())?;
    Ok(match header {
        (0, 0, 0) => Some(0),
        (APPLICATION_ID, version @ 1.., _) => Some(version as usize),
        _ => None,
    })
}

/// Applies the migrations that the store lacks, all or none.
pub(super) fn migrate(database: &mut Connection, migrations: &[&str]) -> rusqlite::Result<()> {
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have got here first.
    if let Some(version) = version(&transaction)?
        && version < migrations.len()
    {
        migrations[version..].iter().try_for_each(|migration| transaction.execute_batch(migration))?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", migrations.len() as i64)?;
    }
    transaction.commit()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn migrations_keep_the_data_and_apply_all_or_none() {
        let mut database = Connection::open_in_memory().unwrap();
        let (first, second) =
            ("CREATE TABLE t (a); INSERT INTO t VALUES (7)", "ALTER TABLE t ADD b DEFAULT 8");
        migrate(&mut database, &[first]).unwrap();
        migrate(&mut database, &[first, second, "not SQL"]).unwrap_err();
        assert_eq!(version(&database).unwrap(), Some(1));

        migrate(&mut database, &[first, second]).unwrap();
        assert_eq!(version(&database).unwrap(), Some(2));
        let row: (i64, i64) = database.query_row("SELECT a, b FROM t", [], |row| row.try_into()).unwrap();
        assert_eq!(row, (7, 8));
    }
}
