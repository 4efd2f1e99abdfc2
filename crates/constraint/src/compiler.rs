//! From what a request asks for to a grammar that replies can share.

use std::sync::{Arc, OnceLock};

use pellucid_text::Tokenizer;
use serde::Serialize;
use serde_json::{Value, json};

use crate::ban::Bans;
use crate::cache::Cache;
use crate::limits::{CONSTRAINT_BYTES, UNICODE_CLASSES};
use crate::parser::Parser;
use crate::schema::{self, Compiled, Schema, ToolSchema};
use crate::token_set::TokenSet;
use crate::vocabulary::Vocabulary;
use crate::{BanList, BanSpec, Error, Guard, grammar, stack};

const CACHED_CONSTRAINTS: usize = 16;
const CACHED_TOOLS: usize = 1024;
const CACHED_BAN_LISTS: usize = 16;
/// Roughly what a schema holds for each byte of its text.
const BYTES_PER_SOURCE_BYTE: usize = 32;
/// From this size on, a copy of a lexer for each choice would outweigh all else that a reply holds.
const LARGE_LEXER: usize = 1 << 20;

/// What a reply has to be.
#[derive(Clone, Debug, Serialize)]
pub enum Spec {
    /// Any JSON object.
    JsonObject,
    /// A JSON value that a schema accepts.
    JsonSchema(Value),
    /// A whole match of a regex.
    Regex(String),
    /// A sentence of a grammar, in GBNF if its first rule is written with `::=` and otherwise in Lark.
    Grammar(String),
    /// One string of a list.
    Choice(Vec<String>),
    /// A span of this text, verbatim and not empty.
    QuoteFrom(String),
    /// `{"name": …, "arguments": …}` for one of the tools.
    ToolCall {
        /// The tools that may be called.
        tools: Vec<Tool>,
        /// The second key: `arguments`, or Llama 3's `parameters`.
        arguments_key: String,
    },
}

/// How a schema is read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Whether an object that lists `properties`, and says nothing of other keys, may have others.
    pub extra_keys: bool,
    /// Whether, as in 0.1, a range of integers that reaches from above -10 to 0 or more loses its negative ones.
    pub no_small_negatives: bool,
}

/// A function that the model may call.
#[derive(Clone, Debug, Serialize)]
pub struct Tool {
    /// The function's name.
    pub name: String,
    /// The schema of its arguments. `null` means that it takes none.
    pub parameters: Value,
}

/// Compiles constraints for one model, and remembers the latest few.
pub struct Compiler {
    tokenizer: Arc<Tokenizer>,
    eos: Arc<[u32]>,
    every_token: TokenSet,
    vocabulary: OnceLock<Result<Arc<Vocabulary>, Error>>,
    /// By their JSON text, because `Value`'s equality ignores the order of keys.
    constraints: Cache<Constraint>,
    tools: Cache<ToolSchema>,
    ban_lists: Cache<BanList>,
}

impl Compiler {
    /// A compiler for a model that ends its replies with any of `eos`. The costly part waits for the first
    /// constraint.
    pub fn new(tokenizer: Arc<Tokenizer>, eos: &[u32]) -> Self {
        let size = tokenizer.vocab_size();
        Self {
            eos: eos.iter().copied().filter(|&id| (id as usize) < size).collect(),
            every_token: TokenSet::matching(size, |_| true),
            tokenizer,
            vocabulary: OnceLock::new(),
            constraints: Cache::new(CACHED_CONSTRAINTS, |constraint, _| constraint.bytes()),
            tools: Cache::new(CACHED_TOOLS, |_, source| source * BYTES_PER_SOURCE_BYTE),
            ban_lists: Cache::new(CACHED_BAN_LISTS, |list, _| list.bytes()),
        }
    }

