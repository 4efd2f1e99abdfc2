//! Multiplies a schema's logic out into *cases*: plain descriptions of one kind of value, which a grammar can
//! spell. A value is valid if it fits one case.
//!
//! Only one level is multiplied out at a time. For a key or an item a case holds a list of [`Term`]s, which
//! has cases of its own, so recursion needs no special care. Negation is pushed down the same way: an object
//! fails `{"properties": {"a": A}}` if it has an `a` that fails `A`.
//!
//! Where a rule has no such form, or would make too many cases, it is left out and the case is marked. The
//! validator then judges every ending.

mod arrays;
mod logic;
mod numbers;
mod objects;
mod strings;

use std::collections::HashMap;
use std::rc::Rc;

pub(super) use arrays::{Array, Count};
pub(super) use numbers::Numbers;
pub(super) use objects::Object;
pub(super) use strings::{PatternTest, Strings};

use super::pattern::Reading;
use super::rules::{ALWAYS, Kind, Limit, NEVER, Rule, RuleId, Rules};

/// Rules applied and keys copied, for one schema.
const WORK: usize = 5_000_000;
/// Past this many nested rules, an inner value is taken to be possible without looking.
const DEEPEST_LOOK: usize = 200;

/// A rule that has to hold, or to fail.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Term {
    rule: RuleId,
    negated: bool,
    mode: Mode,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Mode {
    /// As `Certain`, for a rule that describes the value, and so may close an object to other keys.
    Stated,
    /// The cases hold only values for which every validator agrees with the term.
    Certain,
    /// The cases hold every value for which some validator might. Finding none proves that there is none.
    Possible,
}

impl Term {
    const NEVER: Self = Self::stated(NEVER);

    pub const fn stated(rule: RuleId) -> Self {
        Self { rule, negated: false, mode: Mode::Stated }
    }

    fn of(self, rule: RuleId) -> Self {
        Self { rule, ..self }
    }

    fn holding(self, rule: RuleId) -> Self {
        Self { rule, negated: false, ..self }
    }

    fn as_condition(self) -> Self {
        Self { mode: if self.mode == Mode::Stated { Mode::Certain } else { self.mode }, ..self }
    }

    fn opposite(self) -> Self {
        Self { negated: !self.negated, ..self.as_condition() }
    }

    /// How to read a pattern that has to match.
    fn reading(self) -> Reading {
        if self.mode == Mode::Possible { Reading::Wide } else { Reading::Narrow }
    }
}

/// Of the four parts, only that of the case's kind is used.
#[derive(Clone, PartialEq)]
pub(super) struct Case<'a> {
    pub kind: Kind,
    /// The least and the most characters, items or keys.
    pub size: (usize, usize),
    pub strings: Strings<'a>,
    pub numbers: Numbers<'a>,
    pub array: Array,
    pub object: Object<'a>,
    /// Whether a rule was left out, so that the case holds invalid values too.
    pub needs_validator: bool,
    /// What `not` and `oneOf` rule out. It waits until the object's keys are known.
    exclusions: Vec<Term>,
}

impl Case<'_> {
    fn any(kind: Kind) -> Self {
        Self {
            kind,
            size: (0, usize::MAX),
            strings: Strings::default(),
            numbers: Numbers::default(),
            array: Array::default(),
            object: Object::default(),
            needs_validator: false,
            exclusions: Vec::new(),
        }
    }

    fn limit_size(&mut self, limit: Limit) {
        match limit {
            Limit::AtLeast(min) => self.size.0 = self.size.0.max(min),
            Limit::AtMost(max) => self.size.1 = self.size.1.min(max),
        }
    }

    fn left_to_validator(self) -> Vec<Self> {
        vec![Self { needs_validator: true, ..self }]
    }
}

pub(super) struct Solver<'a> {
    pub rules: &'a Rules<'a>,
    extra_keys: bool,
    /// `None` while they are being worked out.
    known: HashMap<Vec<Term>, Option<Rc<[Case<'a>]>>>,
    texts: strings::Cache<'a>,
    work_left: usize,
    depth: usize,
}

