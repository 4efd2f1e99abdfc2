//! From a query to passages: two rankings, their fusion, and the reranker.
//!
//! Equal scores go by the document's name and the place in it, never by a row's id. So results depend on what the index
//! holds, and not on the order in which it came.

use std::collections::{BTreeSet, HashMap};

use pellucid_engine::{Error, Reranker, Result, TextBans};
use pellucid_problem::{Problem, grouped};
use rusqlite::types::FromSqlError;
use rusqlite::{Connection, Row};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::cut::with_heading;
use crate::words;

const MOST_QUERY_CHARACTERS: usize = 10_000;
const MOST_RESULTS: usize = 1000;
/// How many passages the reranker reads, unless more are asked for.
const RERANKED: usize = 20;
/// How far down each ranking the fusion looks, likewise.
const FUSED: usize = 100;
/// The constant of reciprocal rank fusion, as Cormack, Clarke and Büttcher chose it.
const FUSION_OFFSET: f64 = 60.0;

/// What a search goes by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SearchBy {
    /// Both of the others, fused by rank.
    #[default]
    Hybrid,
    /// The query's words, by BM25.
    Words,
    /// The query's vector, by cosine.
    Meaning,
}

/// How to search.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct SearchOptions {
    /// How many passages to give; 5 by default.
    pub top: usize,
    /// What to go by; words and meaning together by default.
    #[schema(inline)]
    pub by: SearchBy,
    /// Whether the reranker orders the best passages; true by default.
    pub rerank: bool,
}

impl Default for SearchOptions {
    fn default() -> Self {
        Self { top: 5, by: SearchBy::default(), rerank: true }
    }
}

impl SearchOptions {
    /// Sets [`top`](Self::top).
    #[must_use]
    pub fn with_top(self, top: usize) -> Self {
        Self { top, ..self }
    }

    /// Sets [`by`](Self::by).
    #[must_use]
    pub fn with_by(self, by: SearchBy) -> Self {
        Self { by, ..self }
    }

    /// Sets [`rerank`](Self::rerank).
    #[must_use]
    pub fn with_rerank(self, rerank: bool) -> Self {
        Self { rerank, ..self }
    }

    pub(crate) fn reranked(&self) -> usize {
        self.top.max(RERANKED)
    }

    /// How many passages to read. Bans may take some of them out.
    pub(crate) fn candidates(&self, bans: &TextBans) -> Result<usize> {
        if !(1..=MOST_RESULTS).contains(&self.top) {
            let (top, most) = (grouped(self.top), grouped(MOST_RESULTS));
            return Err(Error::invalid("top", format!("`top` is {top}, but must be from 1 to {most}")));
        }
        let wanted = if self.rerank { self.reranked() } else { self.top };
        Ok(if bans.is_empty() { wanted } else { wanted + FUSED })
    }
}

/// A part of a document, as a search found it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Passage {
    /// Its file's path within the folder that was indexed, or its row's `id`.
    pub document: String,
    /// The character of the document's text at which it starts.
    pub start: usize,
    /// The character before which it ends.
    pub end: usize,
    /// Exactly the document's text from `start` to `end`.
    pub text: String,
    /// Higher is better. The reranker's is from 0 to 1; without it, this is BM25, a cosine or a fused rank.
    pub score: f64,
    /// The titles of the sections that it lies in, or its row's `title`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub heading: String,
    /// Its first and last line, from 1, in Markdown and plain text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lines: Option<[usize; 2]>,
    /// Its page, from 1, in a PDF.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page: Option<usize>,
}

pub(crate) fn place(document: &str, lines: Option<[usize; 2]>, page: Option<usize>) -> String {
    match (lines, page) {
        (Some([first, last]), _) if first == last => format!("{document}:{first}"),
        (Some([first, last]), _) => format!("{document}:{first}-{last}"),
        (None, Some(page)) => format!("{document}, page {page}"),
        (None, None) => document.to_owned(),
    }
}

impl Passage {
    /// Where a person finds it: `notes.md:12-14`, `report.pdf, page 3`, or the document alone.
    pub fn place(&self) -> String {
        place(&self.document, self.lines, self.page)
    }

    pub(crate) fn is_allowed(&self, bans: &TextBans) -> bool {
        [&self.document, &self.heading, &self.text].into_iter().all(|text| bans.allow(text))
    }
}

/// Refuses a query that is blank or very long. The caller knows it as `field`.
pub(crate) fn check_query(field: &str, query: &str) -> Result<()> {
    let problem = match query.chars().count() {
        _ if query.trim().is_empty() => Problem::new(format!("the {field} is blank")),
        ..=MOST_QUERY_CHARACTERS => return Ok(()),
        count => {
            let (count, most) = (grouped(count), grouped(MOST_QUERY_CHARACTERS));
            Problem::new(format!("the {field} has {count} characters, but the limit is {most}"))
                .remedy("shorten it")
        }
    };
    Err(Error::invalid(field, problem))
}

