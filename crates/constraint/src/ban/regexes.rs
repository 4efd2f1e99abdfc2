//! Banned regexes, as one anchored DFA.

use pellucid_problem::{Problem, excerpt};
use std::sync::LazyLock;

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::primitives::StateID;
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};
use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind, Look, Repetition};

use super::symbols::Symbols;
use super::{BanSpec, Progress};
use crate::Error;
use crate::grammar::syntax_error;
use crate::limits::{BAN_AUTOMATON_BYTES, BAN_BYTES, BAN_REGEXES};

pub(super) struct Regexes {
    dfa: dense::DFA<Vec<u32>>,
    pub spelling: Spelling,
}

/// How the DFA spells characters. Its `\b` looks at one byte on each side, and knows only ASCII.
pub(super) struct Spelling {
    symbols: Symbols,
    /// Whether the letters and digits of other scripts are written between two `_`, so that they count as parts of
    /// words. A real `_` is then written as three.
    has_unicode_words: bool,
}

impl Regexes {
    pub fn bytes(&self) -> usize {
        self.dfa.memory_usage()
    }

    /// One automaton in which words are ASCII, and if that makes a difference, one in which they are Unicode's.
    pub fn new(spec: &BanSpec) -> Result<Vec<Self>, Error> {
        let count = spec.regexes.len();
        if count > BAN_REGEXES {
            let text = format!("{count} regexes are banned, but the limit is {BAN_REGEXES}");
            return Err(refusal(text, "ban plain strings as strings"));
        }
        let parsed = spec.regexes.iter().map(|regex| parse(regex, spec.case_sensitive));
        let mut parsed = parsed.collect::<Result<Vec<_>, _>>()?;
        let mut readings = vec![Self::reading(&parsed, false)];
        parsed.retain(|regex| regex.properties().look_set().contains_word_unicode());
        if !parsed.is_empty() && !spec.ascii_words {
            readings.push(Self::reading(&parsed, true));
        }
        readings.into_iter().collect::<Option<_>>().ok_or_else(|| {
            let text =
                format!("the banned regexes need an automaton of more than {BAN_AUTOMATON_BYTES} bytes");
            refusal(text, "use fewer of them, or lower their repetitions")
        })
    }

    /// `None` if the automaton outgrows the limit.
    fn reading(regexes: &[Hir], has_unicode_words: bool) -> Option<Self> {
        let word = has_unicode_words.then(|| regex_syntax::parse(r"\w").expect("it is a regex"));
        let spelling = Spelling { symbols: Symbols::new(regexes.iter().chain(&word))?, has_unicode_words };
        let simple: Vec<Hir> = regexes.iter().map(|regex| simplify(regex.clone(), &spelling)).collect();
        // Longer spellings take more states, and must not get a list refused that fits without them.
        let room = if has_unicode_words { 4 * BAN_AUTOMATON_BYTES } else { BAN_AUTOMATON_BYTES };
        Some(Self { dfa: build(&simple, room)?, spelling })
    }

    /// The state for a match that starts after `previous`, or at the start of the text.
    pub fn start(&self, previous: Option<char>) -> u32 {
        let last_byte = previous.and_then(|char| self.spelling.of(char, &mut [0; 6]).last().copied());
        let config = start::Config::new().anchored(Anchored::Yes).look_behind(last_byte);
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

impl Spelling {
    pub fn of<'a>(&self, char: char, buffer: &'a mut [u8; 6]) -> &'a [u8] {
        *buffer = [b'_'; 6];
        let length = self.symbols.stand_in(char).encode_utf8(&mut buffer[1..]).len();
        let is_wrapped =
            self.has_unicode_words && !char.is_ascii_alphanumeric() && regex_syntax::is_word_character(char);
        if is_wrapped { &buffer[..length + 2] } else { &buffer[1..=length] }
    }

    fn class(&self, class: &ClassUnicode) -> Hir {
        let stand_ins = |class: &ClassUnicode| Hir::class(Class::Unicode(self.symbols.class(class)));
        if !self.has_unicode_words {
            return stand_ins(class);
        }
        let (mut plain, mut wrapped) = (class.clone(), class.clone());
        plain.difference(&WRAPPED);
        wrapped.intersect(&WRAPPED);
        let wrapped = Hir::concat(vec![Hir::literal(*b"_"), stand_ins(&wrapped), Hir::literal(*b"_")]);
        Hir::alternation(vec![stand_ins(&plain), wrapped])
    }
}

/// The characters that [`Spelling`] may write between two `_`.
static WRAPPED: LazyLock<ClassUnicode> =
    LazyLock::new(|| match regex_syntax::parse(r"[\w--0-9A-Za-z]").map(Hir::into_kind) {
        Ok(HirKind::Class(Class::Unicode(class))) => class,
        _ => unreachable!("it is a class"),
    });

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
fn simplify(regex: Hir, spelling: &Spelling) -> Hir {
    let each = |parts: Vec<Hir>| parts.into_iter().map(|part| simplify(part, spelling)).collect();
    match regex.into_kind() {
        HirKind::Empty => Hir::empty(),
        HirKind::Literal(literal) => {
            let text = String::from_utf8_lossy(&literal.0);
            Hir::literal(
                text.chars().flat_map(|char| spelling.of(char, &mut [0; 6]).to_vec()).collect::<Vec<_>>(),
            )
        }
        HirKind::Class(Class::Unicode(class)) => spelling.class(&class),
        HirKind::Class(Class::Bytes(ascii)) => {
            ascii.to_unicode_class().map_or_else(Hir::fail, |class| spelling.class(&class))
        }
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
            Hir::repetition(Repetition { sub: Box::new(simplify(*repetition.sub, spelling)), ..repetition })
        }
        HirKind::Capture(group) => simplify(*group.sub, spelling),
        HirKind::Concat(parts) => Hir::concat(each(parts)),
        HirKind::Alternation(options) => Hir::alternation(each(options)),
    }
}

/// `None` if the automaton outgrows the limit.
fn build(regexes: &[Hir], most_bytes: usize) -> Option<dense::DFA<Vec<u32>>> {
    let limit = Some(most_bytes);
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
