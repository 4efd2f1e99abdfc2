//! The formats in which an index picks the magnitudes of four or eight weights at once from a fixed grid.
//!
//! IQ3_S keeps its indices. The others are widened as they are packed, to a code for each weight, which takes more
//! memory and changes no value. A file in `grids/` has a byte for each weight of each entry: the rank of its level.

use std::array::from_fn;

use crate::group::bytes_at;
use crate::scheme::{Grid, MOST_BLOCKS, Scale};
use crate::{Group, Scheme, Spec};

static IQ1_GRID: &[u8] = include_bytes!("grids/iq1_s.bin");
static IQ2_XXS_GRID: &[u8] = include_bytes!("grids/iq2_xxs.bin");
static IQ2_XS_GRID: &[u8] = include_bytes!("grids/iq2_xs.bin");
static IQ2_S_GRID: &[u8] = include_bytes!("grids/iq2_s.bin");
static IQ3_XXS_GRID: &[u8] = include_bytes!("grids/iq3_xxs.bin");
const IQ3_S_GRID: &Grid = include_bytes!("grids/iq3_s.bin").as_chunks().0.first_chunk().unwrap();

/// -1, 0 and 1, with an eighth added or, in the second half, taken off.
const ONE_BIT: Scheme = Scheme::levels(&[-7, 1, 9, 0, -9, -1, 7, 0]).scaled(Scale::Half(0.125));
const TWO_BITS: Scheme = Scheme::levels(&[8, 25, 43, 0, -8, -25, -43, 0]).scaled(Scale::Half(0.125));
const THREE_BITS: Scheme =
    Scheme::levels(&[4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62])
        .scaled(Scale::Half(0.25));
const INDEXED: Scheme = Scheme {
    bits: 3,
    grid: Some(IQ3_S_GRID),
    ..Scheme::levels(&[1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15])
};

/// After the scale: a byte of each step's index, a byte of ninth bits for each block, the signs, and the factors.
pub(super) const IQ3_S: Spec = Spec::quantized(21, 110, INDEXED.grouped(1), |stored, group| {
    group.scale = bytes_at(stored, 0);
    for block in 0..MOST_BLOCKS {
        group.indices[block] = bytes_at(stored, 2 + 8 * block);
        group.codes[block] = from_fn(|i| (stored[74 + 4 * block + i / 8] >> (i % 8) & 1) << 3);
        group.factors[block] = [odd(nibble(&stored[106..], block)), stored[66 + block].cast_signed()];
    }
});

/// After the indices, each block has a word of signs with its factor on top.
pub(super) const IQ3_XXS: Spec = Spec::quantized(18, 98, THREE_BITS.grouped(1), |stored, group| {
    group.scale = bytes_at(stored, 0);
    for block in 0..MOST_BLOCKS {
        let word = u32::from_le_bytes(bytes_at(stored, 66 + 4 * block));
        group.factors[block][0] = odd((word >> 28) as u8);
        group.codes[block] = from_fn(|i| {
            let level = IQ3_XXS_GRID[4 * usize::from(stored[2 + 8 * block + i / 4]) + i % 4];
            level | (with_parity(word >> (7 * (i / 8))) >> (i % 8) & 1) << 3
        });
    }
});

/// Each block has four indices, and a word of signs with its factor on top.
pub(super) const IQ2_XXS: Spec = Spec::quantized(16, 66, TWO_BITS.grouped(1), |stored, group| {
    group.scale = bytes_at(stored, 0);
    for (block, stored) in stored[2..].chunks_exact(8).enumerate() {
        let word = u32::from_le_bytes(bytes_at(stored, 4));
        group.factors[block][0] = odd((word >> 28) as u8);
        expand(group, block, IQ2_XXS_GRID, |entry| (stored[entry].into(), with_parity(word >> (7 * entry))));
    }
});

