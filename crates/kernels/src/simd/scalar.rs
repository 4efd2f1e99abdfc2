//! The reference: what each operation means, a lane at a time.

use std::array::from_fn;

use half::f16;

use super::{Features, LANES, Lanes, Simd};

#[derive(Clone, Copy)]
pub(crate) struct Scalar;

type Ints = [i32; LANES];

impl Features for Scalar {}

/// Defines operations by what they do to one lane of each vector.
macro_rules! lanewise {
    ($($name:ident($($vector:ident: $type:ty),* $(; $bits:ident)?) -> $result:ty = $lane:expr;)*) => {$(
        fn $name(self, $($vector: $type,)* $($bits: u32)?) -> $result {
            from_fn(|lane| {
                $(let $vector = $vector[lane];)*
                $lane
            })
        }
    )*};
}

impl Simd for Scalar {
    type Floats = Lanes;
    type Ints = Ints;

    /// As for AVX-512, so that its tile shapes are tested on any machine.
    const ACCUMULATORS: usize = 24;
    const IS_REFERENCE: bool = true;

    lanewise! {
        add(a: Lanes, b: Lanes) -> Lanes = a + b;
        sub(a: Lanes, b: Lanes) -> Lanes = a - b;
        mul(a: Lanes, b: Lanes) -> Lanes = a * b;
        div(a: Lanes, b: Lanes) -> Lanes = a / b;
        max(a: Lanes, b: Lanes) -> Lanes = if a > b { a } else { b };
        zero_below(x: Lanes, bound: Lanes, value: Lanes) -> Lanes = if x < bound { 0.0 } else { value };
        load(values: &Lanes) -> Lanes = values;
        lanes(a: Lanes) -> Lanes = a;
        to_f16(a: Lanes) -> [u16; LANES] = f16::from_f32_const(a).to_bits();

        load_i8(bytes: &[u8; LANES]) -> Ints = bytes.cast_signed().into();
        to_floats(a: Ints) -> Lanes = a as f32;
        as_bits(a: Lanes) -> Ints = a.to_bits().cast_signed();
        as_floats(a: Ints) -> Lanes = f32::from_bits(a.cast_unsigned());
        and(a: Ints, b: Ints) -> Ints = a & b;
        or(a: Ints, b: Ints) -> Ints = a | b;
        shift_left(a: Ints; bits) -> Ints = a << bits;
        shift_right(a: Ints; bits) -> Ints = (a.cast_unsigned() >> bits).cast_signed();
    }

    fn splat(self, value: f32) -> Lanes {
        [value; LANES]
    }

    fn load_f16(self, bytes: &[u8; 2 * LANES]) -> Lanes {
        from_fn(|i| f16::from_le_bytes([bytes[2 * i], bytes[2 * i + 1]]).to_f32_const())
    }

    #[inline(never)]
    fn mul_add(self, a: Lanes, b: Lanes, c: Lanes) -> Lanes {
        from_fn(|i| a[i].mul_add(b[i], c[i]))
    }

    fn splat_int(self, value: i32) -> Ints {
        [value; LANES]
    }

    fn load_ints(self, bytes: &[u8; 4 * LANES]) -> Ints {
        from_fn(|i| i32::from_le_bytes(bytes.as_chunks().0[i]))
    }

    fn look_up(self, table: &[u8; 16], bytes: Ints) -> Ints {
        bytes.map(|lane| i32::from_le_bytes(lane.to_le_bytes().map(|byte| table[usize::from(byte)])))
    }

    #[inline(never)]
    fn dot(self, _bits: usize, mut sums: Ints, codes: &[Ints], steps: &[[i8; 4]]) -> Ints {
        for (codes, step) in codes.iter().zip(steps) {
            for (sum, codes) in sums.iter_mut().zip(codes) {
                for (code, &activation) in codes.to_le_bytes().into_iter().zip(step) {
                    *sum += i32::from(code) * i32::from(activation);
                }
            }
        }
        sums
    }
}
