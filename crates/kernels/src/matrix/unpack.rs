//! One panel's block, read from a slab into vectors: what [`Group::decode`](pellucid_formats::Group::decode) does for a row.

use pellucid_formats::Scheme;
use pellucid_formats::scheme::{Field, Grid, PLANE_BYTES, STEPS, Scale};

use crate::simd::{LANES, Simd};

#[derive(Clone, Copy)]
pub(super) struct Unpacked<S: Simd> {
    pub codes: [S::Ints; STEPS],
    /// The high halves of codes that are [split](is_split), which leaves only the low ones in `codes`.
    pub high_halves: [S::Ints; STEPS],
    /// For each part.
    pub scales: [S::Floats; 2],
    pub mins: [S::Floats; 2],
}

impl<S: Simd> Unpacked<S> {
    #[inline(always)]
    pub fn new(s: S, scheme: Scheme, group: &[u8], block: usize, panel: usize) -> Self {
        let row = panel * LANES;
        let mut factors = [s.splat_int(0); 2];
        for factor in 0..scheme.factors() {
            factors[factor] = s.load_i8(array_at(group, scheme.factor_at(block, factor, row)));
        }
        let mut scales = [group_scale(s, scheme, group, row); 2];
        let mut mins = [s.splat(0.0); 2];
        if scheme.has_min {
            mins = [s.load_f16(array_at(group, scheme.min_at(row))); 2];
        }
        for part in 0..scheme.parts.min(scheme.factors()) {
            let (mut of_scale, mut of_min) = (factors[part], factors[1]);
            if scheme.has_min && scheme.parts == 2 {
                of_min = s.and(s.shift_right(of_scale, 4), s.splat_int(15));
                of_scale = s.and(of_scale, s.splat_int(15));
            }
            scales[part] = s.mul(scales[part], s.to_floats(of_scale));
            mins[part] = s.mul(mins[part], s.to_floats(of_min));
        }

        let planes = group[scheme.plane_at(block, 0, row)..][..scheme.bits * PLANE_BYTES].as_chunks().0;
        let [mut codes, mut high_halves] = [[s.splat_int(0); STEPS]; 2];
        for step in 0..STEPS {
            let (low, high) = scheme.fields(step);
            codes[step] = match scheme.grid {
                Some(grid) => {
                    gather(s, grid, &planes[step / 4], array_at(group, scheme.factor_at(block, 1, row)), step)
                }
                None => read(s, planes, low),
            };
            if let Some(high) = high {
                codes[step] = s.or(codes[step], read(s, planes, high));
            }
            let (stored, nibbles) = (codes[step], s.splat_int(0x0f0f_0f0f));
            (codes[step], high_halves[step]) = match (&scheme.table, is_split::<S>(scheme)) {
                (None, false) => (stored, stored),
                (Some(table), false) => (s.look_up(table, stored), stored),
                (None, true) => (s.and(stored, nibbles), s.and(s.shift_right(stored, 4), nibbles)),
                (Some(table), true) => {
                    (s.look_up(&halves(table, 0), stored), s.look_up(&halves(table, 4), stored))
                }
            };
        }
        Self { codes, high_halves, scales, mins }
    }
}

/// Whether the codes are multiplied as two halves of four bits.
#[inline(always)]
pub(super) fn is_split<S: Simd>(scheme: Scheme) -> bool {
    S::SPLITS_BYTES && scheme.code_bits == 8
}

#[inline(always)]
fn halves(table: &[u8; 16], shift: u32) -> [u8; 16] {
    (u128::from_le_bytes(*table) >> shift & u128::from_le_bytes([15; 16])).to_le_bytes()
}

#[inline(always)]
fn group_scale<S: Simd>(s: S, scheme: Scheme, group: &[u8], row: usize) -> S::Floats {
    match scheme.scale {
        Scale::Half(1.0) => s.load_f16(array_at(group, scheme.scale_at(row))),
        Scale::Half(multiplier) => {
            s.mul(s.load_f16(array_at(group, scheme.scale_at(row))), s.splat(multiplier))
        }
        Scale::Exponent => {
            let exponents = s.and(s.load_i8(array_at(group, scheme.scale_at(row))), s.splat_int(255));
            // An exponent of zero stands for a subnormal number.
            let doubled = s.max(s.as_floats(s.shift_left(exponents, 23)), s.splat(f32::from_bits(1 << 22)));
            s.mul(doubled, s.splat(0.5))
        }
    }
}

#[inline(always)]
fn read<S: Simd>(s: S, planes: &[[u8; PLANE_BYTES]], Field { plane, shift, place, mask }: Field) -> S::Ints {
    let bits = s.load_ints(&planes[plane]);
    let moved =
        if shift < place { s.shift_left(bits, place - shift) } else { s.shift_right(bits, shift - place) };
    s.and(moved, s.splat_int(mask.cast_signed()))
}

/// A lane at a time: on many CPUs that is as fast as the gather instructions, and on some far faster.
#[inline(always)]
fn gather<S: Simd>(
    s: S,
    grid: &Grid,
    indices: &[u8; PLANE_BYTES],
    ninth_bits: &[u8; LANES],
    step: usize,
) -> S::Ints {
    let mut entries = [[0; 4]; LANES];
    for lane in 0..LANES {
        let ninth_bit = usize::from(ninth_bits[lane]) >> step & 1;
        entries[lane] = grid[usize::from(indices[4 * lane + step % 4]) | ninth_bit << 8];
    }
    s.load_ints(bytemuck::cast_ref(&entries))
}

#[inline(always)]
fn array_at<const N: usize>(bytes: &[u8], at: usize) -> &[u8; N] {
    bytes[at..].first_chunk().expect("the bytes lie within the group")
}
