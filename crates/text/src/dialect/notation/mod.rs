//! A call that is not written in JSON, read as the JSON that it stands for.
//!
//! Schemas, bans and closing in time all work on `{"name":"…","arguments":{…}}`. A notation is a table of
//! rules that rewrites a model's text into that, byte by byte, and rewrites a JSON ending back into the
//! model's text. So every guarantee holds in every dialect, and none is built twice.

mod rules;

pub use self::rules::Rule;
pub(super) use self::rules::{
    LITERALS, Mode, NAME, TO_ARGUMENTS, Then, escapes, json_arguments, python_values, rule,
};
use crate::Tokenizer;

/// How deeply the values in a call may nest.
const DEPTH: usize = 64;

/// One unit of a model's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbol {
    /// A byte of a token.
    Byte(u8),
    /// A control token. The bytes that spell it are only text.
    Control(u32),
}

/// A dialect's rules, in one model's vocabulary.
#[derive(Debug)]
pub struct Notation {
    /// By mode.
    tables: Vec<Table>,
}

#[derive(Debug)]
struct Table {
    rules: Vec<Spelled>,
    /// Whether a rule starts with each byte.
    starts: [bool; 256],
}

#[derive(Debug)]
struct Spelled {
    text: Vec<Symbol>,
    json: Vec<u8>,
    then: Then,
}

/// A place in a call. It is a plain value, so going back to one costs nothing.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    mode: Mode,
    outer: [Mode; DEPTH],
    depth: u8,
    /// Text that has no JSON yet, because it may go on to be a rule's: that rule's index, and the length.
    held: (u8, u8),
}

/// Takes JSON, whole or not at all, and says whether it did. Which rule applies can depend on that.
type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> bool;

impl Reading {
    /// Whether the call is over.
    pub fn is_over(&self) -> bool {
        matches!(self.mode, Mode::End | Mode::More)
    }

    /// Whether the call is over, and its list goes on.
    pub fn list_goes_on(&self) -> bool {
        self.mode == Mode::More
    }

    /// Whether some of the text has no JSON yet.
    pub fn holds_text(&self) -> bool {
        self.held.1 > 0
    }
}

impl Notation {
    /// Spells the rules in a model's vocabulary.
    pub fn new(rules: Vec<Rule>, tokenizer: &Tokenizer) -> Self {
        let symbols = |piece: &String| match tokenizer.control_id(piece) {
            Some(id) => vec![Symbol::Control(id)],
            None => piece.bytes().map(Symbol::Byte).collect(),
        };
        let empty = |_| Table { rules: Vec::new(), starts: [false; 256] };
        let mut tables: Vec<_> = (0..=Mode::End as usize).map(empty).collect();
        for Rule { mode, text, json, then } in rules {
            let (table, text) =
                (&mut tables[mode as usize], text.iter().flat_map(symbols).collect::<Vec<_>>());
            if let Some(&Symbol::Byte(first)) = text.first() {
                table.starts[usize::from(first)] = true;
            }
            table.rules.push(Spelled { text, json: json.into_bytes(), then });
        }
        Self { tables }
    }

    /// Whether calls stand in a list, whose commas say if there is another.
    pub fn has_lists(&self) -> bool {
        !self.rules(Mode::Later).is_empty()
    }

    /// The place before a call.
    pub fn start(&self, is_first: bool) -> Reading {
        let mode = if is_first || !self.has_lists() { Mode::Start } else { Mode::Later };
        Reading { mode, outer: [Mode::End; DEPTH], depth: 0, held: (0, 0) }
    }

    /// The control tokens that a call can hold.
    pub fn controls(&self) -> impl Iterator<Item = u32> {
        let symbols = self.tables.iter().flat_map(|table| &table.rules).flat_map(|rule| &rule.text);
        symbols.filter_map(|&symbol| if let Symbol::Control(id) = symbol { Some(id) } else { None })
    }

    /// Inside a string: for each byte, whether it may stand for something other than itself.
    pub fn active_bytes(&self, at: &Reading) -> Option<&[bool; 256]> {
        let in_string = matches!(at.mode, Mode::Text | Mode::Quoted | Mode::SingleQuoted);
        (in_string && !at.holds_text()).then(|| &self.tables[at.mode as usize].starts)
    }

    /// Reads one symbol, and says whether it may stand there. If not, `at` is spoilt.
    pub fn read(&self, at: &mut Reading, symbol: Symbol, json: Sink) -> bool {
        let Table { rules, starts } = &self.tables[at.mode as usize];
        let held = self.held(at);
        if held.is_empty() && matches!(symbol, Symbol::Byte(byte) if !starts[usize::from(byte)]) {
            return self.copy(at, symbol, json)
                || (self.fall_through(at, json) && self.read(at, symbol, json));
        }
        let goes_on = |rule: &Spelled| {
            rule.text.len() > held.len() + 1 && rule.text[held.len()] == symbol && rule.text.starts_with(held)
        };
        match rules.iter().position(goes_on) {
            Some(index) => {
                at.held = (index as u8, at.held.1 + 1);
                true
            }
            None => self.resolve(at, &[held, &[symbol]].concat(), json),
        }
    }

