//! Random numbers as a function of where they are used, and the draw itself.

use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::softmax::lane_sum;

/// Where in a reply a draw falls. Equal keys give equal numbers, and different keys independent ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DrawKey {
    /// The request's seed.
    pub seed: u64,
    /// Which of the request's `n` choices.
    pub choice: u32,
    /// How many output tokens come before this one.
    pub index: u64,
    /// How many draws at this index were taken back. Using a number again would bias the second choice.
    pub attempt: u32,
}

/// What a random number is for, so that two uses at one position are independent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Choosing the token.
    Token = 0,
    /// Deciding whether XTC acts.
    Xtc = 1,
}

impl DrawKey {
    /// A number in `[0, 1)`: the top 53 bits of the first eight bytes of ChaCha20, keyed by the fields and
    /// the purpose, all little-endian.
    pub fn uniform(self, purpose: Purpose) -> f64 {
        let mut key = [0; 32];
        key[..8].copy_from_slice(&self.seed.to_le_bytes());
        key[8..12].copy_from_slice(&self.choice.to_le_bytes());
        key[12..20].copy_from_slice(&self.index.to_le_bytes());
        key[20..24].copy_from_slice(&self.attempt.to_le_bytes());
        key[24..28].copy_from_slice(&(purpose as u32).to_le_bytes());
        (ChaCha20Rng::from_seed(key).next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }
}

/// The inverse CDF: the slot at which the running sum of `weights` passes `fraction` of their total.
///
/// It walks whole blocks first, because a running sum over a vocabulary cannot be vectorised.
pub(crate) fn invert(weights: &[f32], fraction: f64, block_sums: &mut Vec<f64>) -> usize {
    const BLOCK: usize = 256;
    block_sums.clear();
    block_sums.extend(weights.chunks(BLOCK).map(|block| lane_sum(block, f64::from)));
    let target = fraction * block_sums.iter().sum::<f64>();
    let (block, rest) = walk(block_sums.iter().copied(), target);
    let (slot, _) = walk(weights[block * BLOCK..].iter().take(BLOCK).map(|&weight| weight.into()), rest);
    block * BLOCK + slot
}

/// The interval that holds `target`, and how far into it that is. Should rounding carry the target past the
/// end, it is the last interval that is not empty.
fn walk(widths: impl Iterator<Item = f64>, mut target: f64) -> (usize, f64) {
    let mut last = (0, target);
    for (index, width) in widths.enumerate().filter(|&(_, width)| width > 0.0) {
        last = (index, target);
        if target < width {
            break;
        }
        target -= width;
    }
    last
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_the_range_never_land_on_a_removed_token() {
        let mut weights = vec![0.0; 1000];
        weights[300..700].fill(0.1);
        assert_eq!(invert(&weights, 0.0, &mut Vec::new()), 300);
        assert_eq!(invert(&weights, 1.0f64.next_down(), &mut Vec::new()), 699);
        assert_eq!(invert(&weights, 1.0, &mut Vec::new()), 699);
    }
}
