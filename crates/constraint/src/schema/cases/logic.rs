//! Applies a rule to a case. The rules that combine others split it into several.

use super::{Case, Mode, Solver, Term};
use crate::schema::rules::{Kind, Rule, RuleId};

/// The most cases that conditions and negations may split a value into. Each costs the parser an item for each
/// key, so objects with more keys than this get fewer.
const MOST_CASES: usize = 64;
const KEYS_IN_A_CASE: usize = 16;

impl<'a> Solver<'a> {
    pub(super) fn apply_all(&mut self, case: Case<'a>, terms: &[Term]) -> Vec<Case<'a>> {
        self.apply_to_each(vec![case], terms, 1)
    }

    /// The cases have one share in `shares` of the room for splitting.
    pub(super) fn apply_to_each(
        &mut self,
        mut cases: Vec<Case<'a>>,
        terms: &[Term],
        shares: usize,
    ) -> Vec<Case<'a>> {
        let rules = self.rules;
        for &term in terms {
            if cases.is_empty() || self.ran_out() {
                return Vec::new();
            }
            self.depth += 1;
            cases = match (&rules.rules[term.rule], term.negated) {
                (Rule::All(parts), false) | (Rule::Any(parts), true) => {
                    self.spend(1);
                    self.apply_to_each(
                        cases,
                        &parts.iter().map(|&part| term.of(part)).collect::<Vec<_>>(),
                        shares,
                    )
                }
                (&Rule::Advisory(rule), false) if term.mode != Mode::Possible => {
                    self.apply_to_each(cases, &[term.of(rule)], shares)
                }
                (Rule::If { .. }, _) | (_, true) => self.split(cases, term, MOST_CASES / shares),
                // Without its branches little is left of a schema, so they get more room.
                (Rule::Any(_) | Rule::One(_) | Rule::Unevaluated { .. }, _) if cases.len() > 1 => {
                    self.split(cases, term, 4 * MOST_CASES)
                }
                _ => cases.into_iter().flat_map(|case| self.apply(case, term)).collect(),
            };
            self.depth -= 1;
        }
        cases
    }