    /// Reads the held text as if no rule's text went on from it.
    pub fn flush(&self, at: &mut Reading, json: Sink) -> bool {
        !at.holds_text() || (self.resolve(at, self.held(at), json) && self.flush(at, json))
    }

    /// The rest of each rule's text that the held text may be the start of.
    pub fn completions(&self, at: &Reading) -> impl Iterator<Item = &[Symbol]> {
        let held = self.held(at);
        self.rules(at.mode)
            .iter()
            .filter_map(move |rule| rule.text.strip_prefix(held).filter(|_| !held.is_empty()))
    }

    /// Text for the rest of a call, from a place that holds none. It may be read back as other JSON, since not
    /// every value can be written in every notation.
    pub fn write(&self, mut at: Reading, json: &[u8]) -> Option<Vec<Symbol>> {
        let (mut text, mut rest) = (Vec::new(), json.strip_suffix(b"}")?);
        while !at.is_over() {
            let rules = self.rules(at.mode).iter();
            let fitting =
                rules.filter(|rule| rest.starts_with(&rule.json)).rev().max_by_key(|rule| rule.json.len());
            let plain = rest.first().filter(|byte| at.mode.plain(byte).is_some_and(|json| !json.is_empty()));
            match (fitting, plain) {
                (Some(rule), _) if !rule.json.is_empty() || plain.is_none() => {
                    text.extend(&rule.text);
                    rest = &rest[rule.json.len()..];
                    self.apply(&mut at, rule, &mut |_| true).then_some(())?;
                }
                (_, plain) => {
                    text.push(Symbol::Byte(*plain?));
                    rest = &rest[1..];
                }
            }
        }
        rest.is_empty().then_some(text)
    }

    /// Changes the text of a call that ends its list, so that the list goes on.
    pub(crate) fn continue_list(&self, call: &mut Vec<Symbol>) {
        let text = |to: Mode| {
            let leads_there = |rule: &&Spelled| matches!(rule.then, Then::Go(mode) if mode == to);
            self.rules(Mode::AfterArguments).iter().find(leads_there).map(|rule| &rule.text)
        };
        if let (Some(end), Some(more)) = (text(Mode::End), text(Mode::More)) {
            call.truncate(call.len() - end.len());
            call.extend(more);
        }
    }

    fn rules(&self, mode: Mode) -> &[Spelled] {
        &self.tables[mode as usize].rules
    }

    fn held(&self, at: &Reading) -> &[Symbol] {
        let (index, len) = at.held;
        if len == 0 { &[] } else { &self.rules(at.mode)[usize::from(index)].text[..usize::from(len)] }
    }

    /// Reads text whose start is settled: as the longest rule that it starts with, or else as a plain byte.
    fn resolve(&self, at: &mut Reading, text: &[Symbol], json: Sink) -> bool {
        at.held = (0, 0);
        let fitting = self.rules(at.mode).iter().filter(|rule| text.starts_with(&rule.text));
        let longest = fitting.clone().map(|rule| rule.text.len()).max().filter(|&length| length > 0);
        let used = match longest {
            Some(length)
                if fitting
                    .filter(|rule| rule.text.len() == length)
                    .any(|rule| self.apply(at, rule, json)) =>
            {
                length
            }
            None if self.copy(at, text[0], json) => 1,
            _ if self.fall_through(at, json) => 0,
            _ => return false,
        };
        text[used..].iter().all(|&symbol| self.read(at, symbol, json))
    }

    fn copy(&self, at: &Reading, symbol: Symbol, json: Sink) -> bool {
        matches!(symbol, Symbol::Byte(byte) if at.mode.plain(&byte).is_some_and(json))
    }

    /// Applies the first rule without text whose JSON may stand here.
    fn fall_through(&self, at: &mut Reading, json: Sink) -> bool {
        self.rules(at.mode).iter().any(|rule| rule.text.is_empty() && self.apply(at, rule, json))
    }

    fn apply(&self, at: &mut Reading, rule: &Spelled, json: Sink) -> bool {
        let mut next = *at;
        let depth = usize::from(at.depth);
        match rule.then {
            Then::Go(mode) => next.mode = mode,
            Then::Enter(inner, after) if depth < DEPTH => {
                (next.mode, next.outer[depth], next.depth) = (inner, after, at.depth + 1);
            }
            Then::Leave if depth > 0 => (next.mode, next.depth) = (at.outer[depth - 1], at.depth - 1),
            Then::Enter(..) | Then::Leave => return false,
        }
        let is_taken = if next.is_over() { json(&[&rule.json[..], b"}"].concat()) } else { json(&rule.json) };
        if is_taken {
            *at = next;
        }
        is_taken
    }
}
