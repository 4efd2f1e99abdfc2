//! Reads a reply as it grows.
//!
//! Each part works on bytes, so no tokenization changes its result. Each takes time in proportion to
//! the reply, and can be cut back to an earlier length.

mod stop;
mod thinking;
mod tools;
mod utf8;

pub use self::stop::{StopScanner, StopStrings};
pub use self::thinking::{Phase, Thinking};
pub use self::tools::{ToolCalls, ToolFormat};
pub use self::utf8::Utf8Decoder;

/// A settled piece of a reply. No text in one is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    /// More of the thinking.
    Reasoning(String),
    /// More of the answer.
    Content(String),
    /// A tool call begins.
    Call {
        /// Counts the reply's calls from 0.
        index: usize,
        /// The tool.
        name: String,
    },
    /// More of a call's arguments, which join to a JSON object.
    Arguments {
        /// The call that they belong to.
        index: usize,
        /// The text that they grew by.
        delta: String,
    },
}

/// Turns the bytes of a reply that can no longer be taken back into [`Part`]s.
#[derive(Clone, Debug, Default)]
pub struct ReplyReader {
    thinking: Option<Thinking>,
    tools: Option<ToolCalls>,
    reasoning: Utf8Decoder,
    content: Utf8Decoder,
    /// How much of the thinking, and of the content after it, has been read.
    read: (usize, usize),
}

impl ReplyReader {
    /// A reader that splits off what it is given a part for. With neither, everything is content.
    pub fn new(thinking: Option<Thinking>, tools: Option<ToolCalls>) -> Self {
        Self { thinking, tools, ..Self::default() }
    }

    /// Reads more of the reply, and returns what that settles.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Part> {
        self.advance(bytes, false)
    }

    /// Ends the reply, and returns what was held back.
    pub fn finish(&mut self) -> Vec<Part> {
        self.advance(&[], true)
    }

    fn advance(&mut self, bytes: &[u8], ended: bool) -> Vec<Part> {
        let mut parts = Vec::new();
        let mut content = bytes;
        if let Some(thinking) = &mut self.thinking {
            thinking.push(bytes);
            let (thought, answer) = if ended { thinking.finished() } else { thinking.settled() };
            let thought_ended = ended || thinking.phase() == Phase::Answering;
            parts.extend(
                decode(&mut self.reasoning, &thought[self.read.0..], thought_ended).map(Part::Reasoning),
            );
            content = &answer[self.read.1..];
            self.read = (thought.len(), answer.len());
        }
        match &mut self.tools {
            Some(tools) => {
                parts.extend(tools.push(content));
                if ended {
                    parts.extend(tools.finish());
                }
            }
            None => parts.extend(decode(&mut self.content, content, ended).map(Part::Content)),
        }
        parts
    }
}

fn decode(decoder: &mut Utf8Decoder, bytes: &[u8], ended: bool) -> Option<String> {
    let mut text = decoder.push(bytes);
    if ended {
        text += &decoder.finish();
    }
    Some(text).filter(|text| !text.is_empty())
}

/// Whether `token` is a tag that gives a reply its structure.
pub(crate) fn is_marker(token: &[u8]) -> bool {
    [Thinking::OPEN, Thinking::CLOSE, tools::HERMES_OPEN, tools::HERMES_CLOSE]
        .iter()
        .any(|marker| marker.as_bytes() == token)
}
