//! A question becomes sources, a request, and then an answer with its citations.

mod cite;
mod prompt;

use pellucid_engine::{Engine, Error, Reply, Request, Result, TextBans};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::cite::Sentence;
use crate::index::Index;
use crate::search::{Passage, SearchBy, SearchOptions, check_query, place};

/// More sources than a context holds.
const MOST_SOURCES: usize = 100;

/// How to answer from an index.
#[derive(Clone, Debug, PartialEq, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct AskOptions {
    /// The most passages that the model is given; 3 by default.
    pub top: usize,
    /// What the search goes by; words and meaning together by default.
    #[schema(inline)]
    pub by: SearchBy,
    /// The answer is declined if its [`relevance`](Answer::relevance) is under this; 0.7 by default.
    pub decline_below: f64,
}

impl Default for AskOptions {
    fn default() -> Self {
        Self { top: 3, by: SearchBy::default(), decline_below: 0.7 }
    }
}

impl AskOptions {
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

    /// Sets [`decline_below`](Self::decline_below).
    #[must_use]
    pub fn with_decline_below(self, decline_below: f64) -> Self {
        Self { decline_below, ..self }
    }

    /// Refuses values that are out of range, as asking would.
    ///
    /// # Errors
    /// Naming the first of them.
    pub fn check(&self) -> Result<()> {
        let Self { top, decline_below, .. } = *self;
        if !(0.0..=1.0).contains(&decline_below) {
            let problem = format!("`decline_below` is {decline_below}, but must be from 0 to 1");
            return Err(Error::invalid("decline_below", problem));
        }
        if !(1..=MOST_SOURCES).contains(&top) {
            return Err(Error::invalid(
                "top",
                format!("`top` is {top}, but must be from 1 to {MOST_SOURCES}"),
            ));
        }
        Ok(())
    }
}

/// An answer from an index, or the lack of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// What the model wrote, or `None` if the documents do not say.
    pub answer: Option<String>,
    /// The sentences that back it best, best first.
    pub citations: Vec<Citation>,
    /// From 0 to 1: how much of the answer stands in sentences that bear on the question.
    pub support: f64,
    /// Whether there is an answer, and its support is under [`Answer::WEAK_BELOW`].
    pub weak: bool,
    /// From 0 to 1: how well the best passage and its best sentence answer the question, by the reranker.
    pub relevance: f64,
    /// The nearest passages, best first. The model was given the first, and others that were not under `decline_below`.
    pub passages: Vec<Passage>,
    /// The model's whole reply, from [`Index::ask`].
    #[serde(skip)]
    pub reply: Option<Reply>,
}

impl Answer {
    /// An answer with less support than this is flagged.
    pub const WEAK_BELOW: f64 = 0.5;
}

/// A sentence of a document.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Citation {
    /// Its file's path within the folder that was indexed, or its row's `id`.
    pub document: String,
    /// The character of the document's text at which it starts.
    pub start: usize,
    /// The character before which it ends.
    pub end: usize,
    /// Exactly the document's text from `start` to `end`.
    pub quote: String,
    /// Its first and last line, from 1, in Markdown and plain text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lines: Option<[usize; 2]>,
    /// Its page, from 1, in a PDF.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page: Option<usize>,
}

impl Citation {
    /// Where a person finds it: `notes.md:12-14`, `report.pdf, page 3`, or the document alone.
    pub fn place(&self) -> String {
        place(&self.document, self.lines, self.page)
    }
}

/// A question with its sources, for a caller who runs the request: to stream it, for instance.
#[derive(Clone, Debug)]
pub struct Question {
    text: String,
    request: Option<Request>,
    passages: Vec<Passage>,
    relevance: f64,
    /// Those of the passages that the model is given.
    sentences: Vec<Sentence>,
    bans: TextBans,
}

impl Index {
    /// Answers from the documents, or declines to. `request` has the question, as its text or as its last message,
    /// and any fields: a schema, bans or a seed. Unless it says otherwise, the reply is greedy and short.
    ///
    /// # Errors
    /// If the search or the request fails.
    pub fn ask(&self, engine: &Engine, request: Request, options: &AskOptions) -> Result<Answer> {
        let question = self.question(engine, request, options)?;
        let reply = question.request().map(|request| engine.generate(request.clone())).transpose()?;
        let answer = question.answer_of(reply.as_ref());
        Ok(Answer { reply, ..answer })
    }

    /// Does all that [`ask`](Self::ask) does before it generates.
    ///
    /// # Errors
    /// If the search fails or the request is invalid, whether or not it would be run.
    pub fn question(&self, engine: &Engine, request: Request, options: &AskOptions) -> Result<Question> {
        options.check()?;
        let AskOptions { top, by, decline_below } = *options;
        let text = prompt::question_of(&request)?.to_owned();
        check_query("question", &text)?;
        let request = prompt::with_defaults(request);
        let bans = TextBans::of(engine, &request)?;

        let passages = self.search(&text, &SearchOptions::default().with_top(top).with_by(by))?;
        let others = passages.iter().skip(1).take_while(|passage| passage.score >= decline_below).count();
        let sources = &passages[..passages.len().min(1 + others)];
        let mut sentences = cite::scored_sentences(&self.reranker()?, &text, sources)?;
        let relevance = sources.first().map_or(0.0, |best| cite::relevance(best, &sentences));
        let sources = if relevance >= decline_below { sources } else { &[] };
        let (request, given) = prompt::with_sources(engine, request, &text, sources)?;
        sentences.retain(|sentence| sentence.source < given);
        Ok(Question { text, request: (given > 0).then_some(request), passages, relevance, sentences, bans })
    }
}

impl Question {
    /// The request to run, with the sources in its prompt; `None` if the documents do not say.
    pub fn request(&self) -> Option<&Request> {
        self.request.as_ref()
    }

    /// The answer, given the text of that request's reply. A passage or a citation that holds something banned is
    /// left out.
    pub fn answer(&self, text: Option<&str>) -> Answer {
        let passages =
            self.passages.iter().filter(|passage| passage.is_allowed(&self.bans)).cloned().collect();
        let relevance = self.relevance;
        let Some(text) = text.filter(|_| self.request.is_some()) else {
            return Answer { relevance, passages, ..Answer::default() };
        };
        let (mut citations, support) = cite::cite(&self.text, text, &self.sentences);
        citations.retain(|citation| self.bans.allow(&citation.document) && self.bans.allow(&citation.quote));
        let weak = support < Answer::WEAK_BELOW;
        Answer { answer: Some(text.to_owned()), citations, support, weak, relevance, passages, reply: None }
    }

    /// [`answer`](Self::answer), for a reply's vote if it took one, and otherwise for its first choice.
    pub fn answer_of(&self, reply: Option<&Reply>) -> Answer {
        self.answer(
            reply.map(|reply| {
                reply.vote.as_ref().and_then(|vote| vote.answer.as_deref()).unwrap_or(reply.text())
            }),
        )
    }
}
