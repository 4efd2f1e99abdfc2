//! Brings an index up to date with some files and folders.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use pellucid_engine::{Embedder, Error, ErrorKind, Result};
use pellucid_input::document::{self, Format, Found};
use pellucid_input::table::{ReadOptions, Record, Table};
use pellucid_problem::{Problem, excerpt, listed};
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::file::IndexFile;
use super::writer::{NewDocument, NewPassage, Writer};
use super::{Index, unit_vectors};
use crate::cut::{Source, cut, with_heading};

/// How many passages are embedded between two reports of progress.
const PASSAGES_PER_REPORT: usize = 32;
const MOST_WARNINGS: usize = 1000;

/// What an update did, in documents.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct IndexUpdate {
    /// Those that were new.
    pub added: usize,
    /// Those whose file had changed.
    pub changed: usize,
    /// Those that were left as they were.
    pub unchanged: usize,
    /// Those that are gone, or can no longer be read.
    pub removed: usize,
    /// The files and rows that could not be read, or have no text.
    pub skipped: usize,
    /// The passages that the whole index now has.
    pub passages: usize,
    /// Names what was skipped, and what was assumed in reading: the first 1,000 of them.
    pub warnings: Vec<String>,
}

/// How far an update has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexProgress<'a> {
    /// The file in hand.
    pub file: &'a str,
    /// The bytes of the files that are done, with a share of that one's.
    pub done: u64,
    /// The bytes of all the files.
    pub total: u64,
}

impl Index {
    /// Adds the documents under `paths`, reads again those that have changed, and forgets those that are gone.
    ///
    /// A path is a folder, a document, or JSON Lines with `id`, `text` and perhaps `title`. Documents from other
    /// paths stay, unless their files no longer exist. One that cannot be read is named in `warnings`, and skipped.
    ///
    /// # Errors
    /// If one of `paths` does not exist, the embedder cannot be loaded, or the index cannot be written.
    pub fn update(&self, paths: &[impl AsRef<Path>]) -> Result<IndexUpdate> {
        self.update_with(paths, |_| ControlFlow::Continue(()))
    }

