//! One choice's reply so far, and what watches its text. All of it can be cut back.

use pellucid_sampler::{History, LoopDetector, Sample};
use pellucid_text::{Phase, StopStrings, Thinking};

use super::Recipe;
use super::outline::Section;

/// One token of the reply.
#[derive(Clone)]
pub(super) struct Entry {
    pub sample: Sample,
    /// Where it was written.
    pub section: Section,
    /// What it adds to the JSON of a call.
    pub json: Vec<u8>,
    /// Whether it is the last token of a call.
    pub closes_call: bool,
    /// The length of the thinking and free text with it.
    pub spoken: usize,
    /// The length of all the text with it.
    end: usize,
    /// How many bytes the stop strings had been looked for in, with it.
    scanned: usize,
}

/// What a token adds: to the whole text, to the thinking and free text, and to the JSON of a call.
pub(super) struct Texts<'a> {
    pub bytes: &'a [u8],
    pub spoken: &'a [u8],
    pub json: &'a [u8],
}

#[derive(Clone)]
pub(super) struct Transcript {
    /// The prompt, then the reply.
    tokens: Vec<u32>,
    pub entries: Vec<Entry>,
    pub text: Vec<u8>,
    pub loops: LoopDetector,
    /// The thinking and the free text, told apart.
    pub thinking: Thinking,
    stops: StopStrings,
}

impl Transcript {
    pub fn new(recipe: &Recipe) -> Self {
        Self {
            tokens: recipe.start().to_vec(),
            entries: Vec::new(),
            text: Vec::new(),
            loops: LoopDetector::default(),
            thinking: recipe.outline.thinking(),
            stops: recipe.stops.clone(),
        }
    }

    /// Tokens in the reply.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn history(&self) -> History<'_> {
        History::new(&self.tokens, self.tokens.len() - self.len())
    }

    /// What the token at `index` adds to the text, as far as the text still reaches.
    pub fn bytes_of(&self, index: usize) -> &[u8] {
        let clamp = |offset: usize| offset.min(self.text.len());
        &self.text[clamp(self.text_before(index))..clamp(self.entries[index].end)]
    }

    /// The free text after any thinking.
    pub fn answer(&self) -> &[u8] {
        self.thinking.settled(self.thinking.bytes_read()).1
    }

    /// Adds a token. Stop strings are looked for in what it adds to the answer, if `may_stop`.
    pub fn push(&mut self, sample: Sample, section: Section, texts: Texts, may_stop: bool) {
        let Texts { bytes, spoken, json } = texts;
        let answered = self.answer().len();
        self.text.extend(bytes);
        self.thinking.push(spoken);
        let added = if section == Section::Form { bytes.len() } else { self.answer().len() - answered };
        let added = &self.text[self.text.len() - if may_stop { added } else { 0 }..];
        self.stops.push(added);
        let scanned = self.scanned() + added.len();
        self.tokens.push(sample.token);
        self.loops.push(sample.token);
        let (spoken, end) = (self.thinking.bytes_read(), self.text.len());
        self.entries.push(Entry {
            sample,
            section,
            json: json.to_vec(),
            closes_call: false,
            spoken,
            end,
            scanned,
        });
    }

    pub fn close_call(&mut self) {
        if let Some(last) = self.entries.last_mut() {
            last.closes_call = true;
        }
    }

    /// Takes the `bytes` of a stop string off the end of the text.
    pub fn cut(&mut self, bytes: usize) {
        self.text.truncate(self.text.len() - bytes);
        if self.entries.last().is_some_and(|last| last.section != Section::Form) {
            self.thinking.truncate(self.thinking.bytes_read() - bytes);
        }
    }

    pub fn truncate(&mut self, keep: usize) {
        self.tokens.truncate(self.tokens.len() - self.len() + keep);
        self.text.truncate(self.text_before(keep));
        self.entries.truncate(keep);
        self.loops.truncate(keep);
        self.stops.truncate(self.scanned());
        self.thinking.truncate(self.entries.last().map_or(0, |entry| entry.spoken));
    }

    /// If a stop string has been found, how many bytes at the end go with it.
    pub fn stop_cut(&self) -> Option<usize> {
        self.stops.found().map(|_| self.stops.held())
    }

    /// How many of the first tokens no stop string can reach back into.
    pub fn clear_of_stops(&self) -> usize {
        let held = match self.entries.last().map(|entry| entry.section) {
            Some(Section::Text) if self.thinking.phase() == Phase::Undecided => self.text.len(),
            Some(Section::Call | Section::Markup(..)) => 0,
            _ => self.stops.held(),
        };
        self.entries.partition_point(|entry| entry.end + held <= self.text.len())
    }

    fn text_before(&self, index: usize) -> usize {
        self.entries[..index].last().map_or(0, |entry| entry.end)
    }

    fn scanned(&self) -> usize {
        self.entries.last().map_or(0, |entry| entry.scanned)
    }
}
