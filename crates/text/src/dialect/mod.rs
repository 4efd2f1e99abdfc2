//! How each family of models marks its thinking and its tool calls.
//!
//! A dialect is only a description. The engine writes a reply under it, and labels each token as it goes.

mod deepseek_r1;
mod gemma4;
mod generic;
mod harmony;
mod hermes;
mod lfm2;
mod llama3;
mod mistral;
mod mistral_list;
mod notation;
mod qwen_xml;

pub use self::notation::{Notation, Reading, Rule, Symbol};

/// Every dialect, in the order in which a template is tried for them.
pub const DIALECTS: &[&Dialect] = &[
    &hermes::DIALECT,
    &llama3::DIALECT,
    &qwen_xml::DIALECT,
    &gemma4::DIALECT,
    &mistral::DIALECT,
    &mistral_list::DIALECT,
    &lfm2::DIALECT,
    &harmony::DIALECT,
    &deepseek_r1::DIALECT,
    &generic::DIALECT,
];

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
    /// A template speaks this dialect if it writes one of these for a call to a tool named `probe`.
    in_probe: &'static [&'static str],
}

/// What stands around a block of thinking.
#[derive(Debug)]
pub struct ThinkingSyntax {
    /// Before it.
    pub open: Markup,
    /// After it.
    pub close: Markup,
    /// Before an answer. Where there is such a header, every part of a reply starts with one of its own.
    pub open_answer: Markup,
}

/// What stands around a call.
#[derive(Debug)]
pub struct CallSyntax {
    /// Before a reply's first call. With none, an answer that opens with a brace is a call.
    pub open: Markup,
    /// Another header that does the same.
    pub open_also: Markup,
    /// The name and the arguments.
    pub body: Body,
    /// After each call.
    pub close: Markup,
    /// Before each later call, if a reply may have several.
    pub next: Option<Markup>,
    /// Tags that end the turn after a call, besides the model's end tokens.
    pub ends: &'static [&'static str],
}

/// How a call's name and arguments are written.
#[derive(Debug)]
pub enum Body {
    /// `{"name": …, arguments_key: …}`.
    Json {
        /// The second key.
        arguments_key: &'static str,
    },
    /// In a [`Notation`] with these rules.
    Notation {
        /// Makes the rules.
        rules: fn() -> Vec<Rule>,
        /// Whether the model has learnt to write an object's keys in sorted order.
        sorts_keys: bool,
    },
}

impl ThinkingSyntax {
    /// `<think>` and `</think>`, which most families use.
    pub const THINK: Self = Self { open: &["<think>"], close: &["</think>"], open_answer: &[] };
}

impl CallSyntax {
    /// One call a reply, with nothing around it.
    const BARE: Self = Self {
        open: &[],
        open_also: &[],
        body: Body::Json { arguments_key: "arguments" },
        close: &[],
        next: None,
        ends: &[],
    };
}

impl Dialect {
    /// For a template that has no dialect, and for a prompt without a template.
    pub const GENERIC: &'static Self = &generic::DIALECT;

    /// The dialect with this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        DIALECTS.iter().copied().find(|dialect| dialect.name == name)
    }

    pub(crate) fn of_probe(rendering: &str) -> Option<&'static Self> {
        DIALECTS.iter().copied().find(|dialect| dialect.in_probe.iter().any(|text| rendering.contains(text)))
    }

    /// What release 0.1 made of a template's source. Fingerprints and stored runs depend on it, so it stays.
    pub(crate) fn legacy(source: &str) -> Option<&'static Self> {
        let source = source.replace('\\', "");
        let has = |text| source.contains(text);
        if has("<tool_call>") && has(r#""arguments""#) && !has("<function=") && !has("<arg_key>") {
            return Some(&hermes::DIALECT);
        }
        (has("<|start_header_id|>") && has(r#""parameters": "#)).then_some(&llama3::DIALECT)
    }

    /// What stands for a [legacy](crate::ChatTemplate::legacy_dialect) dialect in a model's fingerprint.
    pub fn number(&self) -> u8 {
        (1..)
            .zip([&hermes::DIALECT, &llama3::DIALECT])
            .find(|&(_, it)| it == self)
            .map_or(0, |(number, _)| number)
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
