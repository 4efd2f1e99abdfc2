//! Hard limits on the next token, which act before every stage.

use crate::softmax::REMOVED;

/// A named limit on the next token: a constraint, bans, a suppressed end of text.
#[derive(Clone, Debug)]
pub struct Mask<'a> {
    /// What the step record calls it.
    pub name: &'a str,
    /// Which tokens it leaves.
    pub rule: MaskRule,
    /// The words of a bit set, or ids, as the rule says.
    pub numbers: Vec<u32>,
}

/// Which tokens a [`Mask`] leaves. Ids that have no logit are ignored.
#[derive(Clone, Copy, Debug)]
pub enum MaskRule {
    /// Those whose bit `id % 32` of word `id / 32` is set. Ids past the last word are removed.
    Allowed,
    /// All but these ids.
    Forbidden,
    /// Only these ids.
    Only,
}

impl Mask<'_> {
    /// Marks the removed tokens in a dense row.
    pub(crate) fn apply(&self, row: &mut [f32]) {
        let numbers = &self.numbers;
        match self.rule {
            MaskRule::Allowed => {
                let (covered, rest) = row.split_at_mut(row.len().min(numbers.len() * 32));
                covered.chunks_mut(32).zip(numbers).for_each(|(chunk, &word)| apply_word(chunk, word));
                rest.fill(REMOVED);
            }
            MaskRule::Forbidden => {
                for &id in numbers {
                    if let Some(logit) = row.get_mut(id as usize) {
                        *logit = REMOVED;
                    }
                }
            }
            MaskRule::Only => {
                let kept: Vec<_> =
                    numbers.iter().filter_map(|&id| Some((id, *row.get(id as usize)?))).collect();
                row.fill(REMOVED);
                kept.into_iter().for_each(|(id, logit)| row[id as usize] = logit);
            }
        }
    }
}

fn apply_word(chunk: &mut [f32], word: u32) {
    // A table, because baseline x86-64 has no shift by a different count in each lane.
    const BITS: [u32; 32] = {
        let (mut bits, mut bit) = ([0; 32], 0);
        while bit < 32 {
            bits[bit] = 1 << bit;
            bit += 1;
        }
        bits
    };
    if word != u32::MAX {
        for (logit, bit) in chunk.iter_mut().zip(&BITS) {
            *logit = if word & bit == 0 { REMOVED } else { *logit };
        }
    }
}
