//! The formats whose four-bit codes name one of sixteen unevenly spaced levels.

use crate::group::{bytes_at, split_nibbles};
use crate::scheme::{MOST_BLOCKS, Scale};
use crate::{Scheme, Spec};

const NON_LINEAR: Scheme =
    Scheme::levels(&[-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]);

/// Twice the values of a four-bit float, so that they are whole.
const FLOATS: Scheme = Scheme::levels(&[0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12]);

pub(super) const IQ4_NL: Spec = Spec::quantized(20, 18, NON_LINEAR, |stored, group| {
    group.scale = bytes_at(stored, 0);
    group.codes[0] = split_nibbles(bytes_at(stored, 2), [0; 4]);
});

/// A block's factor has its top two bits in bytes 2 and 3, and its low four in the four bytes after those.
pub(super) const IQ4_XS: Spec = Spec::quantized(23, 136, NON_LINEAR.grouped(1), |stored, group| {
    group.scale = bytes_at(stored, 0);
    for block in 0..MOST_BLOCKS {
        let high = stored[2 + block / 4] >> (2 * (block % 4)) & 3;
        let low = stored[4 + block / 2] >> (4 * (block % 2)) & 15;
        group.factors[block][0] = (high << 4 | low).cast_signed() - 32;
        group.codes[block] = split_nibbles(bytes_at(stored, 8 + 16 * block), [0; 4]);
    }
});

pub(super) const MXFP4: Spec = Spec::quantized(39, 17, FLOATS.scaled(Scale::Exponent), |stored, group| {
    group.scale[0] = stored[0];
    group.codes[0] = split_nibbles(bytes_at(stored, 1), [0; 4]);
});
