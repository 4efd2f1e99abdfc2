use std::ops::Range;

use crate::ThinkingSyntax;

/// Where in its reply a model is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// So far there is only whitespace, and perhaps the start of the opening tag.
    Undecided,
    /// Inside the thinking block.
    Thinking,
    /// After the thinking block, or in a reply that has none.
    Answering,
}

/// Splits a growing reply into its thinking and its content.
///
/// It reads bytes, so the tags may be special tokens, added tokens or plain text. Only a tag at
/// the very start opens a block. The line breaks around the tags belong to neither part.
#[derive(Clone, Debug)]
pub struct Thinking {
    /// The one that opens a block, and the one that closes it.
    tags: [&'static str; 2],
    reply: Vec<u8>,
    /// The split before the first byte, and after each up to the start of the content.
    splits: Vec<Split>,
}

#[derive(Clone, Debug)]
enum Split {
    Opening { matched: usize },
    Inside { thought: Range<usize>, matched: usize },
    Closed { thought: Range<usize> },
    Content { thought: Range<usize>, start: usize },
}

impl Thinking {
    /// Starts a reply that may think, inside a thinking block if the prompt ended in one.
    pub fn new(syntax: &ThinkingSyntax, opened_by_prompt: bool) -> Self {
        let split = if opened_by_prompt {
            Split::Inside { thought: 0..0, matched: 0 }
        } else {
            Split::Opening { matched: 0 }
        };
        Self { tags: [syntax.open[0], syntax.close[0]], reply: Vec::new(), splits: vec![split] }
    }

    /// Starts a reply that is all content.
    pub fn none() -> Self {
        Self { tags: [""; 2], reply: Vec::new(), splits: vec![Split::Content { thought: 0..0, start: 0 }] }
    }

    /// How many bytes have been read.
    pub fn bytes_read(&self) -> usize {
        self.reply.len()
    }

    /// Reads more of the reply.
    pub fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if let Some(next) = self.split().after(byte, self.reply.len(), self.tags) {
                self.splits.push(next);
            }
            self.reply.push(byte);
        }
    }

    /// Forgets all but the first `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.reply.truncate(len);
        self.splits.truncate(self.reply.len() + 1);
    }

    /// Where the reply has got to.
    pub fn phase(&self) -> Phase {
        match self.split() {
            Split::Opening { .. } => Phase::Undecided,
            Split::Inside { .. } => Phase::Thinking,
            Split::Closed { .. } | Split::Content { .. } => Phase::Answering,
        }
    }

    /// The thinking and the content in the first `len` bytes, without what may yet turn out to be a tag.
    /// Both only grow with `len`.
    pub fn settled(&self, len: usize) -> (&[u8], &[u8]) {
        match &self.splits[len.min(self.splits.len() - 1)] {
            Split::Opening { .. } => (&[], &[]),
            Split::Inside { thought, .. } | Split::Closed { thought } => (&self.reply[thought.clone()], &[]),
            Split::Content { thought, start } => (&self.reply[thought.clone()], &self.reply[*start..len]),
        }
    }

    /// The thinking and the content if the reply ends here, where half a tag is only text.
    pub fn finished(&self) -> (&[u8], &[u8]) {
        match self.split() {
            Split::Opening { .. } => (&[], &self.reply),
            Split::Inside { thought, .. } => (&self.reply[thought.start..], &[]),
            _ => self.settled(self.reply.len()),
        }
    }

    fn split(&self) -> &Split {
        &self.splits[self.splits.len() - 1]
    }
}

impl Split {
    /// The split once `byte` has come at position `at`, or `None` when no byte can change it.
    fn after(&self, byte: u8, at: usize, tags: [&str; 2]) -> Option<Self> {
        let [open, close] = tags.map(str::as_bytes);
        let line_break = matches!(byte, b'\n' | b'\r');
        Some(match self.clone() {
            Self::Opening { matched: 0 } if byte.is_ascii_whitespace() => Self::Opening { matched: 0 },
            Self::Opening { matched } if byte != open[matched] => Self::Content { thought: 0..0, start: 0 },
            Self::Opening { matched } if matched + 1 < open.len() => Self::Opening { matched: matched + 1 },
            Self::Opening { .. } => Self::Inside { thought: at + 1..at + 1, matched: 0 },
            Self::Inside { thought, matched } if byte == close[matched] => match matched + 1 {
                matched if matched < close.len() => Self::Inside { thought, matched },
                _ => Self::Closed { thought },
            },
            Self::Inside { mut thought, matched } => {
                if matched > 0 {
                    thought.end = at;
                }
                if line_break && thought.is_empty() {
                    thought = at + 1..at + 1;
                } else if !line_break && byte != close[0] {
                    thought.end = at + 1;
                }
                Self::Inside { thought, matched: usize::from(byte == close[0]) }
            }
            Self::Closed { thought } if line_break => Self::Closed { thought },
            Self::Closed { thought } => Self::Content { thought, start: at },
            Self::Content { .. } => return None,
        })
    }
}