    /// [`update`](Self::update), telling `progress` how it goes. If that breaks, the update ends with an error, and
    /// the next one goes on from about there.
    ///
    /// # Errors
    /// As for `update`.
    pub fn update_with(
        &self,
        paths: &[impl AsRef<Path>],
        mut progress: impl FnMut(IndexProgress<'_>) -> ControlFlow<()>,
    ) -> Result<IndexUpdate> {
        self.update_paths(&Vec::from_iter(paths.iter().map(AsRef::as_ref)), &mut progress)
    }

    fn update_paths(&self, paths: &[&Path], progress: Progress<'_>) -> Result<IndexUpdate> {
        let (mut roots, mut files) = (Vec::new(), Vec::new());
        for &path in paths {
            let found = document::find(path)?;
            let root = path
                .canonicalize()
                .map_err(|cause| Problem::new(cause.to_string()).within(path.display()))?;
            files.extend(found.into_iter().map(|found| (roots.len(), found)));
            roots.push(root);
        }
        let embedder = self.embedder()?;
        let mut file = IndexFile::open(&self.path, true)?;
        file.prepare_for(&embedder)?;

        let total = files.iter().filter_map(|(_, found)| found.as_ref().ok()).map(|found| found.bytes).sum();
        let (writer, report) = (Writer::new(file)?, IndexUpdate::default());
        let mut update = Update { embedder, writer, report, progress, done: 0, total };
        let mut read = std::collections::HashSet::<PathBuf>::new();
        for (root, found) in files {
            match found {
                Ok(found) => {
                    let file = if roots[root].is_dir() {
                        roots[root].join(&found.name)
                    } else {
                        roots[root].clone()
                    };
                    // Paths may overlap.
                    if read.insert(file.clone()) {
                        update.add_file(&found, &file.to_string_lossy())?;
                    }
                    update.done += found.bytes;
                }
                Err(problem) => update.skip(&problem)?,
            }
        }
        let is_gone = |file: &Path| roots.iter().any(|root| file.starts_with(root)) || !file.exists();
        let (removed, passages) = update.writer.finish(is_gone)?;
        Ok(IndexUpdate { removed, passages, ..update.report })
    }
}

type Progress<'a> = &'a mut dyn FnMut(IndexProgress<'_>) -> ControlFlow<()>;

struct Update<'a, 'p> {
    embedder: Embedder,
    writer: Writer<'a>,
    report: IndexUpdate,
    progress: Progress<'p>,
    done: u64,
    total: u64,
}

/// A document before its text is needed.
struct Candidate<'a> {
    found: &'a Found,
    /// The absolute path of its file.
    file: &'a str,
    name: String,
    digest: [u8; 32],
    /// The part of its file that it is, from 0 to 1.
    share: [f64; 2],
}

impl Update<'_, '_> {
    fn add_file(&mut self, found: &Found, file: &str) -> Result<()> {
        self.show(found, 0.0)?;
        if found.format == Format::Rows {
            return self.add_rows(found, file);
        }
        let shown = found.path.display().to_string();
        let bytes = match document::read_bytes(&found.path) {
            Ok(bytes) => bytes,
            Err(problem) => return self.skip(&problem),
        };
        let Some(name) = self.free_name(&found.name, &shown, file)? else {
            return self.skip(&format!("{shown} has the name of another document").into());
        };
        let candidate =
            Candidate { found, file, name, digest: Sha256::digest(&bytes).into(), share: [0.0, 1.0] };
        if self.is_unchanged(&candidate)? {
            return Ok(());
        }
        match document::parse(&bytes, found.format, &shown) {
            Ok(document) => {
                document.warning.iter().for_each(|warning| self.warn(warning));
                let is_markdown = matches!(found.format, Format::Markdown | Format::Html);
                let (text, page_starts) = (&*document.text, &*document.page_starts);
                self.add(candidate, Source { text, title: "", is_markdown, page_starts })
            }
            Err(problem) => self.skip(&problem),
        }
    }

    fn add_rows(&mut self, found: &Found, file: &str) -> Result<()> {
        let shown = found.path.display();
        let options = ReadOptions { wanted: vec!["text".to_owned()], ..ReadOptions::default() };
        let mut table = match Table::open(&found.path, &options) {
            Ok(table) => table,
            Err(problem) => return self.skip(&problem),
        };
        if !table.has_column("text") {
            let columns = listed(table.columns().iter().map(|column| &column.key));
            return self.skip(&format!("{shown} has no column \"text\", only {columns}").into());
        }
        table.notes().iter().for_each(|note| self.warn(note));
        let rows = table.rows() as f64;
        for record in table.records()? {
            let record = record?;
            let place = format!("{shown}, {}", record.place());
            let [id, title, text] = match read_row(&record) {
                Ok(parts) => parts,
                Err(problem) => {
                    self.skip(&problem.within(place))?;
                    continue;
                }
            };
            let Some(name) = self.free_name(&id, &format!("{shown}#{id}"), file)? else {
                self.skip(&format!("{place}: an earlier row has the id {:?}", excerpt(&id, 60)).into())?;
                continue;
            };
            let digest = Sha256::digest(format!("{}\n{title}{text}", title.len())).into();
            let share = [record.number - 1, record.number].map(|number| number as f64 / rows);
            let candidate = Candidate { found, file, name, digest, share };
            self.show(found, share[0])?;
            if !self.is_unchanged(&candidate)? {
                self.add(candidate, Source { text: &text, title: &title, ..Source::default() })?;
            }
        }
        Ok(())
    }