    /// Compiles a constraint, or says why it cannot be enforced.
    pub fn compile(&self, spec: &Spec, options: Options) -> Result<Arc<Constraint>, Error> {
        let text = measure(spec)?;
        let stack = stack::to_compile(text.len());
        self.constraints.get_or_make(format!("{options:?}{text}"), || {
            let constraint = stack::with_room(stack, || Constraint::new(spec, options, self.vocabulary()?))?;
            let lexer_bytes = constraint.parser.lexer_bytes();
            Ok(Constraint { lexer_bytes, source_bytes: text.len(), ..constraint })
        })
    }

    /// What can be enforced of a tool's parameters. If that is not all of them, a `strict` tool is refused, and
    /// any other has warnings.
    pub fn tool_schema(&self, tool: &Tool, strict: bool) -> Result<Arc<ToolSchema>, Error> {
        let make = |bytes| {
            let vocabulary = self.vocabulary()?;
            let compile = |schema: &Value| {
                measure(&Spec::JsonSchema(schema.clone()))?;
                schema::compile(schema, true, &vocabulary).map(drop)
            };
            stack::with_room(stack::to_compile(bytes), || ToolSchema::new(tool, strict, compile))
        };
        if schema::check_depth(&tool.parameters).is_err() {
            return make(0).map(Arc::new);
        }
        let key = json!([tool, strict]).to_string();
        let bytes = key.len();
        self.tools.get_or_make(key, || make(bytes))
    }

    /// As [`BanList::new`], but the rows of a job share one list.
    pub fn ban_list(&self, spec: &BanSpec) -> Result<Arc<BanList>, Error> {
        let key = serde_json::to_string(spec).map_err(|error| Error::Failed(error.to_string()))?;
        self.ban_lists.get_or_make(key, || BanList::new(spec))
    }

    /// A guard for one reply, at its first token, under all of `bans` and no constraint yet.
    pub fn guard(&self, bans: &[Arc<BanList>]) -> Result<Guard, Error> {
        let bans = Bans::new(bans, self.every_token.clone())?;
        Ok(Guard::new(Arc::clone(&self.tokenizer), Arc::clone(&self.eos), bans))
    }

    fn vocabulary(&self) -> Result<Arc<Vocabulary>, Error> {
        self.vocabulary.get_or_init(|| Vocabulary::new(&self.tokenizer, &self.eos).map(Arc::new)).clone()
    }
}

/// A compiled [`Spec`]. Replies work on copies of its parser, so none depends on what ran before.
pub struct Constraint {
    pub(crate) vocabulary: Arc<Vocabulary>,
    pub(crate) parser: Parser,
    pub(crate) kind: Kind,
    lexer_bytes: usize,
    source_bytes: usize,
}

/// What we know about a constraint beyond its grammar.
pub(crate) enum Kind {
    Json {
        schema: Box<Schema>,
        shortest: Arc<[u8]>,
    },
    /// The choices, sorted.
    Choice(Vec<String>),
    Quote,
    Other,
}

impl Constraint {
    fn new(spec: &Spec, options: Options, vocabulary: Arc<Vocabulary>) -> Result<Self, Error> {
        let (what, lark, kind) = match spec {
            Spec::JsonObject => return Self::json(&json!({"type": "object"}), options, vocabulary),
            Spec::JsonSchema(schema) => return Self::json(schema, options, vocabulary),
            Spec::ToolCall { tools, arguments_key } => {
                return Self::json(&schema::tool_call(tools, arguments_key)?, options, vocabulary);
            }
            Spec::Regex(regex) => ("regex", grammar::from_regex(regex)?, Kind::Other),
            Spec::Grammar(source) => ("grammar", grammar::from_lark_or_gbnf(source)?, Kind::Other),
            Spec::QuoteFrom(text) => ("text to quote from", grammar::from_quoted(text)?, Kind::Quote),
            Spec::Choice(choices) => {
                let mut sorted = choices.clone();
                sorted.sort();
                ("list of choices", grammar::from_choices(choices)?, Kind::Choice(sorted))
            }
        };
        let refuse = |reason| Error::constraint(format!("the {what} cannot be used: {reason}"));
        let mut parser = Parser::new(&vocabulary, lark).map_err(refuse)?;
        parser.mask().map_err(Error::before_reply)?;
        if !parser.is_accepting()? && !parser.can_go_on()? {
            return Err(refuse("no text matches it".into()));
        }
        Ok(Self { vocabulary, parser, kind, lexer_bytes: 0, source_bytes: 0 })
    }

