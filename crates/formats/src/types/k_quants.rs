//! The K formats, in which eight blocks share a scale that each refines by small factors.

use std::array::from_fn;

use crate::group::bytes_at;
use crate::scheme::{BLOCK, MOST_BLOCKS};
use crate::{Group, Scheme, Spec};

/// A part's byte holds the factors of its scale and of its min.
pub(super) const Q2_K: Spec = Spec::quantized(10, 84, Scheme::with_min(2).grouped(2), |stored, group| {
    // The file's min is subtracted; ours is added.
    (group.scale, group.min) = (bytes_at(stored, 80), [stored[82], stored[83] ^ 0x80]);
    for block in 0..MOST_BLOCKS {
        group.factors[block] = bytes_at(stored, 2 * block).map(u8::cast_signed);
        group.codes[block] = bit_pairs(&stored[16..], block);
    }
});

/// The codes' top bits come first. The sixteen factors have their low four bits in eight bytes, and their top two in four.
pub(super) const Q3_K: Spec = Spec::quantized(11, 110, Scheme::centred(3).grouped(2), |stored, group| {
    group.scale = bytes_at(stored, 108);
    for block in 0..MOST_BLOCKS {
        group.factors[block] = [2 * block, 2 * block + 1].map(|part| {
            let low = stored[96 + part % 8] >> (4 * (part / 8)) & 15;
            let high = stored[104 + part % 4] >> (2 * (part / 4)) & 3;
            (high << 4 | low).cast_signed() - 32
        });
        let low = bit_pairs(&stored[32..], block);
        group.codes[block] = from_fn(|i| low[i] | (stored[i] >> block & 1) << 2);
    }
});

pub(super) const Q4_K: Spec = Spec::quantized(12, 144, Scheme::with_min(4).grouped(1), |stored, group| {
    parse_with_mins(stored, [0; BLOCK], &stored[16..], group);
});

pub(super) const Q5_K: Spec = Spec::quantized(13, 176, Scheme::with_min(5).grouped(1), |stored, group| {
    parse_with_mins(stored, bytes_at(stored, 16), &stored[48..], group);
});

/// Each half of the group has 64 bytes of nibbles and 32 of bit pairs, for four blocks.
pub(super) const Q6_K: Spec = Spec::quantized(14, 210, Scheme::centred(6).grouped(2), |stored, group| {
    group.scale = bytes_at(stored, 208);
    for block in 0..MOST_BLOCKS {
        let (half, quarter) = (block / 4, block % 4);
        let low: [u8; BLOCK] = bytes_at(stored, 64 * half + BLOCK * (quarter % 2));
        let high: [u8; BLOCK] = bytes_at(stored, 128 + BLOCK * half);
        group.factors[block] = bytes_at(stored, 192 + 2 * block).map(u8::cast_signed);
        group.codes[block] =
            from_fn(|i| (low[i] >> (4 * (quarter / 2)) & 15) | (high[i] >> (2 * quarter) & 3) << 4);
    }
});

/// Twelve bytes hold sixteen 6-bit factors, and two blocks share each run of nibbles.
fn parse_with_mins(stored: &[u8], fifth_bits: [u8; BLOCK], nibbles: &[u8], group: &mut Group) {
    (group.scale, group.min) = (bytes_at(stored, 0), bytes_at(stored, 2));
    let packed: [u8; 12] = bytes_at(stored, 4);
    for block in 0..MOST_BLOCKS {
        let [scale, min] = [0, 1].map(|which| match block.checked_sub(4) {
            None => packed[4 * which + block] & 63,
            Some(i) => (packed[8 + i] >> (4 * which) & 15) | (packed[4 * which + i] >> 6) << 4,
        });
        // The file's min is subtracted; ours is added.
        group.factors[block] = [scale.cast_signed(), -min.cast_signed()];
        let low: [u8; BLOCK] = bytes_at(nibbles, block / 2 * BLOCK);
        group.codes[block] =
            from_fn(|i| (low[i] >> (4 * (block % 2)) & 15) | (fifth_bits[i] >> block & 1) << 4);
    }
}

/// Four blocks share each run of 32 bytes.
fn bit_pairs(stored: &[u8], block: usize) -> [u8; BLOCK] {
    bytes_at(stored, block / 4 * BLOCK).map(|byte| byte >> (2 * (block % 4)) & 3)
}
