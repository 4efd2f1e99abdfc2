//! llguidance's parser, fenced in: whatever goes wrong inside it fails one reply and no other.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::earley::{self, BiasComputer, ParserRecognizer};
use toktrie::{Recognizer, SimpleVob, TokTrie};

use crate::Error;
use crate::error::excerpt;
use crate::token_set::TokenSet;
use crate::vocabulary::Vocabulary;

/// A grammar, and the place in it that the reply has reached.
pub(crate) struct Parser {
    vocabulary: Arc<Vocabulary>,
    /// The parser, or the reason it broke.
    earley: Result<earley::Parser, String>,
}

impl Parser {
    /// Compiles a grammar. The error is llguidance's message.
    pub fn new(vocabulary: &Arc<Vocabulary>, grammar: TopLevelGrammar) -> Result<Self, String> {
        let compiled = vocabulary.factory.create_parser(grammar);
        let mut earley = compiled.map_err(|error| tidy(&format!("{error:#}")))?.parser;
        if earley.rollback(0).is_err() {
            return Err("`stop` and `max_tokens` are not supported inside a grammar; \
                        use the request fields of the same names"
                .into());
        }
        Ok(Self { vocabulary: Arc::clone(vocabulary), earley: Ok(earley) })
    }

    /// The text tokens that may come next.
    pub fn mask(&mut self) -> Result<TokenSet, Error> {
        let slicer = self.vocabulary.factory.slicer();
        let allowed = self.run(|earley| Ok(earley.compute_bias(&*slicer, &[])))?;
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
                Some(error) => {
                    Err(format!("one step takes too much work ({}); simplify it", error.message()))
                }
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
        Self { vocabulary: Arc::clone(&self.vocabulary), earley }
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
