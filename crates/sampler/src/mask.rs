//! Hard limits on the next token, which act before every stage.

use crate::softmax::REMOVED;

/// A named limit on the next token: a constraint, bans, a suppressed end of text.
#[derive(Clone, Copy, Debug)]
pub struct Mask<'a> {
    /// What the step record calls it.
    pub name: &'a str,
    /// Which tokens it leaves.
    pub rule: MaskRule<'a>,
}

/// Which tokens a [`Mask`] leaves. Ids that have no logit are ignored.
#[derive(Clone, Copy, Debug)]
pub enum MaskRule<'a> {
    /// Those whose bit `id % 32` of word `id / 32` is set. Ids past the last word are removed.
    Allowed(&'a [u32]),
    /// All but these ids.
    Forbidden(&'a [u32]),
    /// Only these ids.
    Only(&'a [u32]),
}

impl MaskRule<'_> {
    /// Marks the removed tokens in a dense row.
    pub(crate) fn apply(self, row: &mut [f32]) {
        match self {
            Self::Allowed(words) => {
                let (covered, rest) = row.split_at_mut(row.len().min(words.len() * 32));
                covered.chunks_mut(32).zip(words).for_each(|(chunk, &word)| apply_word(chunk, word));
                rest.fill(REMOVED);
            }
            Self::Forbidden(ids) => {
                for &id in ids {
                    if let Some(logit) = row.get_mut(id as usize) {
                        *logit = REMOVED;
                    }
                }
            }
            Self::Only(ids) => {
                let kept: Vec<_> = ids.iter().filter_map(|&id| Some((id, *row.get(id as usize)?))).collect();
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
