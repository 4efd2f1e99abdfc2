//! Writes cases as a grammar. Each string or number is one lexeme, and each object or array a few rules.

mod arrays;
mod numbers;
mod objects;

use std::collections::HashMap;

use llguidance::api::SkipSpec;
use llguidance::derivre::{ExprRef, RegexAst};
use llguidance::earley::lexerspec::LexerSpec;
use llguidance::earley::{self, SymIdx, SymbolProps};

use super::WHITESPACE;
use super::cases::{Case, Solver, Term};
use super::regexes::Regexes;
use super::rules::Kind;
use crate::Error;
use crate::parser::Grammar;

/// The parser numbers its symbols in 16 bits.
const MOST_SYMBOLS: usize = 60_000;
/// The states of one object or array, past which its counts are left to the validator.
const MOST_STATES: usize = 4000;

/// What a grammar is like.
#[derive(Default)]
pub(super) struct Traits {
    /// It allows invalid documents too.
    pub needs_validator: bool,
    pub has_unique_items: bool,
    /// It leaves out keys that the schema would allow.
    pub closes_objects: bool,
    /// The items that some array has to contain.
    pub sought_items: Vec<Vec<Term>>,
}

/// The grammar of the values that meet `terms`.
pub(super) fn grammar(solver: &mut Solver, terms: &[Term]) -> Result<(Grammar, Traits), Error> {
    let mut lexer = LexerSpec::new().expect("a lexer can be empty");
    let whitespace = SkipSpec::once(RegexAst::Regex(WHITESPACE.into()));
    lexer.setup_lexeme_class_with_skip(whitespace).expect("the whitespace is a regex");
    let mut grammar = earley::Grammar::new(None);
    let start = grammar.fresh_symbol_ext("start", SymbolProps { is_start: true, ..SymbolProps::default() });
    let mut emitter = Emitter {
        solver,
        grammar,
        lexer,
        traits: Traits::default(),
        values: HashMap::new(),
        waiting: vec![(start, terms.to_vec())],
        lexemes: HashMap::new(),
        choices: HashMap::new(),
        stars: HashMap::new(),
    };
    while let Some((symbol, terms)) = emitter.waiting.pop() {
        emitter.define(symbol, &terms);
        if emitter.solver.ran_out() || emitter.grammar.num_symbols() > MOST_SYMBOLS {
            let text =
                "the schema has too many cases once its `allOf`, `anyOf` and `oneOf` are multiplied out";
            return Err(Error::refusal(text, "simplify it, or split the request in several"));
        }
    }
    Ok((Grammar::Built(Box::new((emitter.grammar, emitter.lexer))), emitter.traits))
}

struct Emitter<'s, 'a> {
    solver: &'s mut Solver<'a>,
    grammar: earley::Grammar,
    lexer: LexerSpec,
    traits: Traits,
    /// The symbol for each list of terms, and those that have no rules yet.
    values: HashMap<Vec<Term>, SymIdx>,
    waiting: Vec<(SymIdx, Vec<Term>)>,
    /// Equal parts are made once, so cases that end alike share their rules.
    lexemes: HashMap<ExprRef, SymIdx>,
    choices: HashMap<Vec<Vec<SymIdx>>, SymIdx>,
    stars: HashMap<SymIdx, SymIdx>,
}