    fn json(source: &Value, options: Options, vocabulary: Arc<Vocabulary>) -> Result<Self, Error> {
        let Compiled { mut schema, parser, shortest, .. } =
            schema::compile(source, options.extra_keys, &vocabulary)?;
        schema.no_small_negatives = options.no_small_negatives;
        let kind = Kind::Json { schema: Box::new(schema), shortest: shortest.into() };
        Ok(Self { vocabulary, parser, kind, lexer_bytes: 0, source_bytes: 0 })
    }

    /// Roughly the memory that it holds, and so the most that a copy of its parser starts with.
    pub fn bytes(&self) -> usize {
        self.lexer_bytes + self.source_bytes * BYTES_PER_SOURCE_BYTE
    }

    /// Whether guards that [share lexers](Guard::sharing_lexers) share this one's.
    pub fn is_large(&self) -> bool {
        self.bytes() >= LARGE_LEXER
    }

    /// Whether replies are JSON, and so close in time and are validated.
    pub fn is_json(&self) -> bool {
        self.schema().is_some()
    }

    /// What the user should know, such as a `format` that is not checked.
    pub fn warnings(&self) -> &[String] {
        self.schema().map_or(&[], |schema| &schema.warnings)
    }

    pub(crate) fn schema(&self) -> Option<&Schema> {
        match &self.kind {
            Kind::Json { schema, .. } => Some(schema),
            _ => None,
        }
    }
}

impl std::fmt::Debug for Constraint {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Constraint").field("is_json", &self.is_json()).finish_non_exhaustive()
    }
}

/// Checks the spec's depth and size, and returns it as JSON text.
fn measure(spec: &Spec) -> Result<String, Error> {
    match spec {
        Spec::JsonSchema(schema) => schema::check_depth(schema)?,
        Spec::ToolCall { tools, .. } => {
            tools.iter().try_for_each(|tool| schema::check_depth(&tool.parameters))?
        }
        _ => {}
    }
    let text = serde_json::to_string(spec).map_err(|error| Error::constraint(error.to_string()))?;
    let (bytes, classes) = (text.len(), unicode_classes(spec, &text));
    if bytes > CONSTRAINT_BYTES {
        let text = format!("the constraint takes {bytes} bytes, but the limit is {CONSTRAINT_BYTES}");
        return Err(Error::refusal(text, "shorten it"));
    }
    if classes > UNICODE_CLASSES {
        let found = format!("the constraint has {classes} Unicode classes such as `\\p{{L}}`");
        let text = format!("{found}, but the limit is {UNICODE_CLASSES}");
        return Err(Error::refusal(text, "use repetition or ranges such as `[a-z]` instead"));
    }
    Ok(text)
}

/// Counts escapes such as `\p{L}` in a spec's JSON text. In a schema `\w` and `\d` are ASCII, and cheap.
fn unicode_classes(spec: &Spec, text: &str) -> usize {
    let letters = match spec {
        Spec::Regex(_) | Spec::Grammar(_) => "pPwWdD",
        Spec::JsonSchema(_) | Spec::ToolCall { .. } => "pP",
        Spec::JsonObject | Spec::Choice(_) | Spec::QuoteFrom(_) => return 0,
    };
    text.split(r"\\").skip(1).filter(|escaped| escaped.starts_with(|letter| letters.contains(letter))).count()
}