    /// Applies a term that can multiply the cases, unless there would be more than `most`.
    fn split(&mut self, cases: Vec<Case<'a>>, term: Term, most: usize) -> Vec<Case<'a>> {
        let keys = cases.iter().map(|case| case.object.members.len()).max().unwrap_or(0);
        let most = (most * KEYS_IN_A_CASE / keys.max(KEYS_IN_A_CASE)).max(4).max(cases.len());
        let mut split = Vec::new();
        for case in &cases {
            let case = self.copy(case);
            split.extend(if term.negated { self.exclude(case, term) } else { self.apply(case, term) });
            if split.len() > most {
                let unsplit = cases.into_iter().flat_map(Case::left_to_validator);
                return unsplit.map(|case| self.declare_keys(case, term)).collect();
            }
        }
        split
    }

    fn exclude(&mut self, mut case: Case<'a>, term: Term) -> Vec<Case<'a>> {
        // Most branches of a `oneOf` exclude each other already.
        if term.mode != Mode::Possible {
            let copy = self.copy(&case);
            if self.apply(copy, Term { mode: Mode::Possible, ..term.opposite() }).is_empty() {
                return vec![case];
            }
        }
        // A schema that fails has evaluated nothing.
        let evaluated = (case.object.evaluated.take(), case.array.evaluated);
        let mut cases = self.apply(case, term);
        for case in &mut cases {
            (case.object.evaluated, case.array.evaluated) = evaluated.clone();
        }
        cases
    }

    fn apply_any(&mut self, case: &Case<'a>, options: impl IntoIterator<Item = Vec<Term>>) -> Vec<Case<'a>> {
        let mut cases = Vec::new();
        for terms in options {
            let copy = self.copy(case);
            for found in self.apply_all(copy, &terms) {
                // Other options are then needless, unless they declare keys.
                if found == *case
                    && (case.kind != Kind::Object || terms.iter().all(|term| term.mode != Mode::Stated))
                {
                    return vec![found];
                }
                if cases.len() > MOST_CASES || !cases.contains(&found) {
                    cases.push(found);
                }
            }
            if self.ran_out() {
                break;
            }
        }
        cases
    }

    pub(super) fn apply(&mut self, case: Case<'a>, term: Term) -> Vec<Case<'a>> {
        self.spend(1);
        if self.ran_out() {
            return Vec::new();
        }
        self.depth += 1;
        let cases = self.apply_rule(case, term);
        self.depth -= 1;
        cases
    }

    fn apply_rule(&mut self, mut case: Case<'a>, term: Term) -> Vec<Case<'a>> {
        let rules = self.rules;
        let each = |parts: &[RuleId]| parts.iter().map(|&part| term.of(part)).collect::<Vec<_>>();
        let kept_if = |holds: bool, case| if holds { vec![case] } else { Vec::new() };
        match (&rules.rules[term.rule], term.negated) {
            (Rule::All(_), false) | (Rule::Any(_), true) => self.apply_all(case, &[term]),
            (Rule::Any(parts), false) | (Rule::All(parts), true) => {
                self.apply_any(&case, each(parts).into_iter().map(|part| vec![part]))
            }
            (Rule::One(branches), false) => self.exactly_one(&case, branches, term),
            (Rule::One(branches), true) => {
                let later =
                    |first: usize| branches[first + 1..].iter().map(move |&second| [branches[first], second]);
                let two = (0..branches.len())
                    .flat_map(later)
                    .map(|pair| pair.map(|rule| term.holding(rule)).into());
                self.apply_any(&case, std::iter::once(each(branches)).chain(two))
            }
            (&Rule::Not(excluded), false) => self.rule_out(case, vec![term.of(excluded).opposite()], term),
            (&Rule::Not(excluded), true) => self.apply(case, term.holding(excluded)),
            (&Rule::If { condition, then, otherwise }, _) => {
                let condition = term.holding(condition).as_condition();
                self.apply_any(
                    &case,
                    [vec![condition, term.of(then)], vec![condition.opposite(), term.of(otherwise)]],
                )
            }
            (Rule::Advisory(_), _) if term.mode == Mode::Possible => vec![case],
            (Rule::Advisory(_), false) => self.apply_all(case, &[term]),
            (Rule::Advisory(_), true) => Vec::new(),
            (Rule::Opaque, _) | (Rule::Unevaluated { .. }, true) => case.left_to_validator(),
            (&Rule::Unevaluated { schema, .. }, false) if term.mode == Mode::Possible => {
                self.apply(case, term.of(schema))
            }
            (&Rule::Unevaluated { schema, keys, items }, false) => match (case.kind, keys, items) {
                (Kind::Object, Some(rest), _) => self.unevaluated_keys(case, term.of(schema), term.of(rest)),
                (Kind::Array, _, Some(rest)) => self.unevaluated_items(case, term.of(schema), term.of(rest)),
                _ => self.apply(case, term.of(schema)),
            },
            (Rule::Type(kinds), negated) => kept_if(kinds.contains(&case.kind) != negated, case),
            (&Rule::Size(kind, limit), negated) if kind == case.kind => {
                let Some(limit) = (if negated { limit.opposite() } else { Some(limit) }) else {
                    return Vec::new();
                };
                case.limit_size(limit);
                self.if_possible(case)
            }
            (Rule::String(rule), _) if case.kind == Kind::String => self.apply_to_string(case, rule, term),
            (Rule::Number(rule), _) if case.kind == Kind::Number => self.apply_to_number(case, rule, term),
            (Rule::Array(rule), _) if case.kind == Kind::Array => self.apply_to_array(case, rule, term),
            (Rule::Object(rule), _) if case.kind == Kind::Object => self.apply_to_object(case, rule, term),
            (_, negated) => kept_if(!negated, case),
        }
    }

    fn exactly_one(&mut self, case: &Case<'a>, branches: &[RuleId], term: Term) -> Vec<Case<'a>> {
        let mut cases = Vec::new();
        for (chosen, &branch) in branches.iter().enumerate() {
            let copy = self.copy(case);
            for found in self.apply(copy, term.of(branch)) {
                let others = branches.iter().enumerate().filter(|&(index, _)| index != chosen);
                cases.extend(self.rule_out(
                    found,
                    others.map(|(_, &other)| term.of(other).opposite()).collect(),
                    term,
                ));
            }
        }
        cases
    }

    fn rule_out(&mut self, mut case: Case<'a>, exclusions: Vec<Term>, by: Term) -> Vec<Case<'a>> {
        self.spend(exclusions.len());
        if by.mode != Mode::Stated {
            return self.apply_all(case, &exclusions);
        }
        case.exclusions.extend(exclusions);
        vec![case]
    }
}