impl<'a> Emitter<'_, 'a> {
    /// The symbol for a value, unless there is no such value.
    fn value(&mut self, terms: &[Term]) -> Option<SymIdx> {
        let terms = self.solver.simplified(terms);
        if self.solver.is_impossible(&terms) {
            return None;
        }
        if let Some(&known) = self.values.get(&terms) {
            return Some(known);
        }
        let symbol = self.symbol();
        self.values.insert(terms.clone(), symbol);
        self.waiting.push((symbol, terms));
        Some(symbol)
    }

    fn define(&mut self, symbol: SymIdx, terms: &[Term]) {
        let (mut scalars, mut rules) = (Vec::new(), Vec::new());
        for case in self.solver.cases(terms).unwrap_or_default().iter() {
            self.traits.needs_validator |= case.needs_validator;
            match case.kind {
                Kind::Null => scalars.push(self.regexes().literals(["null"])),
                Kind::True => scalars.push(self.regexes().literals(["true"])),
                Kind::False => scalars.push(self.regexes().literals(["false"])),
                Kind::Number => scalars.push(numbers::language(&case.numbers, &mut self.regexes())),
                Kind::String => {
                    let language = self.strings(case);
                    scalars.push(self.regexes().quoted(language));
                }
                Kind::Array => rules.extend(self.array(case).map(|rest| vec![self.literal("["), rest])),
                Kind::Object => rules.extend(self.object(case).map(|rest| vec![self.literal("{"), rest])),
            }
            if self.solver.ran_out() || self.grammar.num_symbols() > MOST_SYMBOLS {
                return;
            }
        }
        // With no rules at all, the symbol is the lexeme that nothing matches.
        if !scalars.is_empty() || rules.is_empty() {
            let scalar = self.regexes().or(scalars);
            rules.push(vec![self.lexeme(scalar)]);
        }
        self.add_rules(symbol, rules);
    }

    fn strings(&mut self, case: &Case<'a>) -> ExprRef {
        let patterns = &self.solver.rules.patterns;
        case.strings.language(case.size, patterns, &mut self.regexes())
    }

    /// From `min` to `max` of `item`, in a number of rules that grows with their logarithm.
    fn repeat(&mut self, item: SymIdx, min: usize, max: usize) -> SymIdx {
        let more = if max == usize::MAX { self.star(item) } else { self.at_most(item, max - min) };
        let mut rule = vec![more];
        let (mut block, mut left) = (item, min);
        while left > 0 {
            rule.extend((left % 2 == 1).then_some(block));
            (block, left) = (self.sequence(vec![block, block]), left / 2);
        }
        rule.reverse();
        self.sequence(rule)
    }

    fn at_most(&mut self, item: SymIdx, count: usize) -> SymIdx {
        if count == 0 {
            return self.sequence(Vec::new());
        }
        if count.is_multiple_of(2) {
            let fewer = self.at_most(item, count - 1);
            return self.make(vec![Vec::new(), vec![item, fewer]]);
        }
        let pair = self.sequence(vec![item, item]);
        let pairs = self.at_most(pair, count / 2);
        self.make(vec![vec![pairs], vec![pairs, item]])
    }

    /// Recursion to the left costs an Earley parser nothing.
    fn star(&mut self, item: SymIdx) -> SymIdx {
        if let Some(&known) = self.stars.get(&item) {
            return known;
        }
        let star = self.symbol();
        self.add_rules(star, vec![Vec::new(), vec![star, item]]);
        self.stars.insert(item, star);
        star
    }

    fn sequence(&mut self, parts: Vec<SymIdx>) -> SymIdx {
        self.make(vec![parts])
    }

    fn choice(&mut self, rules: Vec<Vec<SymIdx>>) -> Option<SymIdx> {
        (!rules.is_empty()).then(|| self.make(rules))
    }

    fn make(&mut self, rules: Vec<Vec<SymIdx>>) -> SymIdx {
        self.solver.spend(1);
        if let [rule] = &rules[..]
            && let [only] = rule[..]
        {
            return only;
        }
        if let Some(&known) = self.choices.get(&rules) {
            return known;
        }
        let symbol = self.symbol();
        self.choices.insert(rules.clone(), symbol);
        self.add_rules(symbol, rules);
        symbol
    }

    fn literal(&mut self, text: &str) -> SymIdx {
        let regex = self.regexes().literals([text]);
        self.lexeme(regex)
    }

    fn lexeme(&mut self, regex: ExprRef) -> SymIdx {
        if let Some(&known) = self.lexemes.get(&regex) {
            return known;
        }
        let symbol = self.symbol();
        let lexeme =
            self.lexer.add_greedy_lexeme(String::new(), RegexAst::ExprRef(regex), false, None, usize::MAX);
        let made = lexeme.and_then(|lexeme| self.grammar.make_terminal(symbol, lexeme, &self.lexer));
        made.expect("the symbol is new, and the regex is the lexer's own");
        self.lexemes.insert(regex, symbol);
        symbol
    }

    fn add_rules(&mut self, symbol: SymIdx, mut rules: Vec<Vec<SymIdx>>) {
        rules.dedup();
        for rule in rules {
            self.grammar.add_rule(symbol, rule).expect("the symbol is no lexeme");
        }
    }

    fn symbol(&mut self) -> SymIdx {
        self.grammar.fresh_symbol_ext(&format!("s{}", self.grammar.num_symbols()), SymbolProps::default())
    }

    fn regexes(&mut self) -> Regexes<'_> {
        Regexes(&mut self.lexer.regex_builder)
    }
}
