//! Tells what a template wrote from what its user did.
//!
//! Searching the input for control tokens is not enough: a template can join `<|im_` to `end|>`, or
//! lower the case of `<|IM_END|>`. So the template runs twice. The real input gives the text, exactly
//! as in transformers. A [masked](super::mask) input gives a twin of that text, in which every
//! character of the user's is a stand-in. A control token is real only if the twin spells it too.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::{Map, Value};

use super::Prompt;
use super::jinja::Jinja;
use super::mask::{self, Keywords};
use crate::{Error, Result, Tokenizer};

/// A template's variables.
pub(super) struct Input<'a> {
    pub user: &'a Map<String, Value>,
    /// The model's, such as `bos_token`, which may spell control tokens.
    pub own: &'a Map<String, Value>,
}

impl Input<'_> {
    pub fn variables(&self) -> Map<String, Value> {
        self.with(|_, value| value.clone())
    }

    fn with(&self, mut change: impl FnMut(&str, &Value) -> Value) -> Map<String, Value> {
        let mut variables = self.own.clone();
        variables.extend(self.user.iter().map(|(name, value)| (name.clone(), change(name, value))));
        variables
    }
}

/// A template that can say where its output came from.
#[derive(Debug)]
pub(super) struct Traced {
    real: Jinja,
    masked: Jinja,
    keywords: Keywords,
}

impl Traced {
    pub fn new(source: &str, compile: impl Fn(String, bool) -> Result<Jinja>) -> Result<Self> {
        Ok(Self {
            real: compile(source.to_owned(), false)?,
            masked: compile(mask::source(source), true).or_else(|_| compile(source.to_owned(), true))?,
            keywords: Keywords::of(source),
        })
    }

    pub fn render(&self, variables: &Map<String, Value>) -> Result<String> {
        self.real.render(variables)
    }

    /// Finds the user's text and the real control tokens in `text`, the rendering of `input`.
    pub fn trace(&self, input: &Input, text: String, tokenizer: &Tokenizer) -> Result<Prompt> {
        let masked = self.rewrite(input, |text| text.chars().map(mask::stand_in).collect());
        let twin = self.masked.render(&masked).unwrap_or_default();
        let (user_ranges, controls) = match align(&text, &twin) {
            Some(user_ranges) => {
                let controls = controls_outside(&text, &user_ranges, tokenizer);
                (user_ranges, controls)
            }
            None => self.trace_loosely(input, &text, &twin, tokenizer)?,
        };
        let control_ranges = controls.into_iter().map(|(range, _)| range).collect();
        Ok(Prompt { text, user_ranges, control_ranges, ..Prompt::default() })
    }

    /// For a template that sorts or escapes its input, so that the twin does not line up with the text.
    ///
    /// A third rendering masks only the control tokens that the input spells in full. Those that are
    /// left are real if the twin has the same ones, or if the input has nothing to make one from.
    fn trace_loosely(
        &self,
        input: &Input,
        text: &str,
        twin: &str,
        tokenizer: &Tokenizer,
    ) -> Result<(Vec<Range<usize>>, Vec<Control>)> {
        let ends = |token: &str| [token.chars().next(), token.chars().next_back()];
        let delimiters: HashSet<char> = tokenizer.special_spellings().flat_map(ends).flatten().collect();
        let mut could_forge = false;
        let defused = self.rewrite(input, |text| {
            could_forge |= text.contains(|character| delimiters.contains(&character));
            let mut starts = tokenizer.find_specials(text, |_| true).map(|(range, _)| range.start).peekable();
            let defuse =
                |(at, character)| starts.next_if_eq(&at).map_or(character, |_| mask::stand_in(character));
            text.char_indices().map(defuse).collect()
        });
        let typed = self.real.render(&defused).ok().and_then(|defused| align(text, &defused));
        let controls = controls_outside(text, &typed.unwrap_or_default(), tokenizer);
        let in_twin = controls_outside(twin, &[], tokenizer);

        let agree = controls.iter().map(|(_, id)| id).eq(in_twin.iter().map(|(_, id)| id));
        if could_forge && !agree && !controls.is_empty() {
            let problem = "the template reworks this input so that its own control tokens cannot be told \
                           from the input's text\n  remove what looks like part of a control token from the input";
            return Err(Error::Render(problem.into()));
        }
        let twin_gaps = gaps(twin, &in_twin).map(|gap| if agree { &twin[gap] } else { "" });
        let user_ranges =
            gaps(text, &controls).zip(twin_gaps.chain(std::iter::repeat(""))).flat_map(|(gap, twin)| {
                let text = &text[gap.clone()];
                let ranges =
                    align(text, twin).unwrap_or_else(|| difference(text, twin).into_iter().collect());
                ranges.into_iter().map(move |range| gap.start + range.start..gap.start + range.end)
            });
        Ok((user_ranges.collect(), controls))
    }

