//! llguidance's parser, isolated: whatever goes wrong inside it fails one reply and no other.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use llguidance::Logger;
use llguidance::api::{GrammarInit, ParserLimits, TopLevelGrammar};
use llguidance::earley::lexerspec::LexerSpec;
use llguidance::earley::{self, BiasComputer, ParserRecognizer};
use pellucid_problem::excerpt;
use toktrie::{Recognizer, SimpleVob, TokTrie};

use crate::metered::MeteredMask;
use crate::token_set::TokenSet;
use crate::vocabulary::Vocabulary;
use crate::{Error, limits};

/// What the parser is made from.
pub(crate) enum Grammar {
    Json(serde_json::Value),
    /// JSON, by rules of our own making.
    Built(Box<(earley::Grammar, LexerSpec)>),
    Lark(String),
    /// Lark in which every lexeme is one character.
    Characters(String),
}

impl Grammar {
    fn limits(&self) -> ParserLimits {
        let usual = ParserLimits { verbose_errors: false, ..ParserLimits::default() };
        match self {
            // The fuel also pays for finding an ending, and each optional property is a few items.
            Self::Json(_) => ParserLimits {
                step_lexer_fuel: 4_000_000,
                max_items_in_row: 5 * limits::SCHEMA_PROPERTIES,
                step_max_items: 200_000,
                ..usual
            },
            Self::Built(_) => ParserLimits {
                initial_lexer_fuel: 4_000_000,
                step_lexer_fuel: 4_000_000,
                max_items_in_row: 20 * limits::SCHEMA_PROPERTIES,
                step_max_items: 2_000_000,
                ..usual
            },
            Self::Lark(_) => ParserLimits { step_lexer_fuel: 1_000_000, ..usual },
            Self::Characters(_) => ParserLimits { step_max_items: u32::MAX as usize, ..usual },
        }
    }
}

/// A grammar, and the place in it that the reply has reached.
pub(crate) struct Parser {
    vocabulary: Arc<Vocabulary>,
    is_metered: bool,
    /// The parser, or the reason it broke.
    earley: Result<earley::Parser, String>,
}

impl Parser {
    /// Compiles a grammar. The error is llguidance's message.
    pub fn new(vocabulary: &Arc<Vocabulary>, grammar: Grammar) -> Result<Self, String> {
        let (limits, is_metered) = (grammar.limits(), matches!(grammar, Grammar::Characters(_)));
        let source = match grammar {
            Grammar::Json(schema) => GrammarInit::Serialized(TopLevelGrammar::from_json_schema(schema)),
            Grammar::Built(built) => GrammarInit::Internal(built.0, built.1),
            Grammar::Lark(lark) | Grammar::Characters(lark) => {
                GrammarInit::Serialized(TopLevelGrammar::from_lark(lark))
            }
        };
        let silent = Logger::new(0, 0);
        let compiled =
            vocabulary.factory.create_parser_from_init_ext(source, silent, Default::default(), limits);
        let explain = |reason: String| match reason.contains("missing special token prefix") {
            true => "a grammar cannot name a control token such as `<|end|>`".into(),
            false => tidy(&reason),
        };
        let mut earley = compiled.map_err(|error| explain(format!("{error:#}")))?.parser;
        if earley.rollback(0).is_err() {
            return Err("`stop` and `max_tokens` are not supported inside a grammar; \
                        use the request fields of the same names"
                .into());
        }
        Ok(Self { vocabulary: Arc::clone(vocabulary), is_metered, earley: Ok(earley) })
    }

    /// llguidance counts the lexer's tables, but not its copy of the regexes or the slack of its lists.
    pub fn lexer_bytes(&self) -> usize {
        self.earley.as_ref().map_or(0, |earley| 2 * earley.lexer_stats().num_bytes)
    }

    /// A copy that shares the lexer, and with it the limit on the lexer's states.
    pub fn sibling(&self) -> Self {
        Self {
            vocabulary: Arc::clone(&self.vocabulary),
            is_metered: self.is_metered,
            earley: self.earley.clone(),
        }
    }

