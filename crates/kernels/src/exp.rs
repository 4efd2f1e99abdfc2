//! The exponential. The standard library's differs between platforms, so we have our own.

use std::f32::consts::LOG2_E;

use crate::simd::Simd;

/// Below this the result would be subnormal, and is zero.
pub(crate) const LOWEST: f32 = -87.0;
/// The result for this is still finite.
pub(crate) const HIGHEST: f32 = 88.0;

/// Adding this rounds a small value to an integer, which is left in the low bits of the sum.
pub(crate) const ROUNDER: f32 = (3 << 22) as f32;

/// `e^x` for `x` up to [`HIGHEST`], within three units in the last place. NaN stays NaN.
#[inline(always)]
pub(crate) fn exp<S: Simd>(s: S, x: S::Floats) -> S::Floats {
    // ln 2 in two parts, the first short enough that multiples of it are exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    const BIASED_ROUNDER: f32 = ROUNDER + 127.0;

    // e^x = 2^n * e^r, where |r| <= ln(2) / 2.
    let biased = s.mul_add(x, s.splat(LOG2_E), s.splat(BIASED_ROUNDER));
    let n = s.sub(biased, s.splat(BIASED_ROUNDER));
    let r = s.mul_add(n, s.splat(-LN_2_LOW), s.mul_add(n, s.splat(-LN_2_HIGH), x));

    let mut series = s.splat(1.0 / 720.0);
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = s.mul_add(series, r, s.splat(coefficient));
    }
    let power = s.as_floats(s.shift_left(s.as_bits(biased), 23));
    s.zero_below(x, s.splat(LOWEST), s.mul(series, power))
}
