//! The rules of an array: its items in turn, while counting those that `contains` looks for.

use std::collections::HashMap;

use llguidance::earley::SymIdx;

use super::{Emitter, MOST_STATES};
use crate::schema::cases::{Array, Case, Count};
use crate::schema::rules::Limit;

/// The most sorts of item that are counted at once, and the highest count or length that is counted to.
const MOST_COUNTS: usize = 4;
const HIGHEST_COUNT: usize = 64;

struct Layout<'c> {
    array: &'c Array,
    size: (usize, usize),
    counts: &'c [Count],
    /// By the next item's index, and how many of each sort there have been.
    states: HashMap<(usize, Vec<usize>), Option<SymIdx>>,
}

impl<'a> Emitter<'_, 'a> {
    /// What follows the opening bracket.
    pub(super) fn array(&mut self, Case { array, size, .. }: &Case<'a>) -> Option<SymIdx> {
        let is_unique = array.is_unique && size.1 > 1;
        self.traits.has_unique_items |= is_unique;
        self.traits.needs_validator |= is_unique;
        for count in array.counts.iter().filter(|count| matches!(count.limit, Limit::AtLeast(_))) {
            let item = [array.item(array.tail()), vec![count.proof]].concat();
            if !self.traits.sought_items.contains(&item) && !self.solver.is_impossible(&item) {
                self.traits.sought_items.push(item);
            }
        }

        let is_low =
            |count: &Count| matches!(count.limit, Limit::AtLeast(n) | Limit::AtMost(n) if n <= HIGHEST_COUNT);
        if (1..=MOST_COUNTS).contains(&array.counts.len())
            && size.0 <= HIGHEST_COUNT
            && array.counts.iter().all(is_low)
        {
            let max = if size.1 > HIGHEST_COUNT { usize::MAX } else { size.1 };
            self.traits.needs_validator |= max != size.1;
            let mut layout =
                Layout { array, size: (size.0, max), counts: &array.counts, states: HashMap::new() };
            let rest = self.items_from(0, vec![0; array.counts.len()], &mut layout);
            if layout.states.len() <= MOST_STATES {
                return rest;
            }
        }
        self.traits.needs_validator |= !array.counts.is_empty();
        self.items_from(
            0,
            Vec::new(),
            &mut Layout { array, size: *size, counts: &[], states: HashMap::new() },
        )
    }

    fn items_from(&mut self, index: usize, seen: Vec<usize>, layout: &mut Layout) -> Option<SymIdx> {
        if let Some(&known) = layout.states.get(&(index, seen.clone())) {
            return known;
        }
        if layout.states.len() > MOST_STATES {
            return None;
        }
        let Layout { array, size: (min, max), counts, .. } = *layout;
        let is_met = |at: usize| matches!(counts[at].limit, Limit::AtLeast(least) if seen[at] >= least);
        let in_tail = index >= array.tail();
        if index == max || (in_tail && (0..counts.len()).all(is_met)) {
            let item = self.value(&array.item(index));
            return self.list_end(item, index, (min, max), "]").filter(|_| can_end(counts, &seen));
        }
        // From here on the index makes no difference.
        let is_steady = in_tail && index >= min.max(1) && max == usize::MAX;

        let mut rules = Vec::new();
        if index >= min && can_end(counts, &seen) {
            rules.push(vec![self.literal("]")]);
        }
        let mut uncounted = None;
        let open: Vec<usize> =
            (0..counts.len()).filter(|&at| !is_met(at) && counts[at].among.contains(&index)).collect();
        'ways: for way in 0..1_usize << open.len() {
            let (mut terms, mut after) = (array.item(index), seen.clone());
            for (bit, &at) in open.iter().enumerate() {
                let is_counted = way >> bit & 1 == 1;
                after[at] += usize::from(is_counted);
                match counts[at].limit {
                    Limit::AtMost(most) if after[at] > most => continue 'ways,
                    Limit::AtMost(_) => terms.extend((!is_counted).then_some(counts[at].proof)),
                    Limit::AtLeast(_) => terms.extend(is_counted.then_some(counts[at].proof)),
                }
            }
            let Some(item) = self.value(&terms) else { continue };
            let mut rule: Vec<SymIdx> =
                (index > 0).then(|| self.literal(",")).into_iter().chain([item]).collect();
            if is_steady && way == 0 {
                uncounted = Some(self.sequence(rule));
            } else if let Some(rest) = self.items_from(index + usize::from(!is_steady), after, layout) {
                rule.push(rest);
                rules.push(rule);
            }
        }
        let mut symbol = self.choice(rules);
        if let (Some(rest), Some(item)) = (symbol, uncounted) {
            let any = self.star(item);
            symbol = Some(self.sequence(vec![any, rest]));
        }
        layout.states.insert((index, seen), symbol);
        symbol
    }
}

fn can_end(counts: &[Count], seen: &[usize]) -> bool {
    counts
        .iter()
        .zip(seen)
        .all(|(count, &seen)| !matches!(count.limit, Limit::AtLeast(least) if seen < least))
}
