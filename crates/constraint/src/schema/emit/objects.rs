//! The rules of an object: its named keys in order, each there or not, and then any others.

use std::collections::HashMap;

use llguidance::earley::SymIdx;
use serde_json::json;

use super::{Emitter, MOST_STATES};
use crate::schema::cases::{Case, Object, PatternTest, Strings, Term};
use crate::schema::pattern::Reading;
use crate::schema::rules::{Keys, Kind};

/// How many ways of matching several patterns at once an object's keys may have.
const MOST_OVERLAPS: usize = 32;

struct Layout {
    /// Each named key with its colon and value, if it can have one, and whether it is required.
    members: Vec<(Option<SymIdx>, bool)>,
    /// One of the other keys with its colon and value.
    other: Option<SymIdx>,
    size: (usize, usize),
    /// If the first of these members is there, so is the second.
    requirements: Vec<(usize, usize)>,
    states: HashMap<State, Option<SymIdx>>,
}

/// What has to be remembered before the member at `next`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct State {
    next: usize,
    /// The keys so far, counted only as far as matters.
    count: usize,
    /// Later members that have to be there, or must not.
    decided: Vec<(usize, bool)>,
}

impl<'a> Emitter<'_, 'a> {
    /// What follows the opening brace.
    pub(super) fn object(&mut self, Case { object, size, .. }: &Case<'a>) -> Option<SymIdx> {
        self.traits.closes_objects |= object.was_closed;
        let mut named: Vec<_> = object.members.iter().collect();
        named.sort_by_key(|member| member.position);
        let index = |name| named.iter().position(|member| member.name == name);
        let requirements = object.requirements.iter().filter_map(|&(a, b)| index(a).zip(index(b))).collect();
        let mut members = Vec::new();
        for member in &named {
            let pair = self.value(&member.value).map(|value| {
                let parts = vec![self.literal(&json!(member.name).to_string()), self.literal(":"), value];
                self.sequence(parts)
            });
            members.push((pair, member.is_required));
        }
        let other = self.other_member(object);
        let size = (size.0, if other.is_none() && size.1 >= members.len() { usize::MAX } else { size.1 });
        let mut layout = Layout { members, other, size, requirements, states: HashMap::new() };
        let rest = self.members_from(State::default(), &mut layout);
        if layout.states.len() <= MOST_STATES {
            return rest;
        }
        self.traits.needs_validator = true;
        let mut plain =
            Layout { size: (0, usize::MAX), requirements: Vec::new(), states: HashMap::new(), ..layout };
        self.members_from(State::default(), &mut plain)
    }

    fn members_from(&mut self, state: State, layout: &mut Layout) -> Option<SymIdx> {
        if let Some(&known) = layout.states.get(&state) {
            return known;
        }
        let is_plain = layout.size == (0, usize::MAX) && layout.requirements.is_empty();
        if layout.states.len() > MOST_STATES && !is_plain {
            return None;
        }
        let Some(&(pair, is_required)) = layout.members.get(state.next) else {
            return self.list_end(layout.other, state.count, layout.size, "}");
        };
        let mut rules = Vec::new();
        if let Some(pair) = pair
            && let Some(rest) = layout.after(&state, true).and_then(|next| self.members_from(next, layout))
        {
            rules
                .push((state.count > 0).then(|| self.literal(",")).into_iter().chain([pair, rest]).collect());
        }
        if !is_required
            && let Some(rest) = layout.after(&state, false).and_then(|next| self.members_from(next, layout))
        {
            rules.push(vec![rest]);
        }
        let symbol = self.choice(rules);
        layout.states.insert(state, symbol);
        symbol
    }

    fn other_member(&mut self, object: &Object<'a>) -> Option<SymIdx> {
        if self.solver.rules_out_other_keys(object) {
            return None;
        }
        let names = self.solver.cases(&object.names)?;
        let names: Vec<_> = names.iter().filter(|case| case.kind == Kind::String).collect();
        self.traits.needs_validator |= names.iter().any(|case| case.needs_validator);

        let mut rules = Vec::new();
        for tests in self.overlaps(object) {
            let matches = |pattern| tests.iter().any(|test| test.pattern == pattern && test.must_match);
            let applying = object.values.iter().filter(|(keys, _)| match keys {
                Keys::Matching(pattern) => matches(*pattern),
                Keys::Other { patterns, .. } => !patterns.iter().any(|&pattern| matches(pattern)),
            });
            let Some(value) = self.value(&applying.map(|&(_, term)| term).collect::<Vec<Term>>()) else {
                continue;
            };
            let mut keys = Vec::new();
            for &name in &names {
                let mut case = name.clone();
                case.strings.patterns.extend(&tests);
                case.strings.except.extend(object.members.iter().map(|member| member.name));
                if self.solver.has_string(&mut case.strings, case.size) {
                    keys.push(self.strings(&case));
                }
            }
            if !keys.is_empty() {
                let key = self.regexes().or(keys);
                let key = self.regexes().quoted(key);
                rules.push(vec![self.lexeme(key), self.literal(":"), value]);
            }
        }
        self.choice(rules)
    }

    /// The ways in which a key can match some of the object's patterns and not the others.
    fn overlaps(&mut self, object: &Object<'a>) -> Vec<Vec<PatternTest>> {
        let patterns = object.patterns();
        let mut ways = vec![Vec::new()];
        for &pattern in &patterns {
            let mut split = Vec::new();
            for way in &ways {
                for (must_match, reading) in [(false, Reading::Wide), (true, Reading::Narrow)] {
                    let tests = [&way[..], &[PatternTest { pattern, reading, must_match }]].concat();
                    let mut strings = Strings { patterns: tests, ..Strings::default() };
                    if !self.solver.ran_out() && self.solver.has_string(&mut strings, (0, usize::MAX)) {
                        split.push(strings.patterns);
                    }
                }
            }
            split.sort_by_key(|tests| tests.iter().filter(|test| test.must_match).count());
            split.truncate(1 + patterns.len() + MOST_OVERLAPS);
            ways = split;
        }
        ways
    }

    /// The rest of an object or array that has `count` parts, where every further one is an `item`.
    pub(super) fn list_end(
        &mut self,
        item: Option<SymIdx>,
        count: usize,
        (min, max): (usize, usize),
        bracket: &str,
    ) -> Option<SymIdx> {
        let bracket = self.literal(bracket);
        let Some(item) = item.filter(|_| count < max) else { return (count >= min).then_some(bracket) };
        let later = vec![self.literal(","), item];
        let later = self.sequence(later);
        let written = count.max(1);
        let more = self.repeat(
            later,
            min.saturating_sub(written),
            if max == usize::MAX { max } else { max - written },
        );
        self.choice(match count {
            0 if min == 0 => vec![vec![bracket], vec![item, more, bracket]],
            0 => vec![vec![item, more, bracket]],
            _ => vec![vec![more, bracket]],
        })
    }
}

impl Layout {
    /// The state after the next member or its absence, if that is allowed.
    fn after(&self, state: &State, is_there: bool) -> Option<State> {
        let (here, count) = (state.next, state.count + usize::from(is_there));
        if state.decided.contains(&(here, !is_there)) || count > self.size.1 {
            return None;
        }
        let implied = self.requirements.iter().filter_map(|&(first, second)| match is_there {
            true => (first == here).then_some((second, true)),
            false => (second == here).then_some((first, false)),
        });
        let mut decided: Vec<_> =
            state.decided.iter().copied().chain(implied).filter(|&(at, _)| at > here).collect();
        decided.sort_unstable();
        decided.dedup();
        let count = if self.size.1 == usize::MAX { count.min(self.size.0.max(1)) } else { count };
        Some(State { next: here + 1, count, decided })
    }
}
