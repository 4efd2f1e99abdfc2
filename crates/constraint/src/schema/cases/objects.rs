//! What a case says of an object.

use std::collections::HashSet;

use super::{Case, Mode, Solver, Term};
use crate::schema::pattern::Reading;
use crate::schema::rules::{Keys, Kind, ObjectRule, PatternId, Rule};

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Object<'a> {
    /// The keys that some rule names.
    pub members: Vec<Member<'a>>,
    /// Rules for the values of keys that are not named. The members have been given those that concern them.
    pub values: Vec<(Keys<'a>, Term)>,
    /// What every key has to be, as a string.
    pub names: Vec<Term>,
    /// If the first key is there, so is the second.
    pub requirements: Vec<(&'a str, &'a str)>,
    /// Whether other keys are ruled out only because the schema does not ask for them.
    pub was_closed: bool,
    lists_properties: bool,
    speaks_of_other_keys: bool,
    /// The keys that the rules so far have looked at, while `unevaluatedProperties` waits to know.
    pub(super) evaluated: Option<Evaluated<'a>>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Member<'a> {
    pub name: &'a str,
    pub value: Vec<Term>,
    pub is_required: bool,
    /// Its turn among the keys that `properties` lists. The others come after those.
    pub position: usize,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Evaluated<'a> {
    names: Vec<&'a str>,
    patterns: Vec<PatternId>,
    is_every_key: bool,
}

const UNLISTED: usize = usize::MAX;

impl Object<'_> {
    pub(super) fn can_be_closed(&self) -> bool {
        self.lists_properties && !self.speaks_of_other_keys
    }

    /// The patterns that sort the keys which are not named.
    pub fn patterns(&self) -> Vec<PatternId> {
        let mut patterns = Vec::new();
        for (keys, _) in &self.values {
            match keys {
                Keys::Matching(pattern) => patterns.push(*pattern),
                Keys::Other { patterns: others, .. } => patterns.extend(others.iter()),
            }
        }
        patterns.sort_unstable();
        patterns.dedup();
        patterns
    }
}

