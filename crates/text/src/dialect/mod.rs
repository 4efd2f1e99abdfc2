//! How each family of models marks its thinking and its tool calls.
//!
//! A dialect is only a description. The engine writes a reply under it, and labels each token as it goes.

mod generic;
mod hermes;
mod llama3;

/// The dialects that a template can have, in the order in which they are tried.
const DIALECTS: &[&Dialect] = &[&hermes::DIALECT, &llama3::DIALECT];

/// Fixed text, in pieces that are each written as one token where the vocabulary has it. The first is its tag.
pub type Markup = &'static [&'static str];

/// One family's syntax for thinking and calls.
#[derive(Debug)]
pub struct Dialect {
    /// What requests and messages call it.
    pub name: &'static str,
    /// How thinking is marked.
    pub thinking: ThinkingSyntax,
    /// How calls are written.
    pub calls: CallSyntax,
    /// Whether a template's source asks for this dialect.
    recognizes: fn(&str) -> bool,
}

/// What stands around a block of thinking.
#[derive(Debug)]
pub struct ThinkingSyntax {
    /// Before it.
    pub open: Markup,
    /// After it.
    pub close: Markup,
}

/// What stands around a call.
#[derive(Debug)]
pub struct CallSyntax {
    /// Before a reply's first call. With none, an answer that opens with a brace is a call.
    pub open: Markup,
    /// A call is `{"name": …, arguments_key: …}`.
    pub arguments_key: &'static str,
    /// After each call.
    pub close: Markup,
    /// Before each later call, if a reply may have several.
    pub next: Option<Markup>,
}

impl ThinkingSyntax {
    /// `<think>` and `</think>`, which most families use.
    pub const THINK: Self = Self { open: &["<think>"], close: &["</think>"] };
}

impl Dialect {
    /// For a template that has no dialect, and for a prompt without a template.
    pub const GENERIC: &'static Self = &generic::DIALECT;

    pub(crate) fn of_template(source: &str) -> Option<&'static Self> {
        let source = source.replace('\\', "");
        DIALECTS.iter().copied().find(|dialect| (dialect.recognizes)(&source))
    }

    /// What stands for this dialect in a model's fingerprint.
    pub fn number(&self) -> u8 {
        (1..).zip(DIALECTS).find(|&(_, &dialect)| dialect == self).map_or(0, |(number, _)| number)
    }
}

impl PartialEq for Dialect {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// Whether a control token is a tag that counts as part of a reply's text wherever it stands.
pub(crate) fn is_shown_tag(token: &[u8]) -> bool {
    matches!(token, b"<think>" | b"</think>" | b"<tool_call>" | b"</tool_call>")
}