/// An entry is nine bits of index under seven of signs.
pub(super) const IQ2_XS: Spec = Spec::quantized(17, 74, TWO_BITS.grouped(2), |stored, group| {
    group.scale = bytes_at(stored, 0);
    for block in 0..MOST_BLOCKS {
        group.factors[block] = from_fn(|part| odd(nibble(&stored[66..], 2 * block + part)));
        expand(group, block, IQ2_XS_GRID, |entry| {
            let bits = u16::from_le_bytes(bytes_at(stored, 2 + 8 * block + 2 * entry));
            (bits & 511, with_parity((bits >> 9).into()))
        });
    }
});

/// After the scale: the indices' low bytes, the signs, the indices' top two bits, and the factors.
pub(super) const IQ2_S: Spec = Spec::quantized(22, 82, TWO_BITS.grouped(2), |stored, group| {
    group.scale = bytes_at(stored, 0);
    for block in 0..MOST_BLOCKS {
        group.factors[block] = from_fn(|part| odd(nibble(&stored[74..], 2 * block + part)));
        expand(group, block, IQ2_S_GRID, |entry| {
            let index = [stored[2 + 4 * block + entry], stored[66 + block] >> (2 * entry) & 3];
            (u16::from_le_bytes(index), stored[34 + 4 * block + entry])
        });
    }
});

/// A block's 16 further bits are three for each index, three of factor, and the sign of its eighth.
pub(super) const IQ1_S: Spec = Spec::quantized(19, 50, ONE_BIT.grouped(1), |stored, group| {
    group.scale = bytes_at(stored, 0);
    for block in 0..MOST_BLOCKS {
        let bits = u16::from_le_bytes(bytes_at(stored, 34 + 2 * block));
        group.factors[block][0] = odd((bits >> 12 & 7) as u8);
        expand(group, block, IQ1_GRID, |entry| {
            (
                u16::from(stored[2 + 4 * block + entry]) | (bits >> (3 * entry) & 7) << 8,
                255 * (bits >> 15) as u8,
            )
        });
    }
});

/// An entry's nibble is the sign of its eighth over the top of its index. Each of the last four words holds
/// four factors under a nibble of the scale.
pub(super) const IQ1_M: Spec = Spec::quantized(29, 56, ONE_BIT.grouped(2), |stored, group| {
    let words: [u16; 4] = from_fn(|word| u16::from_le_bytes(bytes_at(stored, 48 + 2 * word)));
    group.scale = (0..4).map(|word| words[word] >> 12 << (4 * word)).sum::<u16>().to_le_bytes();
    for block in 0..MOST_BLOCKS {
        group.factors[block] =
            from_fn(|part| odd((words[block / 2] >> (6 * (block % 2) + 3 * part) & 7) as u8));
        expand(group, block, IQ1_GRID, |entry| {
            let top = nibble(&stored[32..], 4 * block + entry);
            (u16::from_le_bytes([stored[4 * block + entry], top & 7]), 255 * (top >> 3))
        });
    }
});

/// Writes a block's three-bit codes from its four entries, each an index and the top bits of eight codes.
fn expand(group: &mut Group, block: usize, grid: &[u8], entry: impl Fn(usize) -> (u16, u8)) {
    for (position, codes) in group.codes[block].as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let (index, tops) = entry(position);
        let levels: [u8; 8] = bytes_at(grid, 8 * usize::from(index));
        *codes = from_fn(|i| levels[i] | (tops >> i & 1) << 2);
    }
}

/// Seven signs are stored, and the eighth makes the number of negative weights even.
fn with_parity(signs: u32) -> u8 {
    let seven = signs as u8 & 127;
    seven | (seven.count_ones() as u8 & 1) << 7
}

fn nibble(bytes: &[u8], index: usize) -> u8 {
    bytes[index / 2] >> (4 * (index % 2)) & 15
}

fn odd(rank: u8) -> i8 {
    (2 * rank + 1).cast_signed()
}