    /// The text tokens that may come next.
    pub fn mask(&mut self) -> Result<TokenSet, Error> {
        let vocabulary = Arc::clone(&self.vocabulary);
        let (slicer, metered) = (vocabulary.factory.slicer(), MeteredMask::new(vocabulary.trie()));
        let computer: &dyn BiasComputer = if self.is_metered { &metered } else { &*slicer };
        let allowed = self.run(|earley| {
            let allowed = earley.compute_bias(computer, &[]);
            if metered.ran_out() { Err(too_much_work("the grammar is too ambiguous")) } else { Ok(allowed) }
        })?;
        let mut mask = self.vocabulary.text_tokens.clone();
        mask.intersect(allowed.as_slice());
        Ok(mask)
    }

    pub fn push(&mut self, token: u32, bytes: &[u8]) -> Result<(), Error> {
        self.run(|earley| earley.apply_token(bytes, token).map(drop).map_err(|error| error.to_string()))
    }

    pub fn pop(&mut self, bytes: usize) -> Result<(), Error> {
        self.run(|earley| {
            earley.invalidate_bias_cache();
            earley.rollback(bytes).map_err(|error| error.to_string())
        })
    }

    pub fn is_accepting(&mut self) -> Result<bool, Error> {
        self.run(|earley| Ok(earley.is_accepting()))
    }

    /// Lets `explore` push and pop bytes, and then puts the parser back where it was.
    pub fn look_ahead<T>(&mut self, explore: impl FnOnce(&mut ParserRecognizer) -> T) -> Result<T, Error> {
        let vocabulary = Arc::clone(&self.vocabulary);
        self.run(|earley| {
            earley.compute_bias(&Refuel(vocabulary.trie()), b" ");
            Ok(earley.with_recognizer(|recognizer| {
                recognizer.trie_started("look_ahead");
                let found = explore(recognizer);
                recognizer.trie_finished();
                found
            }))
        })
    }

    /// Whether any byte can follow.
    pub fn can_go_on(&mut self) -> Result<bool, Error> {
        self.look_ahead(|recognizer| (0..u8::MAX).any(|byte| recognizer.byte_allowed(byte)))
    }

    /// The bytes, up to `most`, that have to come next if the reply goes on.
    pub fn forced_bytes(&mut self, most: usize) -> Result<Vec<u8>, Error> {
        self.look_ahead(|recognizer| {
            let mut forced = Vec::new();
            while forced.len() < most {
                let mut allowed = (0..u8::MAX).filter(|&byte| recognizer.byte_allowed(byte));
                let (Some(only), None) = (allowed.next(), allowed.next()) else { break };
                recognizer.try_push_byte(only);
                forced.push(only);
            }
            forced
        })
    }

    fn run<T>(&mut self, work: impl FnOnce(&mut earley::Parser) -> Result<T, String>) -> Result<T, Error> {
        let earley = self.earley.as_mut().map_err(|reason| Error::Failed(reason.clone()))?;
        let outcome = llguidance::panic_utils::catch_unwind(AssertUnwindSafe(|| {
            let result = work(earley);
            Ok(match earley.get_error() {
                Some(error) => Err(too_much_work(&error.message())),
                None => result,
            })
        }));
        outcome.unwrap_or_else(|panic| Err(panic.to_string())).map_err(|reason| {
            let reason = tidy(&reason);
            self.earley = Err(reason.clone());
            Error::Failed(reason)
        })
    }
}

impl Clone for Parser {
    /// A plain clone would share its lexer, and with it the limits that another reply has used up.
    fn clone(&self) -> Self {
        let earley = self.earley.as_ref().map(earley::Parser::deep_clone).map_err(String::clone);
        Self { vocabulary: Arc::clone(&self.vocabulary), is_metered: self.is_metered, earley }
    }
}

/// llguidance refills the lexer's fuel only when it computes a mask, so this is a mask that costs nothing.
/// Asking for it after a prefix leaves the cached real one alone.
struct Refuel<'a>(&'a TokTrie);

impl BiasComputer for Refuel<'_> {
    fn compute_bias(&self, _: &mut ParserRecognizer<'_>, _: &[u8]) -> SimpleVob {
        SimpleVob::new()
    }

    fn trie(&self) -> &TokTrie {
        self.0
    }
}

fn tidy(message: &str) -> String {
    excerpt(message.split("\n<backtrace>").next().unwrap_or(message).trim_end(), 600)
}

fn too_much_work(detail: &str) -> String {
    format!("one step takes too much work ({detail}); simplify the constraint")
}
