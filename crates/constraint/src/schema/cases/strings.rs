//! What a case says of a string.

use std::collections::HashMap;

use llguidance::derivre::{ExprRef, Regex, RegexBuilder};

use super::{Case, Solver, Term};
use crate::schema::pattern::{Pattern, Reading};
use crate::schema::regexes::Regexes;
use crate::schema::rules::{PatternId, StringRule};

/// What the regex engine may spend on finding out whether any string fits, and what that counts for.
const FUEL: u64 = 20_000;
const WORK_OF_A_REGEX: usize = 1000;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Strings<'a> {
    /// Sorted. If there is such a list, it holds only strings that pass the rest.
    pub only: Option<Vec<&'a str>>,
    pub except: Vec<&'a str>,
    pub patterns: Vec<PatternTest>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PatternTest {
    pub pattern: PatternId,
    pub reading: Reading,
    pub must_match: bool,
}

#[derive(Default)]
pub(super) struct Cache<'a> {
    matchers: HashMap<(PatternId, Reading), Regex>,
    has_string: HashMap<(Strings<'a>, (usize, usize)), bool>,
}

impl Strings<'_> {
    pub(super) fn len(&self) -> usize {
        self.only.as_ref().map_or(0, Vec::len) + self.except.len()
    }

    /// The strings of this `size`, before they are quoted.
    pub fn language(
        &self,
        (min, max): (usize, usize),
        patterns: &[Pattern],
        regexes: &mut Regexes,
    ) -> ExprRef {
        if let Some(only) = &self.only {
            return regexes.literals(only.iter().copied());
        }
        let mut all = Vec::new();
        if (min, max) != (0, usize::MAX) || !self.patterns.iter().any(|test| test.must_match) {
            let [min, max] = [min, max].map(|count| u32::try_from(count).unwrap_or(u32::MAX));
            let character = regexes.regex("(?s:.)");
            all.push(regexes.repeat(character, min, max));
        }
        for test in &self.patterns {
            let language = patterns[test.pattern].language(regexes, test.reading);
            all.push(if test.must_match { language } else { regexes.not(language) });
        }
        if !self.except.is_empty() {
            let except = regexes.literals(self.except.iter().copied());
            all.push(regexes.not(except));
        }
        regexes.and(all)
    }
}

impl<'a> Solver<'a> {
    pub(super) fn apply_to_string(
        &mut self,
        mut case: Case<'a>,
        rule: &StringRule<'a>,
        term: Term,
    ) -> Vec<Case<'a>> {
        let strings = &mut case.strings;
        match (rule, &mut strings.only) {
            (StringRule::Among(values), Some(only)) => {
                only.retain(|value| values.binary_search(value).is_ok() != term.negated);
            }
            (StringRule::Among(values), None) if term.negated => strings.except.extend(values),
            (StringRule::Among(values), None) => strings.only = Some(values.clone()),
            (&StringRule::Pattern(pattern), _) => {
                let is_exact = self.rules.patterns[pattern].is_exact;
                case.needs_validator |= !is_exact;
                let reading = if term.negated { term.reading().other() } else { term.reading() };
                let test = PatternTest { pattern, reading, must_match: !term.negated };
                if (is_exact || !term.negated) && !strings.patterns.contains(&test) {
                    strings.patterns.push(test);
                }
            }
        }
        self.if_possible(case)
    }

    /// False only if it is known that none fits. This also thins out a list of strings.
    pub fn has_string(&mut self, strings: &mut Strings<'a>, size: (usize, usize)) -> bool {
        self.spend(strings.len() / 16);
        if let Some(mut only) = strings.only.take() {
            strings.except.sort_unstable();
            only.retain(|text| self.fits(text, strings, size));
            *strings = Strings { only: Some(only), ..Strings::default() };
            return strings.len() > 0;
        }
        strings.except.sort_unstable();
        if strings.patterns.is_empty() {
            return true;
        }
        let key = (strings.clone(), size);
        if let Some(&known) = self.texts.has_string.get(&key) {
            return known;
        }
        self.spend(WORK_OF_A_REGEX);
        let mut builder = RegexBuilder::new();
        let language = strings.language(size, &self.rules.patterns, &mut Regexes(&mut builder));
        let has_string = builder.exprset().is_positive(language)
            || !builder.into_regex_limited(language, FUEL).is_ok_and(|mut regex| regex.always_empty());
        self.texts.has_string.insert(key, has_string);
        has_string
    }

    pub(super) fn fits(&mut self, text: &str, strings: &Strings, (min, max): (usize, usize)) -> bool {
        (min..=max).contains(&text.chars().count())
            && strings.only.as_ref().is_none_or(|only| only.binary_search(&text).is_ok())
            && strings.except.binary_search(&text).is_err()
            && strings
                .patterns
                .iter()
                .all(|test| self.matches(test.pattern, test.reading, text) == test.must_match)
    }

    pub(super) fn matches(&mut self, pattern: PatternId, reading: Reading, text: &str) -> bool {
        let patterns = &self.rules.patterns;
        let matcher = self.texts.matchers.entry((pattern, reading)).or_insert_with(|| {
            let mut builder = RegexBuilder::new();
            let mut regexes = Regexes(&mut builder);
            // The engine first looks for any match, which can take long. A byte that no text holds is one.
            let ways = [patterns[pattern].language(&mut regexes, reading), regexes.stray_byte()];
            let language = regexes.or(ways);
            builder.into_regex(language)
        });
        let before = matcher.cost();
        let is_match = matcher.is_match(text);
        let work = 1 + (matcher.cost() - before) as usize / 16;
        self.spend(work);
        is_match
    }
}
