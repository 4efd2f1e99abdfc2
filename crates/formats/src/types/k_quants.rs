//! The K formats, in which eight blocks share a scale that each refines by small factors.

use std::array::from_fn;

use crate::group::bytes_at;
use crate::scheme::{BLOCK, MOST_BLOCKS};
use crate::{Group, Scheme, Spec};

pub(super) const Q4_K: Spec = Spec::quantized(12, 144, Scheme::with_min(4).grouped(), |stored, group| {
    parse_with_mins(stored, [0; BLOCK], &stored[16..], group);
});

pub(super) const Q5_K: Spec = Spec::quantized(13, 176, Scheme::with_min(5).grouped(), |stored, group| {
    parse_with_mins(stored, bytes_at(stored, 16), &stored[48..], group);
});

/// Each half of the group has 64 bytes of nibbles and 32 of bit pairs, for four blocks.
pub(super) const Q6_K: Spec = Spec::quantized(14, 210, Scheme::centred(6).grouped(), |stored, group| {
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