/// Scores passages by the reranker, and orders them by that.
pub(crate) fn rerank(reranker: &Reranker, query: &str, passages: &mut [Passage]) -> Result<()> {
    let texts = Vec::from_iter(passages.iter().map(|passage| with_heading(&passage.heading, &passage.text)));
    for (passage, score) in passages.iter_mut().zip(reranker.score(query, &texts)?.scores) {
        passage.score = score;
    }
    passages.sort_by(|a, b| b.score.total_cmp(&a.score));
    Ok(())
}

/// A passage's id and its score.
type Scored = (i64, f64);

/// The `count` best passages for a query, whose `vector` has a length of 1.
pub(crate) fn candidates(
    database: &Connection,
    query: &str,
    vector: &[f32],
    by: SearchBy,
    count: usize,
) -> rusqlite::Result<Vec<Passage>> {
    let scored = match by {
        SearchBy::Words => by_words(database, query)?,
        SearchBy::Meaning => by_meaning(database, vector)?,
        SearchBy::Hybrid => {
            let mut fused = HashMap::new();
            for scored in [by_words(database, query)?, by_meaning(database, vector)?] {
                for (rank, (id, _)) in (1..).zip(best(database, scored, count.max(FUSED))?) {
                    *fused.entry(id).or_default() += 1.0 / (FUSION_OFFSET + f64::from(rank));
                }
            }
            fused.into_iter().collect()
        }
    };
    best(database, scored, count)?.into_iter().map(|scored| read_passage(database, scored)).collect()
}

/// Every passage that has one of the query's words. Each word is quoted, so none is an operator.
fn by_words(database: &Connection, query: &str) -> rusqlite::Result<Vec<Scored>> {
    let mut wanted = BTreeSet::from_iter(words::all(query));
    if wanted.iter().any(|word| !words::is_common(word)) {
        wanted.retain(|word| !words::is_common(word));
    }
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let any = Vec::from_iter(wanted.iter().map(|word| format!("\"{word}\""))).join(" OR ");
    let mut matches = database.prepare("SELECT rowid, -bm25(words) FROM words WHERE words MATCH ?")?;
    matches.query_map([any], |row| row.try_into())?.collect()
}

fn by_meaning(database: &Connection, vector: &[f32]) -> rusqlite::Result<Vec<Scored>> {
    let cosine = |row: &Row<'_>| match row.get_ref(1)?.as_blob()? {
        stored if stored.len() == size_of_val(vector) => {
            Ok((row.get(0)?, pellucid_kernels::dot(vector, stored).into()))
        }
        other => {
            Err(FromSqlError::InvalidBlobSize { expected_size: size_of_val(vector), blob_size: other.len() }
                .into())
        }
    };
    database.prepare("SELECT passage, vector FROM vectors")?.query_map([], cosine)?.collect()
}

/// The `count` highest, in order.
fn best(database: &Connection, mut scored: Vec<Scored>, count: usize) -> rusqlite::Result<Vec<Scored>> {
    if scored.len() > count {
        let least = scored.select_nth_unstable_by(count - 1, |a, b| b.1.total_cmp(&a.1)).1.1;
        scored.retain(|&(_, score)| score >= least);
    }
    let mut place = database.prepare_cached(
        "SELECT name, start FROM passages JOIN documents ON documents.id = document WHERE passages.id = ?",
    )?;
    let mut placed = Vec::new();
    for (id, score) in scored {
        placed.push((score, place.query_row([id], |row| <(String, i64)>::try_from(row))?, id));
    }
    placed.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    Ok(placed.into_iter().take(count).map(|(score, _, id)| (id, score)).collect())
}

fn read_passage(database: &Connection, (id, score): Scored) -> rusqlite::Result<Passage> {
    let mut read = database.prepare_cached(
        "SELECT name, start, line, page, heading, text FROM passages JOIN documents ON documents.id = document
        WHERE passages.id = ?",
    )?;
    let (document, start, line, page, heading, text): (
        String,
        u32,
        Option<u32>,
        Option<u32>,
        String,
        String,
    ) = read.query_row([id], |row| row.try_into())?;
    let (start, [line, page]) =
        (start as usize, [line, page].map(|number| number.map(|number| number as usize)));
    let lines = line.map(|first| [first, first + text.matches('\n').count()]);
    Ok(Passage { document, start, end: start + text.chars().count(), text, score, heading, lines, page })
}