    fn rewrite(&self, input: &Input, mut rewrite: impl FnMut(&str) -> String) -> Map<String, Value> {
        input.with(|name, value| self.keywords.rewrite(name, value, &mut rewrite))
    }
}

/// Where a control token is, and its id.
type Control = (Range<usize>, u32);

fn controls_outside(text: &str, ranges: &[Range<usize>], tokenizer: &Tokenizer) -> Vec<Control> {
    tokenizer.find_specials(text, |token| !overlaps(ranges, token)).collect()
}

/// Whether `range` shares a byte with one of `ranges`, which are in order.
pub(super) fn overlaps(ranges: &[Range<usize>], range: &Range<usize>) -> bool {
    let next = ranges.partition_point(|other| other.end <= range.start);
    ranges.get(next).is_some_and(|other| other.start < range.end)
}

/// The stretches of `text` before, between and after `controls`.
fn gaps<'a>(text: &str, controls: &'a [Control]) -> impl Iterator<Item = Range<usize>> + 'a {
    let starts = std::iter::once(0).chain(controls.iter().map(|(range, _)| range.end));
    let ends = controls.iter().map(|(range, _)| range.start).chain([text.len()]);
    starts.zip(ends).map(|(start, end)| start..end)
}

/// The bytes of `text` that are stand-ins in `twin`, or `None` if the two differ in any other way.
fn align(text: &str, twin: &str) -> Option<Vec<Range<usize>>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    let mut twin = twin.chars();
    let mut in_user_text = false;
    for (at, character) in text.char_indices() {
        let (other, end) = (twin.next()?, at + character.len_utf8());
        if mask::likeness(other).is_some() {
            match ranges.last_mut().filter(|_| in_user_text) {
                Some(range) => range.end = end,
                None => ranges.push(at..end),
            }
            in_user_text = true;
        } else if other == character {
            in_user_text &= character.is_whitespace();
        } else {
            return None;
        }
    }
    twin.next().is_none().then_some(ranges)
}

/// What is left of `text` without the start and the end that it shares with `twin`.
fn difference(text: &str, twin: &str) -> Option<Range<usize>> {
    fn shared(pairs: impl Iterator<Item = (char, char)>) -> usize {
        pairs.take_while(|(one, other)| one == other).map(|(character, _)| character.len_utf8()).sum()
    }
    let start = shared(text.chars().zip(twin.chars()));
    let end = text.len() - shared(text.chars().rev().zip(twin.chars().rev()));
    (start < end).then_some(start..end)
}

impl Prompt {
    /// Fills in the ids, with control tokens at `control_ranges` and nowhere else.
    pub(super) fn encode(&mut self, tokenizer: &Tokenizer, bos: bool) {
        let controls = &self.control_ranges;
        self.ids = tokenizer.encode_guarded(&self.text, bos, |token| {
            controls.binary_search_by_key(&(token.start, token.end), |range| (range.start, range.end)).is_ok()
        });
    }

    /// Cuts the text, before it is encoded, to `len` bytes.
    pub(super) fn truncate(&mut self, len: usize) {
        self.text.truncate(len);
        self.control_ranges.retain(|range| range.end <= len);
        self.user_ranges.retain(|range| range.start < len);
        if let Some(last) = self.user_ranges.last_mut() {
            last.end = last.end.min(len);
        }
    }
}
