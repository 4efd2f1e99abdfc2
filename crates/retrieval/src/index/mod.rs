//! An index, and the models that it is used with.

mod file;
mod update;
mod writer;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use pellucid_engine::{EmbedOptions, Embedder, Engine, EngineBuilder, Handle, Reranker, Result, TextBans};

use self::file::IndexFile;
pub use self::update::{IndexProgress, IndexUpdate};
use crate::search::{self, Passage, SearchBy, SearchOptions};

type Loader = dyn Fn(&str) -> EngineBuilder + Send + Sync;

/// Documents in one file, to be searched by their words and by their meaning.
///
/// Its models load when they are first needed: the embedder that it was made with, or else [`Embedder::DEFAULT`],
/// and [`Reranker::DEFAULT`]. Clones share them. Any number of threads and processes may search while one updates.
#[derive(Clone)]
pub struct Index {
    path: PathBuf,
    loader: Arc<Loader>,
    embedder: Arc<Mutex<Option<Embedder>>>,
    reranker: Arc<Mutex<Option<Reranker>>>,
}

impl Index {
    /// Opens an index that exists.
    ///
    /// # Errors
    /// If there is no such file, or it is not an index, or is of a later release's format.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let index = Self::at(path.into());
        index.file()?;
        Ok(index)
    }

    /// Opens an index, or names the file of one that the first [`update`](Self::update) will make.
    ///
    /// # Errors
    /// If the file is there and is not an index, or is of a later release's format.
    pub fn open_or_create(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        if path.exists() { Self::open(path) } else { Ok(Self::at(path)) }
    }

    fn at(path: PathBuf) -> Self {
        let (embedder, reranker) = Default::default();
        Self { path, loader: Arc::new(|name| Engine::builder(name)), embedder, reranker }
    }

    /// Uses this embedder.
    ///
    /// # Errors
    /// If the index was made with one that gives other vectors.
    pub fn with_embedder(self, embedder: Embedder) -> Result<Self> {
        if let Some(made) = self.made_with()? {
            made.check(&self.path, &embedder)?;
        }
        Ok(Self { embedder: Arc::new(Mutex::new(Some(embedder))), ..self })
    }

    /// Uses this reranker.
    #[must_use]
    pub fn with_reranker(self, reranker: Reranker) -> Self {
        Self { reranker: Arc::new(Mutex::new(Some(reranker))), ..self }
    }

    /// Says how to load a model that was not given, from its name: with how many threads, for instance.
    #[must_use]
    pub fn with_loader(self, loader: impl Fn(&str) -> EngineBuilder + Send + Sync + 'static) -> Self {
        Self { loader: Arc::new(loader), ..self }
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its embedder, which is loaded now if it was not yet.
    ///
    /// # Errors
    /// If that cannot be loaded, or is no longer the model that the index was made with.
    pub fn embedder(&self) -> Result<Embedder> {
        once(&self.embedder, || {
            let Some(made) = self.made_with()? else {
                return (self.loader)(Embedder::DEFAULT).load_embedder();
            };
            let mut builder = (self.loader)(&made.name);
            if let Some(Ok(quantize)) = made.quantize.as_deref().map(str::parse) {
                builder = builder.quantize(quantize);
            }
            let embedder = builder.load_embedder()?;
            made.check(&self.path, &embedder).map(|()| embedder)
        })
    }

    /// Its reranker, likewise.
    ///
    /// # Errors
    /// If that cannot be loaded.
    pub fn reranker(&self) -> Result<Reranker> {
        once(&self.reranker, || (self.loader)(Reranker::DEFAULT).load_reranker())
    }

    /// The passages that best match a query, best first. The query is text, in which no character is special.
    ///
    /// # Errors
    /// If the query is blank or very long, an option is out of range, or the file or a model cannot be read.
    pub fn search(&self, query: &str, options: &SearchOptions) -> Result<Vec<Passage>> {
        search_allowed(self, query, options, &TextBans::default())
    }

    fn file(&self) -> Result<IndexFile<'_>> {
        IndexFile::open(&self.path, false)
    }

    fn made_with(&self) -> Result<Option<file::MadeWith>> {
        if self.path.exists() { self.file()?.made_with() } else { Ok(None) }
    }

    /// The best passages before any reranking, all from one state of the file.
    fn candidates(&self, query: &str, by: SearchBy, count: usize) -> Result<Vec<Passage>> {
        let file = self.file()?;
        let Some(made) = file.made_with()? else { return Ok(Vec::new()) };
        let mut vector = Vec::new();
        if by != SearchBy::Words {
            let embedder = self.embedder()?;
            made.check(&self.path, &embedder)?;
            vector = unit_vectors(&embedder, &[query], "query")?.concat();
        }
        let read = || {
            let snapshot = file.database.unchecked_transaction()?;
            search::candidates(&snapshot, query, &vector, by, count)
        };
        read().map_err(|cause| file.fault(&cause))
    }
}

/// [`Index::search`], without the passages that hold something banned.
///
/// # Errors
/// As for that.
pub fn search_allowed(
    index: &Index,
    query: &str,
    options: &SearchOptions,
    bans: &TextBans,
) -> Result<Vec<Passage>> {
    search::check_query("query", query)?;
    let mut passages = index.candidates(query, options.by, options.candidates(bans)?)?;
    passages.retain(|passage| passage.is_allowed(bans));
    if options.rerank && !passages.is_empty() {
        passages.truncate(options.reranked());
        search::rerank(&index.reranker()?, query, &mut passages)?;
    }
    passages.truncate(options.top);
    Ok(passages)
}

/// A clone of an index, whose searches fail within one pass once the handles are dropped.
///
/// # Errors
/// If its models were not loaded yet, and cannot be.
pub fn cancellable(index: &Index) -> Result<(Index, [Handle; 2])> {
    let ((embedder, first), (reranker, second)) =
        (index.embedder()?.cancellable(), index.reranker()?.cancellable());
    let index = Index { embedder: Arc::new(Mutex::new(Some(embedder))), ..index.clone() };
    Ok((index.with_reranker(reranker), [first, second]))
}

/// Vectors of length 1, so that a dot product is a cosine.
fn unit_vectors(
    embedder: &Embedder,
    texts: &[impl AsRef<str> + Sync],
    prompt: &str,
) -> Result<Vec<Vec<f32>>> {
    let options = EmbedOptions::default().with_prompt_name(prompt).with_dimensions(embedder.dimensions());
    Ok(embedder.embed_with(texts, &options)?.vectors)
}

fn once<T: Clone>(slot: &Mutex<Option<T>>, load: impl FnOnce() -> Result<T>) -> Result<T> {
    match &mut *slot.lock().unwrap_or_else(PoisonError::into_inner) {
        Some(model) => Ok(model.clone()),
        empty => Ok(empty.insert(load()?).clone()),
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Index").field("path", &self.path).finish_non_exhaustive()
    }
}
