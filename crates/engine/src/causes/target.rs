//! The reply that is to be explained, and which of its tokens.

use std::collections::BTreeMap;
use std::ops::Range;

use pellucid_problem::{excerpt, grouped};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::request::refusal;
use crate::{Error, Result, Tokenizer};

/// A part of a reply: its text, or its first character or token and the one after its last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "it must be a text, [start, end] or {{\"tokens\": [from, to]}}")]
pub(super) enum Span {
    Text(String),
    Characters(Vec<usize>),
    Tokens { tokens: Vec<usize> },
}

/// A reply, in tokens and in text.
pub(super) struct Written {
    tokens: Vec<u32>,
    /// Where each token's bytes end in `whole`.
    ends: Vec<usize>,
    /// All that was written, with any thinking and tags.
    whole: String,
    /// The answer, and where it starts in `whole`.
    pub text: String,
    start: usize,
    /// How many of the first tokens were put there, and are not the model's to explain.
    lead_in: usize,
}

/// What is explained.
pub(super) struct Target {
    pub text: String,
    /// The reply up to the span's end.
    pub tokens: Vec<u32>,
    /// How many of the last of them are the span.
    pub scored: usize,
}

impl Written {
    /// `answer` is the reply's text, if that is known and is not all that the tokens spell.
    pub fn new(tokenizer: &Tokenizer, tokens: Vec<u32>, lead_in: usize, answer: Option<&str>) -> Self {
        let (whole, ends) = decoded(tokens.iter().map(|&id| tokenizer.text().reply_bytes(id)));
        let answer = answer.filter(|answer| !answer.is_empty());
        let found = answer.and_then(|answer| Some((answer.to_owned(), whole.rfind(answer)?)));
        let (text, start) = found.unwrap_or_else(|| (whole.clone(), 0));
        Self { tokens, ends, whole, text, start, lead_in }
    }

    /// How many tokens it has.
    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// The whole reply includes its thinking, which would otherwise stand in for the prompt.
    pub fn target(&self, span: Option<&Span>, field: Option<&str>) -> Result<Target> {
        let of_answer = |range: Range<usize>| {
            (self.text[range.clone()].to_owned(), self.start + range.start..self.start + range.end)
        };
        let (text, bytes) = match (span, field) {
            (Some(_), Some(_)) => {
                return Err(refusal("span", "and a field are both given\n  give one of them"));
            }
            (None, Some(pointer)) => of_answer(value_at(&self.text, pointer)?),
            (Some(Span::Characters(range)), None) => of_answer(characters(&self.text, range)?),
            (Some(Span::Tokens { tokens }), None) => return self.target_tokens(tokens),
            (Some(Span::Text(text)), None) => (text.clone(), self.find(text)?),
            (None, None) => (self.text.clone(), 0..self.start + self.text.len()),
        };
        if bytes.is_empty() {
            return Err(Error::invalid("reply", "the reply is empty, so there is nothing to explain"));
        }
        let first = self.ends.partition_point(|&end| end <= bytes.start).max(self.lead_in);
        let last = self.ends.partition_point(|&end| end < bytes.end).max(first);
        Ok(Target { text, tokens: self.tokens[..=last].to_vec(), scored: last + 1 - first })
    }

    /// These may have no text, as the token that ends a reply has none.
    fn target_tokens(&self, range: &[usize]) -> Result<Target> {
        let written = &self.ends[self.lead_in..];
        match *range {
            [from, to] if from < to && to <= written.len() => {
                let start = (self.lead_in + from).checked_sub(1).map_or(0, |before| self.ends[before]);
                let text =
                    String::from_utf8_lossy(&self.whole.as_bytes()[start..written[to - 1]]).into_owned();
                Ok(Target { text, tokens: self.tokens[..self.lead_in + to].to_vec(), scored: to - from })
            }
            _ => {
                let length = grouped(written.len());
                Err(refusal(
                    "span",
                    &format!("must have [from, to], in order, within the reply's {length} tokens"),
                ))
            }
        }
    }

