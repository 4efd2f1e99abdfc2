//! What a case says of an array.

use std::ops::Range;

use super::{Case, Solver, Term};
use crate::schema::rules::{ArrayRule, Limit};

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Array {
    pub(super) items: Vec<(Range<usize>, Term)>,
    pub counts: Vec<Count>,
    pub is_unique: bool,
    /// How many of the first items the rules so far have looked at, for `unevaluatedItems`.
    pub(super) evaluated: usize,
}

/// A limit on how many of some items are of one sort.
#[derive(Clone, PartialEq)]
pub(crate) struct Count {
    pub among: Range<usize>,
    pub limit: Limit,
    /// What shows that an item counts towards a least number, or that it does not count towards a most.
    pub proof: Term,
}

impl Array {
    pub fn item(&self, index: usize) -> Vec<Term> {
        self.items.iter().filter(|(range, _)| range.contains(&index)).map(|&(_, term)| term).collect()
    }

    /// The index from which all items are alike.
    pub fn tail(&self) -> usize {
        let ranges =
            self.items.iter().map(|(range, _)| range).chain(self.counts.iter().map(|count| &count.among));
        ranges.map(|range| if range.end == usize::MAX { range.start } else { range.end }).max().unwrap_or(0)
    }
}

impl<'a> Solver<'a> {
    pub(super) fn apply_to_array(
        &mut self,
        mut case: Case<'a>,
        rule: &ArrayRule,
        term: Term,
    ) -> Vec<Case<'a>> {
        const ALL: Range<usize> = 0..usize::MAX;
        match (rule, term.negated) {
            (ArrayRule::Items(range, item), negated) if !negated || range.len() == 1 => {
                case.array.items.push((range.clone(), term.of(*item)));
                if negated {
                    case.limit_size(Limit::AtLeast(range.end));
                } else {
                    case.array.evaluated = case.array.evaluated.max(range.end);
                }
            }
            (ArrayRule::Items(range, item), _) => {
                case.limit_size(Limit::AtLeast(range.start + 1));
                case.array.counts.push(Count {
                    among: range.clone(),
                    limit: Limit::AtLeast(1),
                    proof: term.of(*item),
                });
            }
            (&ArrayRule::Contains(item, limit), negated) => {
                let is_one = term.holding(item).as_condition();
                match if negated { limit.opposite() } else { Some(limit) } {
                    None => return Vec::new(),
                    Some(Limit::AtLeast(0)) => {}
                    Some(Limit::AtMost(0)) => case.array.items.push((ALL, is_one.opposite())),
                    Some(limit @ Limit::AtLeast(_)) => {
                        case.limit_size(limit);
                        case.array.counts.push(Count { among: ALL, limit, proof: is_one });
                    }
                    Some(limit) => {
                        case.array.counts.push(Count { among: ALL, limit, proof: is_one.opposite() })
                    }
                }
            }
            (ArrayRule::Unique, true) if case.array.is_unique => return Vec::new(),
            (ArrayRule::Unique, true) => {
                case.limit_size(Limit::AtLeast(2));
                case.needs_validator = true;
            }
            (ArrayRule::Unique, false) => case.array.is_unique = true,
        }
        self.if_possible(case)
    }

    pub(super) fn unevaluated_items(
        &mut self,
        mut case: Case<'a>,
        schema: Term,
        rest: Term,
    ) -> Vec<Case<'a>> {
        case.array.evaluated = 0;
        let mut cases = Vec::new();
        for mut case in self.apply(case, schema) {
            let first = std::mem::replace(&mut case.array.evaluated, usize::MAX);
            case.array.items.extend((first < usize::MAX).then_some((first..usize::MAX, rest)));
            cases.extend(self.if_possible(case));
        }
        cases
    }

    /// False only if it is known that none fits.
    pub(super) fn has_array(&mut self, Case { array, size, .. }: &Case<'a>) -> bool {
        let distinct = array.tail() + 1;
        self.spend(distinct * array.items.len() / 16);
        (0..size.0.min(distinct)).all(|index| !self.is_impossible(&array.item(index)))
            && array.counts.iter().filter(|count| matches!(count.limit, Limit::AtLeast(_))).all(|count| {
                let mut places = count.among.start..size.1.min(distinct);
                places.any(|index| !self.is_impossible(&[array.item(index), vec![count.proof]].concat()))
            })
    }
}
