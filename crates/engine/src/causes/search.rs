//! Finding the parts that matter without removing each one.
//!
//! The parts are removed in a few groups. The most promising group is halved, then its more promising half, and so
//! on down to one part. That is repeated with the best group left, until none matters or the budget is spent.

use std::ops::Range;

use crate::Result;

const FIRST_GROUPS: usize = 8;
/// A group is left whole if its effect is under this share of the threshold, or of the strongest part's effect.
const OF_THRESHOLD: f64 = 0.25;
const OF_STRONGEST: f64 = 0.03;

/// Some neighbouring parts, and the effect of removing them together.
#[derive(Clone, Debug)]
pub(super) struct Removal {
    pub parts: Range<usize>,
    pub effect: f64,
}

impl Removal {
    /// What speaks against the reply is of interest too, but less.
    fn promise(&self) -> f64 {
        if self.effect < 0.0 { -self.effect / 2.0 } else { self.effect }
    }
}

/// What decides how far a search goes. Nothing in it depends on the cache, so neither does the result.
pub(super) struct Search {
    /// For each part, about how many tokens follow its start. Removing it computes those again.
    pub costs: Vec<usize>,
    /// The most tokens to compute.
    pub budget: usize,
    /// An effect of this size matters.
    pub threshold: f64,
}

impl Search {
    /// About how many tokens it will compute.
    pub fn planned(&self) -> usize {
        self.costs.iter().sum::<usize>().min(self.budget)
    }

    /// Returns all that was measured. `measure` gives the effect of removing each range of parts.
    pub fn run(&self, mut measure: impl FnMut(&[Range<usize>]) -> Result<Vec<f64>>) -> Result<Vec<Removal>> {
        let count = self.costs.len();
        let mut remove = |groups: Vec<Range<usize>>| -> Result<Vec<Removal>> {
            let effects = measure(&groups)?;
            Ok(groups.into_iter().zip(effects).map(|(parts, effect)| Removal { parts, effect }).collect())
        };
        if self.costs.iter().sum::<usize>() <= self.budget {
            return remove(split(0..count, count));
        }
        // The last part is nearly always the question, which would hide its neighbours.
        let mut first = split(0..count - 1, FIRST_GROUPS);
        first.push(count - 1..count);
        let mut all = remove(first)?;
        let mut open: Vec<_> = all.iter().filter(|removal| removal.parts.len() > 1).cloned().collect();
        let mut is_first = true;
        while let Some(mut group) = take_best(&mut open) {
            let spent: usize = all.iter().map(|removal| self.costs[removal.parts.start]).sum();
            let halvings = group.parts.len().next_power_of_two().ilog2() as usize;
            let fits = spent + 2 * halvings * self.costs[group.parts.start] <= self.budget;
            let singles = all.iter().filter(|removal| removal.parts.len() == 1 && removal.parts.end < count);
            let least =
                singles.map(|it| OF_STRONGEST * it.effect).fold(OF_THRESHOLD * self.threshold, f64::max);
            if group.effect.abs() < least || !(fits || is_first) {
                continue;
            }
            is_first = false;
            while group.parts.len() > 1 {
                let ways = if group.parts.len() == 3 { 3 } else { 2 };
                let mut halves = remove(split(group.parts, ways))?;
                all.extend(halves.iter().cloned());
                group = take_best(&mut halves).expect("there are several");
                open.extend(halves.into_iter().filter(|half| half.parts.len() > 1));
            }
        }
        Ok(all)
    }
}

fn take_best(groups: &mut Vec<Removal>) -> Option<Removal> {
    let best = (0..groups.len()).max_by(|&a, &b| groups[a].promise().total_cmp(&groups[b].promise()))?;
    Some(groups.remove(best))
}

fn split(parts: Range<usize>, ways: usize) -> Vec<Range<usize>> {
    let edge = |index: usize| parts.start + index * parts.len() / ways;
    (0..ways).map(|index| edge(index)..edge(index + 1)).filter(|group| !group.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_strongest_of_a_hundred_is_found_within_the_budget_wherever_it_is() {
        for strongest in 0..100 {
            let search = Search { costs: (1..=100).rev().collect(), budget: 1600, threshold: 1.0 };
            let effect =
                |part: usize| if part == strongest { 9.0 } else { (part * 7 % 5) as f64 * 0.1 - 0.1 };
            let all = search.run(|groups| Ok(groups.iter().map(|it| it.clone().map(effect).sum()).collect()));
            let all = all.unwrap();
            assert!(all.iter().any(|removal| removal.parts == (strongest..strongest + 1)), "{strongest}");
            assert!(all.iter().map(|removal| search.costs[removal.parts.start]).sum::<usize>() <= 1600);
        }
    }
}
