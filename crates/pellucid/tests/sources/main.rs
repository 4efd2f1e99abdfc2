//! Encoders, the index and `ask`, with tiny random models.

mod ask;
mod encoders;
mod index;

use std::fs;
use std::path::{Path, PathBuf};

use pellucid::{Engine, EngineBuilder, Index, IndexUpdate, Passage, SearchBy, SearchOptions};
use tempfile::TempDir;

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(path)
}

fn encoder(name: &str) -> EngineBuilder {
    Engine::builder(fixture("encoders").join(name).to_str().unwrap()).threads(1)
}

fn with_models(index: Index) -> Index {
    let index = index.with_embedder(encoder("bert").load_embedder().unwrap()).unwrap();
    index.with_reranker(encoder("bert-reranker").load_reranker().unwrap())
}

/// A folder of documents, and its index.
struct Library {
    folder: TempDir,
    index: Index,
}

impl Library {
    fn of(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let index = with_models(Index::open_or_create(folder.path().join("index")).unwrap());
        let library = Self { folder, index };
        files.iter().for_each(|(name, text)| library.write(name, text));
        library
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("docs").join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn update(&self) -> IndexUpdate {
        self.index.update(&[self.path("")]).unwrap()
    }

    fn search(&self, query: &str, by: SearchBy) -> Vec<Passage> {
        self.index
            .search(query, &SearchOptions::default().with_by(by).with_rerank(false).with_top(1000))
            .unwrap()
    }

    /// The documents that have one of these words.
    fn having(&self, words: &str) -> Vec<String> {
        let mut names = Vec::from_iter(self.search(words, SearchBy::Words).into_iter().map(|it| it.document));
        names.sort();
        names
    }
}

fn characters(text: &str, start: usize, end: usize) -> String {
    text.chars().take(end).skip(start).collect()
}
