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
    /// For each of the user's `messages`, the bytes of its content that are ours, and may do so too.
    pub markup: &'a [Vec<Range<usize>>],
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
        let in_twin = controls_outside(&twin, &[], tokenizer);
        let controls = match same_places(&text, &twin, &in_twin) {
            Some(controls) => controls,
            None => self.controls_by_count(input, &text, &in_twin, tokenizer)?,
        };

        let twin_gaps = gaps(&twin, &in_twin).filter(|_| in_twin.len() == controls.len());
        let twin_gaps = twin_gaps.map(|gap| &twin[gap]).chain(std::iter::repeat(""));
        let mut user_ranges = Vec::new();
        for (gap, twin) in gaps(&text, &controls).zip(twin_gaps) {
            let text = &text[gap.clone()];
            let ranges = align(text, twin).unwrap_or_else(|| difference(text, twin).into_iter().collect());
            user_ranges.extend(ranges.iter().map(|range| gap.start + range.start..gap.start + range.end));
        }
        let control_ranges = controls.into_iter().map(|(range, _)| range).collect();
        Ok(Prompt { text, user_ranges, control_ranges, ..Prompt::default() })
    }

    /// Finds the real control tokens when the twin has another length, as after some kinds of escaping.
    ///
    /// A third rendering masks only the control tokens that the input spells in full. Those that are
    /// left are real if the twin has the same ones, or if the input has nothing to make one from.
    fn controls_by_count(
        &self,
        input: &Input,
        text: &str,
        in_twin: &[Control],
        tokenizer: &Tokenizer,
    ) -> Result<Vec<Control>> {
        let ends = |token: &str| [token.chars().next(), token.chars().next_back()];
        let delimiters: HashSet<char> = tokenizer.special_spellings().flat_map(ends).flatten().collect();
        let mut could_forge = false;
        let defused = self.rewrite(input, |text| {
            could_forge |= text.contains(|character| delimiters.contains(&character));
            // Masking a token's last character leaves the text's place in a sorted list as it was.
            let mut ends = tokenizer.find_specials(text, |_| true).map(|(range, _)| range.end).peekable();
            let defuse = |(at, character): (usize, char)| {
                ends.next_if_eq(&(at + character.len_utf8())).map_or(character, |_| mask::stand_in(character))
            };
            text.char_indices().map(defuse).collect()
        });
        let typed = self.real.render(&defused).ok().and_then(|defused| align(text, &defused));
        let controls = controls_outside(text, &typed.unwrap_or_default(), tokenizer);

        let agree = controls.iter().map(|(_, id)| id).eq(in_twin.iter().map(|(_, id)| id));
        if could_forge && !agree && !controls.is_empty() {
            let problem = "the template reworks this input so that its own control tokens cannot be told \
                           from the input's text\n  remove what looks like part of a control token from the input";
            return Err(Error::Render(problem.into()));
        }
        Ok(controls)
    }

    fn rewrite(&self, input: &Input, mut rewrite: impl FnMut(&str) -> String) -> Map<String, Value> {
        let mut variables = input.own.clone();
        for (name, value) in input.user {
            variables.insert(name.clone(), self.keywords.rewrite(name, value, &mut rewrite));
        }
        for (index, markup) in input.markup.iter().enumerate().filter(|(_, markup)| !markup.is_empty()) {
            let content = input.user["messages"][index]["content"].as_str().unwrap_or_default();
            let (mut rewritten, mut done) = (String::new(), 0);
            for range in markup {
                rewritten += &(rewrite(&content[done..range.start]) + &content[range.clone()]);
                done = range.end;
            }
            variables["messages"][index]["content"] = (rewritten + &rewrite(&content[done..])).into();
        }
        variables
    }
}

/// Where a control token is, and its id.
type Control = (Range<usize>, u32);

fn controls_outside(text: &str, ranges: &[Range<usize>], tokenizer: &Tokenizer) -> Vec<Control> {
    tokenizer.find_specials(text, |token| !overlaps(ranges, token)).collect()
}

/// The twin's control tokens as ranges of `text`, if that is as long and has each in the same place.
fn same_places(text: &str, twin: &str, in_twin: &[Control]) -> Option<Vec<Control>> {
    let (mut controls, mut rest) = (Vec::new(), text.chars());
    let mut tokens = in_twin.iter();
    for gap in gaps(twin, in_twin) {
        twin[gap].chars().try_for_each(|_| rest.next().map(drop))?;
        if let Some((range, id)) = tokens.next() {
            let start = text.len() - rest.as_str().len();
            rest = rest.as_str().strip_prefix(&twin[range.clone()])?.chars();
            controls.push((start..start + range.len(), *id));
        }
    }
    rest.next().is_none().then_some(controls)
}

/// Whether `range` shares a byte with one of `ranges`, which are in order.
fn overlaps(ranges: &[Range<usize>], range: &Range<usize>) -> bool {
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