    /// The first occurrence in the answer, or else in the thinking or the calls.
    fn find(&self, text: &str) -> Result<Range<usize>> {
        if text.is_empty() {
            return Err(refusal("span", "is empty\n  give a part of the reply, or leave it out"));
        }
        let in_answer = self.text.find(text).map(|at| self.start + at);
        let start = in_answer.or_else(|| self.whole.find(text)).ok_or_else(|| {
            let (text, reply) = (excerpt(text, 60), excerpt(&self.text, 300));
            refusal("span", &format!("is {text:?}, which is not in the reply\n  the reply is {reply:?}"))
        })?;
        Ok(start..start + text.len())
    }
}

/// The text of some tokens' bytes, with U+FFFD for what is not a character, and where each token ends in it.
fn decoded(tokens: impl Iterator<Item: AsRef<[u8]>>) -> (String, Vec<usize>) {
    let (mut bytes, mut ends) = (Vec::new(), Vec::new());
    for token in tokens {
        bytes.extend(token.as_ref());
        ends.push(bytes.len());
    }
    // For each count of bytes, how much of the text they make.
    let (mut text, mut made) = (String::new(), vec![0]);
    for chunk in bytes.utf8_chunks() {
        made.extend((1..=chunk.valid().len() + chunk.invalid().len()).map(|count| text.len() + count));
        text.push_str(chunk.valid());
        if !chunk.invalid().is_empty() {
            text.push(char::REPLACEMENT_CHARACTER);
            made.pop();
            made.push(text.len());
        }
    }
    (text, ends.into_iter().map(|end| made[end]).collect())
}

fn characters(text: &str, range: &[usize]) -> Result<Range<usize>> {
    let offset = |index: usize| text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(index);
    if let &[start, end] = range
        && let (Some(start), Some(end), true) = (offset(start), offset(end), start < end)
    {
        return Ok(start..end);
    }
    let length = grouped(text.chars().count());
    Err(refusal(
        "span",
        &format!("must be [start, end], with the start first, within the reply's {length} characters"),
    ))
}

/// The bytes of the value at a JSON Pointer, without a string's quotes. The JSON may stand among other text.
fn value_at(text: &str, pointer: &str) -> Result<Range<usize>> {
    let refuse = |fault: &str| {
        let (pointer, reply) = (excerpt(pointer, 60), excerpt(text, 300));
        refusal("field", &format!("is {pointer:?}, but the reply {fault}\n  the reply is {reply:?}"))
    };
    let document =
        |(at, _)| <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(&text[at..])).ok();
    let mut value = text.match_indices(['{', '[']).find_map(document).ok_or_else(|| refuse("is not JSON"))?;
    for segment in pointer.strip_prefix('/').unwrap_or(pointer).split('/').filter(|_| !pointer.is_empty()) {
        let key = segment.replace("~1", "/").replace("~0", "~");
        let member = || serde_json::from_str::<BTreeMap<String, &RawValue>>(value.get()).ok()?.remove(&key);
        let item = || {
            serde_json::from_str::<Vec<&RawValue>>(value.get()).ok()?.get(key.parse::<usize>().ok()?).copied()
        };
        value = member().or_else(item).ok_or_else(|| refuse("has no such value"))?;
    }
    let (start, length) = (value.get().as_ptr().addr() - text.as_ptr().addr(), value.get().len());
    let quotes = usize::from(value.get().starts_with('"') && length > 2);
    Ok(start + quotes..start + length - quotes)
}

#[cfg(test)]
mod tests {
    use super::{decoded, value_at};

    #[test]
    fn tokens_keep_their_places_around_stray_bytes() {
        let tokens: [&[u8]; 6] = [b"a\xc3", b"\xa9", b"\xff", b"b", b"\xe2", b"\x9c"];
        assert_eq!(decoded(tokens.into_iter()), ("aé\u{fffd}b\u{fffd}".to_owned(), vec![2, 3, 6, 7, 8, 10]));
    }

    #[test]
    fn a_pointer_leads_to_its_value_and_not_to_an_equal_one() {
        let text = "Here [sic]:\n{\"a\": 12, \"b/c\": [\"\", \"é\", 12]} done";
        let at = |pointer| value_at(text, pointer).map(|bytes| (bytes.start, &text[bytes]));
        assert_eq!(at("a"), Ok((18, "12")));
        assert_eq!(at("/b~1c/2"), Ok((40, "12")));
        assert_eq!([at("/b~1c/0").unwrap().1, at("/b~1c/1").unwrap().1], ["\"\"", "é"]);
        assert!(at("/b").is_err());
    }
}
