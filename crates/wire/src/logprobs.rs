//! Log-probabilities, in the chat form and in the older form of text completions.

use std::fmt::Write;
use std::ops::Range;

use pellucid_engine::{Echo, Logprob, Token};
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

/// The model's own log-probabilities, before any stage.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub(crate) struct Logprobs {
    /// Text completions have both forms, since only this one holds the tokens' bytes.
    content: Vec<TokenLogprob>,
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

/// The form of text completions: a list for each property.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
#[serde(default)] // For the schema: a chat has none of them.
struct Columns {
    tokens: Vec<String>,
    token_logprobs: Vec<Option<f64>>,
    /// The likeliest tokens, and the chosen one.
    #[schema(value_type = Vec<Option<Object>>)]
    top_logprobs: Vec<Option<Map<String, Value>>>,
    /// Where each token starts in the choice's text, in characters.
    text_offset: Vec<usize>,
}

pub(crate) fn entries(logprobs: &[Logprob]) -> Vec<TokenLogprob> {
    let entry = |entry: &Logprob| TokenLogprob {
        token: name(&entry.token),
        bytes: entry.token.bytes.clone(),
        logprob: entry.logprob,
        top_logprobs: (entry.top.iter())
            .map(|top| TopLogprob {
                token: name(&top.token),
                bytes: top.token.bytes.clone(),
                logprob: top.logprob,
            })
            .collect(),
    };
    logprobs.iter().map(entry).collect()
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
    token.bytes.iter().fold("bytes:".to_owned(), |mut name, byte| {
        let _ = write!(name, "\\x{byte:02x}");
        name
    })
}

impl Logprobs {
    pub fn chat(logprobs: &[Logprob]) -> Self {
        Self { content: entries(logprobs), columns: None }
    }

    /// Adds tokens in the form of text completions.
    pub fn extend_text(&mut self, logprobs: &[Logprob], cursor: &mut Cursor) {
        self.content.extend(entries(logprobs));
        let columns = self.columns.get_or_insert_default();
        for entry in logprobs {
            columns.tokens.push(name(&entry.token));
            columns.token_logprobs.push(entry.logprob);
            columns.text_offset.push(cursor.advance(&entry.token.bytes));
            columns.top_logprobs.push(entry.logprob.map(|chosen| {
                let mut top = Map::new();
                let tokens = entry.top.iter().map(|top| (&top.token, top.logprob));
                for (token, logprob) in tokens.chain([(&entry.token, chosen)]) {
                    top.entry(name(token)).or_insert(logprob.into());
                }
                top
            }));
        }
    }

    /// The prompt's tokens, if it has them, and a cursor at the end of its text.
    pub fn echo(echo: &Echo) -> (Option<Self>, Cursor) {
        let characters = echo.text.chars().count();
        let logprobs = echo.logprobs.as_deref().map(|tokens| {
            // The tokenizer may have put a BOS or a space before the text.
            let spelt: usize = tokens.iter().map(|entry| character_starts(&entry.token.bytes)).sum();
            let mut logprobs = Self::default();
            logprobs
                .extend_text(tokens, &mut Cursor { characters: 0, hidden: spelt.saturating_sub(characters) });
            logprobs
        });
        (logprobs, Cursor { characters, hidden: 0 })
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
    fn advance(&mut self, bytes: &[u8]) -> usize {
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
