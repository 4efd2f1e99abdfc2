//! Strings, regexes and token ids that a reply never contains.
//!
//! Matching is on the characters that the reply's bytes decode to, so no tokenization gets around it. Each
//! character starts a candidate match in each automaton, and the candidates that are still alive say both
//! how much text to hold back and where a finished match began.

mod regexes;
mod scanner;
mod strings;
mod symbols;

use std::sync::Arc;

pub(crate) use scanner::{Found, Scanner};

use crate::Error;
use crate::token_set::TokenSet;
use regexes::Regexes;
use strings::Strings;

/// What a reply must not contain.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct BanSpec {
    /// Strings, which are banned inside words as well.
    pub strings: Vec<String>,
    /// Regexes that have a longest match. One with `\b` bans what it matches by ASCII's words or by Unicode's.
    pub regexes: Vec<String>,
    /// Tokens. Their text can still be spelled with others.
    pub token_ids: Vec<u32>,
    /// Otherwise case is ignored, by Unicode's simple folding.
    pub case_sensitive: bool,
    /// Whether `\b` goes by ASCII's words alone.
    pub ascii_words: bool,
}

/// A compiled [`BanSpec`]. It belongs to no model, and a guard can take several.
pub struct BanList {
    automata: Vec<Arc<Automaton>>,
    token_ids: Vec<u32>,
}

impl BanList {
    /// Compiles the bans, or says which of them cannot be enforced.
    pub fn new(spec: &BanSpec) -> Result<Self, Error> {
        let mut automata = Vec::new();
        if !spec.strings.is_empty() {
            automata.push(Arc::new(Automaton::Strings(Box::new(Strings::new(spec)?))));
        }
        if !spec.regexes.is_empty() {
            let readings = Regexes::new(spec)?.into_iter();
            automata.extend(readings.map(|regexes| Arc::new(Automaton::Regexes(Box::new(regexes)))));
        }
        Ok(Self { automata, token_ids: spec.token_ids.clone() })
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        let bytes = |automaton: &Arc<Automaton>| match &**automaton {
            Automaton::Strings(strings) => strings.bytes(),
            Automaton::Regexes(regexes) => regexes.bytes(),
        };
        self.automata.iter().map(bytes).sum::<usize>() + size_of_val(self.token_ids.as_slice())
    }

    /// Whether a whole text holds one of the banned strings, or a match of one of the regexes.
    pub fn occurs_in(&self, text: &str) -> bool {
        let bans = Bans { automata: self.automata.clone(), usable: TokenSet::empty(0), has_token_ids: false };
        let mut scanner = Scanner::default();
        scanner.push(&bans, text.as_bytes()).and_then(|()| scanner.check_end(&bans)).is_err()
    }
}

impl std::fmt::Debug for BanList {
    /// A server's list is secret, so it stays out of logs.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("BanList").finish_non_exhaustive()
    }
}

enum Automaton {
    Strings(Box<Strings>),
    Regexes(Box<Regexes>),
}

/// What one more character does to a candidate match.
enum Progress {
    Died,
    /// The automaton's next state.
    Alive(u32),
    Matched,
}

/// All the lists in force for one reply.
pub(crate) struct Bans {
    automata: Vec<Arc<Automaton>>,
    /// The tokens that are not banned by id.
    pub usable: TokenSet,
    pub has_token_ids: bool,
}

impl Bans {
    pub fn new(lists: &[Arc<BanList>], every_token: TokenSet) -> Result<Self, Error> {
        let token_ids = || lists.iter().flat_map(|list| &list.token_ids).copied();
        if let Some(id) = token_ids().find(|&id| !every_token.contains(id)) {
            let size: u32 = every_token.0.iter().map(|word| word.count_ones()).sum();
            let message = format!("the token id {id} is banned, but this model's ids are below {size}");
            return Err(Error::ban("ban_token_ids", message));
        }
        let mut usable = every_token;
        token_ids().for_each(|id| usable.remove(id));
        let automata = lists.iter().flat_map(|list| &list.automata).cloned().collect();
        Ok(Self { automata, usable, has_token_ids: token_ids().next().is_some() })
    }

    pub fn is_empty(&self) -> bool {
        !self.covers_text() && !self.has_token_ids
    }

    pub fn covers_text(&self) -> bool {
        !self.automata.is_empty()
    }
}