impl<'a> Solver<'a> {
    pub fn new(rules: &'a Rules<'a>, extra_keys: bool) -> Self {
        Self {
            rules,
            extra_keys,
            known: HashMap::new(),
            texts: strings::Cache::default(),
            work_left: WORK,
            depth: 0,
        }
    }

    /// If so, cases are missing from the answers.
    pub fn ran_out(&self) -> bool {
        self.work_left == 0
    }

    pub fn spend(&mut self, work: usize) {
        self.work_left = self.work_left.saturating_sub(work);
    }

    /// The same terms without those that say nothing new, so that equal lists are recognised.
    pub fn simplified(&self, terms: &[Term]) -> Vec<Term> {
        let mut simple = Vec::new();
        for mut term in terms.iter().copied() {
            while let Rule::All(parts) = &self.rules.rules[term.rule]
                && parts.len() <= 1
                && term.rule != ALWAYS
            {
                term.rule = parts.first().copied().unwrap_or(ALWAYS);
            }
            if (term.rule != ALWAYS || term.negated) && !simple.contains(&term) {
                simple.push(term);
            }
        }
        simple
    }

    /// The cases in which all of `terms` hold. They are unknown only in the middle of working out others.
    pub fn cases(&mut self, terms: &[Term]) -> Option<Rc<[Case<'a>]>> {
        let terms = self.simplified(terms);
        if let Some(known) = self.known.get(&terms) {
            return known.clone();
        }
        if self.depth > DEEPEST_LOOK {
            return None;
        }
        self.known.insert(terms.clone(), None);
        let may_close = !self.extra_keys && terms.iter().all(|term| term.mode != Mode::Possible);
        let (exclusions, holding): (Vec<Term>, Vec<Term>) = terms.iter().partition(|term| term.negated);
        let mut cases = Vec::new();
        for kind in Kind::ALL {
            let found = self.apply_all(Case { exclusions: exclusions.clone(), ..Case::any(kind) }, &holding);
            let shares = found.len();
            for mut case in found {
                let exclusions = std::mem::take(&mut case.exclusions);
                cases.extend(match may_close && case.object.can_be_closed() {
                    true => self.close_and_exclude(case, &exclusions, shares),
                    false => self.apply_to_each(vec![case], &exclusions, shares),
                });
            }
        }
        let cases: Rc<[Case]> = cases.into();
        self.known.insert(terms, Some(Rc::clone(&cases)));
        Some(cases)
    }

    /// Whether no value is known to meet all of `terms`.
    pub fn is_impossible(&mut self, terms: &[Term]) -> bool {
        terms.contains(&Term::NEVER) || self.cases(terms).is_some_and(|cases| cases.is_empty())
    }

    /// An object gets a key that it does not declare only if nothing else can set it apart from what is excluded.
    fn close_and_exclude(&mut self, case: Case<'a>, exclusions: &[Term], shares: usize) -> Vec<Case<'a>> {
        let closed = self.close(case.clone());
        let cases = self.apply_to_each(vec![closed], exclusions, shares);
        if !cases.is_empty() {
            return cases;
        }
        let needed_validator = case.needs_validator;
        let mut cases = self.apply_to_each(vec![case], exclusions, shares);
        cases.retain(|case| case.needs_validator == needed_validator);
        cases.into_iter().map(|case| self.close(case)).collect()
    }

    /// The case, unless it is known to hold no value.
    fn if_possible(&mut self, mut case: Case<'a>) -> Vec<Case<'a>> {
        let is_possible = case.size.0 <= case.size.1
            && match case.kind {
                Kind::String => self.has_string(&mut case.strings, case.size),
                Kind::Number => case.numbers.has_number(),
                Kind::Array => self.has_array(&case),
                Kind::Object => self.has_object(&case),
                Kind::Null | Kind::True | Kind::False => true,
            };
        if is_possible { vec![case] } else { Vec::new() }
    }

    fn copy(&mut self, case: &Case<'a>) -> Case<'a> {
        self.spend(1 + case.object.members.len() + case.array.items.len() + case.strings.len() / 16);
        case.clone()
    }
}
