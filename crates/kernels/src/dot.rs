//! The dot product of a vector with a stored one.

use crate::isa::{Backend, dispatch};
use crate::simd::{LANES, Lanes, Simd, sum_lanes};

/// `Σ a · b`, where `stored` holds `b` as little-endian `f32`. It keeps 16 partial sums and folds them in a
/// fixed order, so it has the same bits on every CPU.
///
/// # Panics
/// If the two differ in length.
pub fn dot(vector: &[f32], stored: &[u8]) -> f32 {
    assert_eq!(size_of_val(vector), stored.len());
    let ((whole, rest), (stored, stored_rest)) = (vector.as_chunks::<LANES>(), stored.as_chunks());
    let (mut last, mut stored_last): (Lanes, _) = ([0.0; LANES], [0; size_of::<Lanes>()]);
    last[..rest.len()].copy_from_slice(rest);
    stored_last[..stored_rest.len()].copy_from_slice(stored_rest);
    dispatch!(Backend::best(), |s| {
        let mut sums = s.splat(0.0);
        for (a, b) in whole.iter().zip(stored) {
            sums = s.mul_add(s.load(a), s.as_floats(s.load_ints(b)), sums);
        }
        sum_lanes(s.lanes(s.mul_add(s.load(&last), s.as_floats(s.load_ints(&stored_last)), sums)))
    })
}
