//! Writes documents into the file, a few at a time.
//!
//! A document's passages, words and vectors change in one transaction. So a search sees whole documents, and an update
//! that is killed has only to be run again.

use std::path::Path;

use pellucid_engine::Result;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};

use super::file::{IndexFile, fault};

/// Documents wait until they have this many passages, because a transaction waits for the disk.
const PASSAGES_PER_TRANSACTION: usize = 256;

/// A document that is ready to be written.
pub(super) struct NewDocument {
    pub name: String,
    pub file: String,
    pub digest: [u8; 32],
    pub passages: Vec<NewPassage>,
}

pub(super) struct NewPassage {
    pub start: usize,
    pub line: Option<usize>,
    pub page: Option<usize>,
    pub heading: String,
    pub text: String,
    pub vector: Vec<u8>,
}

/// What the index, or this update, holds under a name.
pub(super) struct Holder {
    pub file: String,
    pub digest: Vec<u8>,
}

pub(super) struct Writer<'a> {
    file: IndexFile<'a>,
    waiting: Vec<NewDocument>,
    waiting_passages: usize,
}

impl<'a> Writer<'a> {
    pub fn new(file: IndexFile<'a>) -> Result<Self> {
        // The names that this update has met lie in a temporary file, so that its memory stays flat.
        let setup = "PRAGMA temp_store = FILE; PRAGMA secure_delete = ON;
            CREATE TEMP TABLE seen (name TEXT PRIMARY KEY, file TEXT NOT NULL) WITHOUT ROWID;
            PRAGMA temp.journal_mode = OFF";
        file.database.execute_batch(setup).map_err(|cause| file.fault(&cause))?;
        Ok(Self { file, waiting: Vec::new(), waiting_passages: 0 })
    }

    fn read<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.file.database).map_err(|cause| self.file.fault(&cause))
    }

    fn write<T>(&mut self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let IndexFile { database, path } = &mut self.file;
        let attempt = || {
            let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let result = work(&transaction)?;
            transaction.commit().map(|()| result)
        };
        attempt().map_err(|cause| fault(path, &cause))
    }

    /// The stored document of this name.
    pub fn stored(&self, name: &str) -> Result<Option<Holder>> {
        self.read(|database| {
            let mut find = database.prepare_cached("SELECT file, digest FROM documents WHERE name = ?")?;
            find.query_row([name], |row| Ok(Holder { file: row.get(0)?, digest: row.get(1)? })).optional()
        })
    }

    /// The file in which this update has met a document of this name.
    pub fn seen_in(&self, name: &str) -> Result<Option<String>> {
        self.read(|database| {
            let mut find = database.prepare_cached("SELECT file FROM seen WHERE name = ?")?;
            find.query_row([name], |row| row.get(0)).optional()
        })
    }

    pub fn mark_seen(&self, name: &str, file: &str) -> Result<()> {
        self.read(|database| {
            database.prepare_cached("INSERT INTO seen VALUES (?, ?)")?.execute([name, file]).map(drop)
        })
    }

    pub fn push(&mut self, document: NewDocument) -> Result<()> {
        self.waiting_passages += document.passages.len();
        self.waiting.push(document);
        if self.waiting_passages >= PASSAGES_PER_TRANSACTION { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.waiting_passages = 0;
        let documents = std::mem::take(&mut self.waiting);
        if documents.is_empty() {
            return Ok(());
        }
        self.write(|database| {
            // FTS5 writes out what it has gathered whenever an id is lower than the last, so all removing comes first.
            documents.iter().try_for_each(|document| remove(database, &document.name))?;
            documents.iter().try_for_each(|document| insert(database, document))
        })
    }

    /// Writes what is waiting. Then it removes each document that was not met, if `is_gone` says so of its file.
    /// Returns how many were removed, and how many passages are left.
    pub fn finish(mut self, is_gone: impl Fn(&Path) -> bool) -> Result<(usize, usize)> {
        self.flush()?;
        // A document that is as it was, but in another place, is noted there.
        const MOVED: &str = "FROM seen WHERE seen.name = documents.name AND seen.file != documents.file";
        let has_moved = format!("SELECT EXISTS (SELECT 1 FROM documents WHERE EXISTS (SELECT 1 {MOVED}))");
        if self.read(|database| database.query_row(&has_moved, [], |row| row.get(0)))? {
            self.write(|database| {
                database.execute(&format!("UPDATE documents SET file = seen.file {MOVED}"), [])
            })?;
        }
        let (mut removed, mut after) = (0, 0);
        loop {
            let unseen: Vec<(i64, String, String)> = self.read(|database| {
                let page = "SELECT id, name, file FROM documents WHERE id > ? AND name NOT IN (SELECT name FROM seen)
                    ORDER BY id LIMIT 256";
                database.prepare_cached(page)?.query_map([after], |row| row.try_into())?.collect()
            })?;
            let Some(&(last, ..)) = unseen.last() else { break };
            after = last;
            let gone = Vec::from_iter(unseen.iter().filter(|(.., file)| is_gone(Path::new(file))));
            if !gone.is_empty() {
                self.write(|database| gone.iter().try_for_each(|(_, name, _)| remove(database, name)))?;
            }
            removed += gone.len();
        }
        let count =
            |database: &Connection| database.query_row("SELECT count(*) FROM passages", [], |row| row.get(0));
        Ok((removed, self.read::<i64>(count)? as usize))
    }
}

fn remove(database: &Connection, name: &str) -> rusqlite::Result<()> {
    let mut delete = database.prepare_cached("DELETE FROM documents WHERE name = ? RETURNING id")?;
    let Some(document) = delete.query_row([name], |row| row.get::<_, i64>(0)).optional()? else {
        return Ok(());
    };
    let statements = [
        "INSERT INTO words (words, rowid, heading, text) SELECT 'delete', id, heading, text FROM passages WHERE document = ?",
        "DELETE FROM vectors WHERE passage IN (SELECT id FROM passages WHERE document = ?)",
        "DELETE FROM passages WHERE document = ?",
    ];
    statements.into_iter().try_for_each(|sql| database.prepare_cached(sql)?.execute([document]).map(drop))
}

fn insert(
    database: &Connection,
    NewDocument { name, file, digest, passages }: &NewDocument,
) -> rusqlite::Result<()> {
    let mut add = database.prepare_cached("INSERT INTO documents (name, file, digest) VALUES (?, ?, ?)")?;
    let document = add.insert((name, file, digest))?;
    let mut add_passage = database.prepare_cached("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?, ?)")?;
    let mut add_vector = database.prepare_cached("INSERT INTO vectors VALUES (?, ?)")?;
    let mut add_words =
        database.prepare_cached("INSERT INTO words (rowid, heading, text) VALUES (?, ?, ?)")?;
    for NewPassage { start, line, page, heading, text, vector } in passages {
        let [line, page] = [line, page].map(|number| number.map(|number| number as i64));
        let id = add_passage.insert((document, *start as i64, line, page, heading, text))?;
        add_vector.execute((id, vector))?;
        add_words.execute((id, heading, text))?;
    }
    Ok(())
}
