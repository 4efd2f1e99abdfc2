//! Banned regexes, as one anchored DFA.

use pellucid_problem::{Problem, excerpt};
use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::primitives::StateID;
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};
use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};

use super::symbols::Symbols;
use super::{BanSpec, Progress};
use crate::Error;
use crate::grammar::syntax_error;
use crate::limits::{BAN_AUTOMATON_BYTES, BAN_BYTES, BAN_REGEXES};

pub(super) struct Regexes {
    dfa: dense::DFA<Vec<u32>>,
    symbols: Symbols,
}

impl Regexes {
    pub fn new(spec: &BanSpec) -> Result<Self, Error> {
        let count = spec.regexes.len();
        if count > BAN_REGEXES {
            let text = format!("{count} regexes are banned, but the limit is {BAN_REGEXES}");
            return Err(refusal(text, "ban plain strings as strings"));
        }
        let parsed = spec.regexes.iter().map(|regex| parse(regex, spec.case_sensitive));
        let parsed = parsed.collect::<Result<Vec<_>, _>>()?;
        let too_large = || {
            let text =
                format!("the banned regexes need an automaton of more than {BAN_AUTOMATON_BYTES} bytes");
            refusal(text, "use fewer of them, or lower their repetitions")
        };
        let symbols = Symbols::new(&parsed).ok_or_else(too_large)?;
        let simple: Vec<Hir> = parsed.into_iter().map(|regex| simplify(regex, &symbols)).collect();
        Ok(Self { dfa: build(&simple).ok_or_else(too_large)?, symbols })
    }

    /// The character as the DFA spells it.
    pub fn spelling(&self, char: char) -> char {
        self.symbols.stand_in(char)
    }

    /// The state for a match that starts after `previous`, or at the start of the text.
    pub fn start(&self, previous: Option<u8>) -> u32 {
        let config = start::Config::new().anchored(Anchored::Yes).look_behind(previous);
        self.dfa.start_state(&config).expect("the DFA is anchored and has no quit bytes").as_u32()
    }

    pub fn step(&self, state: u32, bytes: &[u8]) -> Progress {
        let mut state = StateID::new_unchecked(state as usize);
        for &byte in bytes {
            state = self.dfa.next_state(state, byte);
            if self.dfa.is_match_state(state) {
                return Progress::Matched;
            }
        }
        // The DFA reports a match one byte late, for the sake of `\b` and `$`. One that no next byte could
        // undo counts now, so that the blame falls on the token that completed it.
        let matches_before = |byte| self.dfa.is_match_state(self.dfa.next_state(state, byte));
        if self.dfa.is_dead_state(state) {
            Progress::Died
        } else if self.matches_at_end(state.as_u32()) && (0..=u8::MAX).all(matches_before) {
            Progress::Matched
        } else {
            Progress::Alive(state.as_u32())
        }
    }

    pub fn matches_at_end(&self, state: u32) -> bool {
        self.dfa.is_match_state(self.dfa.next_eoi_state(StateID::new_unchecked(state as usize)))
    }
}

fn refusal(text: String, remedy: &str) -> Error {
    Error::ban("ban_regex", Problem::new(text).remedy(remedy))
}

fn parse(regex: &str, case_sensitive: bool) -> Result<Hir, Error> {
    let refuse =
        |fault: &str, remedy| refusal(format!("the banned regex `{}` {fault}", excerpt(regex, 60)), remedy);
    let too_long = |bytes| format!("{bytes} bytes, but the limit is {BAN_BYTES}");
    if regex.len() > BAN_BYTES {
        return Err(refuse(&format!("has {}", too_long(regex.len())), "split it up"));
    }
    let parsed = regex_syntax::ParserBuilder::new().case_insensitive(!case_sensitive).build().parse(regex);
    let parsed =
        parsed.map_err(|error| refuse(&format!("is not valid: {}", syntax_error(&error)), "correct it"))?;
    match (parsed.properties().minimum_len(), parsed.properties().maximum_len()) {
        (None, _) => Err(refuse("matches nothing", "remove it")),
        (_, None) => Err(refuse("has no longest match", "write `{0,20}` for `*` and `{1,20}` for `+`")),
        (Some(0), _) => {
            Err(refuse("matches the empty string, and every reply contains that", "make it longer"))
        }
        (_, Some(longest)) if longest > BAN_BYTES => {
            Err(refuse(&format!("can match {}", too_long(longest)), "lower its repetitions"))
        }
        _ => Ok(parsed),
    }
}

/// The regex over stand-ins, and with ASCII word boundaries: a DFA cannot look at a whole character on each
/// side of one.
fn simplify(regex: Hir, symbols: &Symbols) -> Hir {
    let each = |parts: Vec<Hir>| parts.into_iter().map(|part| simplify(part, symbols)).collect();
    match regex.into_kind() {
        HirKind::Empty => Hir::empty(),
        HirKind::Literal(literal) => {
            let text: String =
                String::from_utf8_lossy(&literal.0).chars().map(|char| symbols.stand_in(char)).collect();
            Hir::literal(text.into_bytes())
        }
        HirKind::Class(Class::Unicode(class)) => Hir::class(Class::Unicode(symbols.class(&class))),
        HirKind::Class(ascii) => Hir::class(ascii),
        HirKind::Look(look) => Hir::look(match look {
            Look::WordUnicode => Look::WordAscii,
            Look::WordUnicodeNegate => Look::WordAsciiNegate,
            Look::WordStartUnicode => Look::WordStartAscii,
            Look::WordEndUnicode => Look::WordEndAscii,
            Look::WordStartHalfUnicode => Look::WordStartHalfAscii,
            Look::WordEndHalfUnicode => Look::WordEndHalfAscii,
            other => other,
        }),
        HirKind::Repetition(repetition) => {
            Hir::repetition(Repetition { sub: Box::new(simplify(*repetition.sub, symbols)), ..repetition })
        }
        HirKind::Capture(group) => simplify(*group.sub, symbols),
        HirKind::Concat(parts) => Hir::concat(each(parts)),
        HirKind::Alternation(options) => Hir::alternation(each(options)),
    }
}

/// `None` if the automaton outgrows the limit.
fn build(regexes: &[Hir]) -> Option<dense::DFA<Vec<u32>>> {
    let limit = Some(BAN_AUTOMATON_BYTES);
    let nfa_config = thompson::Config::new().which_captures(WhichCaptures::None).nfa_size_limit(limit);
    let nfa = thompson::Compiler::new().configure(nfa_config).build_many_from_hir(regexes).ok()?;
    let dfa_config = dense::Config::new()
        .start_kind(StartKind::Anchored)
        .match_kind(MatchKind::All)
        .accelerate(false)
        .dfa_size_limit(limit)
        .determinize_size_limit(limit);
    dense::Builder::new().configure(dfa_config).build_from_nfa(&nfa).ok()
}