impl<'a> Solver<'a> {
    pub(super) fn apply_to_object(
        &mut self,
        mut case: Case<'a>,
        rule: &ObjectRule<'a>,
        term: Term,
    ) -> Vec<Case<'a>> {
        match (rule, term.negated) {
            (ObjectRule::ListsProperties, true) => return Vec::new(),
            (ObjectRule::ListsProperties, false) => case.object.lists_properties |= term.mode == Mode::Stated,
            // An optional key fails by being there with another value, and a required one also by its absence.
            (&ObjectRule::Member { name, value, is_required, is_listed }, negated) => {
                if let Some(evaluated) = &mut case.object.evaluated {
                    evaluated.names.extend(is_listed.then_some(name));
                }
                let listed = case.object.members.iter().filter(|member| member.position != UNLISTED).count();
                let member = self.member(&mut case, name);
                if is_listed && term.mode == Mode::Stated {
                    member.position = member.position.min(listed);
                }
                return self.with_member(case, name, Some(term.of(value)), is_required != negated);
            }
            (ObjectRule::Values(keys, value), false) => {
                match (&mut case.object.evaluated, keys) {
                    (Some(evaluated), Keys::Matching(pattern)) => evaluated.patterns.push(*pattern),
                    (Some(evaluated), Keys::Other { .. }) => evaluated.is_every_key = true,
                    (None, _) => {}
                }
                case.object.speaks_of_other_keys |=
                    matches!(keys, Keys::Other { .. }) && term.mode == Mode::Stated;
                self.add_values(&mut case, keys.clone(), term.of(*value));
            }
            (ObjectRule::Values(keys, value), true) => {
                return self.with_offending_key(case, term, Some(term.of(*value)), |solver, name| {
                    solver.includes(keys, name, Reading::Narrow)
                });
            }
            (&ObjectRule::Names(rule), false) => {
                case.object.speaks_of_other_keys |= term.mode == Mode::Stated;
                case.object.names.push(term.of(rule));
                for index in 0..case.object.members.len() {
                    self.check_name(&mut case, index);
                }
            }
            (&ObjectRule::Names(rule), true) => {
                return self.with_offending_key(case, term, None, |solver, name| {
                    solver.allows_name(&[term.of(rule)], name) == Some(true)
                });
            }
            (&ObjectRule::Requires(first, second), false) => {
                self.member(&mut case, first);
                self.member(&mut case, second);
                case.object.requirements.extend((first != second).then_some((first, second)));
            }
            (&ObjectRule::Requires(first, second), true) => {
                let Some(case) = self.with_member(case, first, None, true).pop() else { return Vec::new() };
                return self.with_member(case, second, Some(Term::NEVER), false);
            }
        }
        self.if_possible(case)
    }

    pub(super) fn unevaluated_keys(&mut self, mut case: Case<'a>, schema: Term, rest: Term) -> Vec<Case<'a>> {
        let outer = case.object.evaluated.replace(Evaluated::default());
        let mut cases = Vec::new();
        for mut case in self.apply(case, schema) {
            let evaluated = case.object.evaluated.take().unwrap_or_default();
            if !evaluated.is_every_key {
                self.add_values(&mut case, Keys::other(evaluated.names, evaluated.patterns), rest);
            }
            case.object.evaluated = outer.clone().map(|outer| Evaluated { is_every_key: true, ..outer });
            case.object.speaks_of_other_keys |= rest.mode == Mode::Stated;
            cases.extend(self.if_possible(case));
        }
        cases
    }

    /// Leaves an object only the keys that are named or match a pattern, unless it needs more than those.
    pub(super) fn close(&mut self, mut case: Case<'a>) -> Case<'a> {
        let (names, patterns) =
            (case.object.members.iter().map(|member| member.name), case.object.patterns());
        if case.size.0 <= names.len() || !patterns.is_empty() {
            case.object.was_closed = !self.rules_out_other_keys(&case.object);
            case.object.values.push((Keys::other(names.collect(), patterns), Term::NEVER));
        }
        case
    }

    /// Names the keys that a rule which is being left out would have named, so that closing keeps them.
    pub(super) fn declare_keys(&mut self, mut case: Case<'a>, term: Term) -> Case<'a> {
        let (mut waiting, mut seen) = (vec![term.rule], HashSet::new());
        while let Some(rule) =
            waiting.pop().filter(|_| case.kind == Kind::Object && term.mode == Mode::Stated)
        {
            self.spend(1);
            match &self.rules.rules[rule] {
                &Rule::Object(ObjectRule::Member { name, .. }) => drop(self.member(&mut case, name)),
                rule => waiting.extend(rule.parts().into_iter().rev().filter(|&part| seen.insert(part))),
            }
        }
        case
    }

    /// False only if it is known that none fits.
    pub(super) fn has_object(&mut self, Case { object, size, .. }: &Case<'a>) -> bool {
        self.spend(object.members.len() / 4);
        let mut required = object.members.iter().filter(|member| member.is_required);
        required.clone().count() <= size.1
            && required.all(|member| !self.is_impossible(&member.value))
            && (size.0 <= object.members.len() || !self.rules_out_other_keys(object))
    }

    /// Whether it is known that the object has only named keys.
    pub fn rules_out_other_keys(&mut self, object: &Object<'a>) -> bool {
        object.values.iter().any(|(keys, value)| {
            matches!(keys, Keys::Other { patterns, .. } if patterns.is_empty())
                && self.is_impossible(&[*value])
        })
    }

    /// The cases in which a named key breaks a rule. The validator has to find any other key that does.
    fn with_offending_key(
        &mut self,
        case: Case<'a>,
        term: Term,
        value: Option<Term>,
        offends: impl Fn(&mut Self, &str) -> bool,
    ) -> Vec<Case<'a>> {
        if value.is_some_and(|value| self.is_impossible(&[value])) {
            return Vec::new();
        }
        if term.mode == Mode::Possible || !self.rules_out_other_keys(&case.object) {
            return case.left_to_validator();
        }
        let mut cases = Vec::new();
        for member in &case.object.members {
            if offends(self, member.name) && !self.is_impossible(&member.value) {
                let copy = self.copy(&case);
                cases.extend(self.with_member(copy, member.name, value, true));
            }
        }
        cases
    }

    fn with_member(
        &mut self,
        mut case: Case<'a>,
        name: &'a str,
        value: Option<Term>,
        is_required: bool,
    ) -> Vec<Case<'a>> {
        let member = self.member(&mut case, name);
        member.value.extend(value);
        member.value = self.simplified(&member.value);
        member.is_required |= is_required;
        if member.is_required && self.is_impossible(&member.value) {
            return Vec::new();
        }
        if case.size.1 == usize::MAX { vec![case] } else { self.if_possible(case) }
    }

    /// The member of this name, which is added if it is new.
    fn member<'case>(&mut self, case: &'case mut Case<'a>, name: &'a str) -> &'case mut Member<'a> {
        let count = case.object.members.len();
        self.spend(count / 32);
        let index = case.object.members.iter().position(|member| member.name == name).unwrap_or(count);
        if index == count {
            let rules = case.object.values.iter();
            let value = rules.filter(|(keys, term)| self.includes(keys, name, term.reading().other()));
            let value = value.map(|&(_, term)| term).collect();
            case.object.members.push(Member { name, value, is_required: false, position: UNLISTED });
            self.check_name(case, index);
        }
        &mut case.object.members[index]
    }

    fn add_values(&mut self, case: &mut Case<'a>, keys: Keys<'a>, value: Term) {
        for member in &mut case.object.members {
            if self.includes(&keys, member.name, value.reading().other()) {
                member.value.push(value);
            }
        }
        case.object.values.push((keys, value));
    }

    fn includes(&mut self, keys: &Keys, name: &str, reading: Reading) -> bool {
        match keys {
            Keys::Matching(pattern) => self.matches(*pattern, reading, name),
            Keys::Other { names, patterns } => {
                names.binary_search(&name).is_err()
                    && !patterns.iter().any(|&pattern| self.matches(pattern, reading.other(), name))
            }
        }
    }

    fn check_name(&mut self, case: &mut Case<'a>, index: usize) {
        let member = &mut case.object.members[index];
        match self.allows_name(&case.object.names, member.name) {
            Some(true) => {}
            Some(false) => member.value.push(Term::NEVER),
            None => case.needs_validator = true,
        }
    }

    /// `None` if only the validator can tell.
    fn allows_name(&mut self, terms: &[Term], name: &str) -> Option<bool> {
        if terms.is_empty() {
            return Some(true);
        }
        let cases = self.cases(terms)?;
        let mut strings = cases.iter().filter(|case| case.kind == Kind::String);
        let fitting = strings.find(|case| self.fits(name, &case.strings, case.size));
        fitting.map_or(Some(false), |case| (!case.needs_validator).then_some(true))
    }
}
