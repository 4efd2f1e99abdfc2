//! Log-probabilities, in the chat form and in the older form of text completions.

use std::borrow::Cow;
use std::ops::Range;

use pellucid_engine::{Echo, Logprob, Token};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::packed::List;

/// The model's own log-probabilities, before any stage.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct Logprobs {
    /// Text completions have both forms, since only this one holds the tokens' bytes.
    #[serde(serialize_with = "Tokens::content")]
    #[schema(value_type = Vec<TokenLogprob>)]
    content: Tokens,
    #[serde(flatten)]
    #[schema(value_type = Columns)]
    columns: Option<Columns>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct TokenLogprob {
    token: String,
    bytes: Vec<u8>,
    /// Null for a prompt's first token.
    logprob: Option<f64>,
    top_logprobs: Vec<TopLogprob>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
struct TopLogprob {
    token: String,
    bytes: Vec<u8>,
    logprob: f64,
}

/// The form of text completions: a list for each property. A chat has none of them.
#[derive(Clone, Debug, Serialize, ToSchema)]
struct Columns {
    #[serde(serialize_with = "Tokens::names")]
    #[schema(value_type = Vec<String>, required = false)]
    tokens: Tokens,
    #[serde(serialize_with = "Tokens::logprobs")]
    #[schema(value_type = Vec<Option<f64>>, required = false)]
    token_logprobs: Tokens,
    /// The likeliest tokens, and the chosen one.
    #[serde(serialize_with = "Tokens::likeliest")]
    #[schema(value_type = Vec<Option<Object>>, required = false)]
    top_logprobs: Tokens,
    /// Where each token starts in the choice's text, in characters.
    #[serde(serialize_with = "Tokens::offsets")]
    #[schema(value_type = Vec<usize>, required = false)]
    text_offset: Tokens,
}

/// Runs of tokens, each with its place in the text. They are spelt only as they are written, so choices share an echo.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tokens(Vec<(List<Logprob>, Cursor)>);

impl Tokens {
    /// The prompt's tokens, if it has them, and a cursor at the end of its text.
    pub fn echo(echo: &Echo) -> (Self, Cursor) {
        let characters = echo.text.chars().count();
        let run = echo.logprobs.as_deref().map(|tokens| {
            // The tokenizer may have put a BOS or a space before the text.
            let spelt: usize = tokens.iter().map(|entry| character_starts(&entry.token.bytes)).sum();
            (List::whole(tokens), Cursor { characters: 0, hidden: spelt.saturating_sub(characters) })
        });
        (Self(Vec::from_iter(run)), Cursor { characters, hidden: 0 })
    }

    /// These, and then perhaps more that start at `cursor`.
    pub fn then(mut self, more: Option<List<Logprob>>, cursor: Cursor) -> Self {
        self.0.extend(more.map(|more| (more, cursor)));
        self
    }

    fn iter(&self) -> impl Iterator<Item = Cow<'_, Logprob>> {
        self.0.iter().flat_map(|(run, _)| run.iter())
    }

    fn content<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter().map(|it| entry(&it)))
    }

    fn names<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter().map(|entry| name(&entry.token)))
    }

    fn logprobs<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter().map(|entry| entry.logprob))
    }

    fn likeliest<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter().map(|entry| {
            let (mut top, chosen) = (Map::<String, Value>::new(), (&entry.token, entry.logprob?));
            for (token, logprob) in entry.top.iter().map(|top| (&top.token, top.logprob)).chain([chosen]) {
                top.entry(name(token)).or_insert(logprob.into());
            }
            Some(top)
        }))
    }

    fn offsets<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().flat_map(|(run, start)| {
            run.iter().scan(*start, |cursor, entry| Some(cursor.advance(&entry.token.bytes)))
        }))
    }
}

pub(crate) fn entries(logprobs: &[Logprob]) -> Vec<TokenLogprob> {
    logprobs.iter().map(entry).collect()
}

fn entry(entry: &Logprob) -> TokenLogprob {
    let top = entry.top.iter().map(|top| TopLogprob {
        token: name(&top.token),
        bytes: top.token.bytes.clone(),
        logprob: top.logprob,
    });
    TokenLogprob {
        token: name(&entry.token),
        bytes: entry.token.bytes.clone(),
        logprob: entry.logprob,
        top_logprobs: top.collect(),
    }
}

/// The first run of tokens that spells `text`. It is empty if there is none.
pub(crate) fn spelling(logprobs: &[Logprob], text: &str) -> Range<usize> {
    let (mut bytes, mut ends) = (Vec::new(), Vec::new());
    for entry in logprobs {
        bytes.extend_from_slice(&entry.token.bytes);
        ends.push(bytes.len());
    }
    let Some(start) = bytes.windows(text.len().max(1)).position(|it| it == text.as_bytes()) else {
        return 0..0;
    };
    ends.partition_point(|&end| end <= start)..ends.partition_point(|&end| end < start + text.len()) + 1
}

/// A token's text, or OpenAI's `bytes:\xf0\x9f` for part of a character, which keeps such tokens apart.
fn name(token: &Token) -> String {
    if str::from_utf8(&token.bytes).is_ok() {
        return token.text.clone();
    }
    let escaped: String = token.bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect();
    format!("bytes:{escaped}")
}

impl Logprobs {
    pub fn chat(logprobs: List<Logprob>) -> Self {
        Self { content: Tokens::default().then(Some(logprobs), Cursor::default()), columns: None }
    }

    /// In the form of text completions. `None` if no tokens were scored.
    pub fn text(content: Tokens) -> Option<Self> {
        let [tokens, token_logprobs, top_logprobs, text_offset] = std::array::from_fn(|_| content.clone());
        let columns = Some(Columns { tokens, token_logprobs, top_logprobs, text_offset });
        (!content.0.is_empty()).then_some(Self { content, columns })
    }
}

/// A place in a choice's text.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    characters: usize,
    /// Leading characters of the tokens that the text does not have.
    hidden: usize,
}

impl Cursor {
    /// Moves past a token, and gives the index of the character that its first byte belongs to.
    pub fn advance(&mut self, bytes: &[u8]) -> usize {
        let inside = bytes.first().is_some_and(|&byte| continues(byte));
        let offset = self.characters.saturating_sub(self.hidden + usize::from(inside));
        self.characters += character_starts(bytes);
        offset
    }
}

fn continues(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

fn character_starts(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| !continues(byte)).count()
}
