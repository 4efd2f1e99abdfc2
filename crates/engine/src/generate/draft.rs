//! Guesses the next tokens from the last time that the same ones were seen.
//!
//! A guess only decides which positions are computed early. Each is still sampled as usual, and the guess is
//! kept while it agrees, so speculation changes no bit.

const SHORTEST_MATCH: usize = 2;
/// Longer matches are all equally convincing.
const LONGEST_MATCH: usize = 8;
/// With the token that is needed anyway, this many rows are nearly free.
const SHORT_DRAFT: usize = 3;
pub(super) const LONGEST_DRAFT: usize = 15;

/// Drafts boldly while its guesses hold, and asks for longer matches while they fail.
#[derive(Clone, Debug)]
pub(super) struct Lookup {
    required_match: usize,
    length: usize,
}

impl Default for Lookup {
    fn default() -> Self {
        Self { required_match: SHORTEST_MATCH, length: SHORT_DRAFT }
    }
}

impl Lookup {
    /// Appends at most `limit` guesses to `tokens`, and says whether they are better than a draft model's would be.
    pub fn extend(&self, tokens: &mut Vec<u32>, limit: usize) -> bool {
        let matched = |end: usize| {
            let pairs = tokens[..end].iter().rev().zip(tokens.iter().rev());
            pairs.take(LONGEST_MATCH).take_while(|(a, b)| a == b).count()
        };
        let best = (1..tokens.len()).map(|end| (matched(end), end)).max();
        if let Some((_, source)) = best.filter(|&(length, _)| length >= self.required_match) {
            // One at a time: in a cycle, the source runs on into the draft itself.
            (source..source + self.length.min(limit)).for_each(|index| tokens.push(tokens[index]));
        }
        best.is_some_and(|(length, _)| length == LONGEST_MATCH)
    }

    /// Learns that `accepted` of `tried` guesses held.
    pub fn learn(&mut self, tried: usize, accepted: usize) {
        if tried == 0 {
            return;
        }
        self.length = if accepted == tried { (2 * self.length + 1).min(LONGEST_DRAFT) } else { SHORT_DRAFT };
        self.required_match = match accepted {
            0 => (self.required_match + 1).min(LONGEST_MATCH),
            _ => self.required_match.saturating_sub(accepted).max(SHORTEST_MATCH),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draft(lookup: &Lookup, tokens: &[u32]) -> Vec<u32> {
        let mut extended = tokens.to_vec();
        lookup.extend(&mut extended, 100);
        extended.split_off(tokens.len())
    }

    #[test]
    fn the_longest_match_wins_over_the_latest() {
        assert_eq!(draft(&Lookup::default(), &[1, 2, 3, 7, 8, 9, 2, 3, 5, 1, 2, 3]), [7, 8, 9]);
    }

    #[test]
    fn a_miss_stops_drafts_from_short_matches() {
        let (mut lookup, tokens) = (Lookup::default(), [1, 2, 3, 4, 5, 1, 2]);
        assert_eq!(draft(&lookup, &tokens), [3, 4, 5]);
        lookup.learn(3, 0);
        assert!(draft(&lookup, &tokens).is_empty());
    }
}