    /// `name`, or `longer` if a document of another file has that one. `None` if the file itself has it already.
    fn free_name(&self, name: &str, longer: &str, file: &str) -> Result<Option<String>> {
        for name in [name, longer] {
            let holder = match self.writer.seen_in(name)? {
                Some(seen) if seen == file => return Ok(None),
                Some(seen) => Some(seen),
                None => self.writer.stored(name)?.map(|stored| stored.file),
            };
            if holder.is_none_or(|holder| holder == file || !Path::new(&holder).exists()) {
                return Ok(Some(name.to_owned()));
            }
        }
        Ok(None)
    }

    fn is_unchanged(&mut self, Candidate { name, file, digest, .. }: &Candidate<'_>) -> Result<bool> {
        let is_unchanged = self.writer.stored(name)?.is_some_and(|stored| stored.digest == digest);
        if is_unchanged {
            self.writer.mark_seen(name, file)?;
            self.report.unchanged += 1;
        }
        Ok(is_unchanged)
    }

    fn add(
        &mut self,
        Candidate { found, file, name, digest, share }: Candidate<'_>,
        source: Source<'_>,
    ) -> Result<()> {
        let pieces = cut(source, self.embedder.max_tokens(), &|text| self.embedder.count_tokens(text))?;
        let has_lines = matches!(found.format, Format::Markdown | Format::Text);
        let (mut passages, mut byte, mut start, mut line) = (Vec::new(), 0, 0, 1);
        for group in pieces.chunks(PASSAGES_PER_REPORT) {
            let texts = Vec::from_iter(
                group.iter().map(|it| with_heading(&it.heading, &source.text[it.bytes.clone()])),
            );
            for (piece, vector) in group.iter().zip(unit_vectors(&self.embedder, &texts, "document")?) {
                let passed = &source.text[std::mem::replace(&mut byte, piece.bytes.start)..byte];
                start += passed.chars().count();
                line += passed.matches('\n').count();
                passages.push(NewPassage {
                    start,
                    line: has_lines.then_some(line),
                    page: piece.page,
                    heading: piece.heading.clone(),
                    text: source.text[piece.bytes.clone()].to_owned(),
                    vector: vector.iter().flat_map(|value| value.to_le_bytes()).collect(),
                });
            }
            self.show(found, share[0] + (share[1] - share[0]) * passages.len() as f64 / pieces.len() as f64)?;
        }
        let is_new = self.writer.stored(&name)?.is_none();
        *(if is_new { &mut self.report.added } else { &mut self.report.changed }) += 1;
        self.writer.mark_seen(&name, file)?;
        self.writer.push(NewDocument { name, file: file.to_owned(), digest, passages })
    }

    fn show(&mut self, found: &Found, share: f64) -> Result<()> {
        let done = self.done + (share * found.bytes as f64) as u64;
        match (self.progress)(IndexProgress { file: &found.name, done, total: self.total }) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(Error::new(ErrorKind::Failed, "the update was stopped")),
        }
    }

    /// The update goes on.
    fn skip(&mut self, problem: &Problem) -> Result<()> {
        self.report.skipped += 1;
        self.warn(&problem.clone().within("skipped"));
        Ok(())
    }

    fn warn(&mut self, problem: &Problem) {
        if self.report.warnings.len() < MOST_WARNINGS {
            self.report.warnings.push(problem.to_string().replace("\n  ", "; "));
        }
    }
}

/// A row's id, title and text.
fn read_row(record: &Record) -> pellucid_input::Result<[String; 3]> {
    if let Some(problem) = &record.problem {
        return Err(problem.clone());
    }
    let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let cell = |name: &str| match record.get(name)? {
        Some(Value::Array(_) | Value::Object(_)) => {
            Err(Problem::new(format!("its {name:?} is not a string")))
        }
        value => Ok(value.map(as_text).unwrap_or_default()),
    };
    let (id, title, text) = (as_text(&record.id()), cell("title")?, cell("text")?);
    if text.trim().is_empty() { Err("the row has no text".into()) } else { Ok([id, title, text]) }
}
