//! The reference: what each operation means, a lane at a time.

use std::array::from_fn;

use half::f16;

use super::{LANES, Lanes, Simd};

#[derive(Clone, Copy)]
pub(crate) struct Scalar;

type Ints = [i32; LANES];

impl Simd for Scalar {
    type Floats = Lanes;
    type Ints = Ints;

    /// As for AVX-512, so that its tile shapes are tested on any machine.
    const ACCUMULATORS: usize = 24;
    const IS_REFERENCE: bool = true;

    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    fn splat(self, value: f32) -> Lanes {
        [value; LANES]
    }

    fn load(self, values: &Lanes) -> Lanes {
        *values
    }

    fn lanes(self, a: Lanes) -> Lanes {
        a
    }

    fn load_f16(self, bytes: &[u8; 2 * LANES]) -> Lanes {
        from_fn(|i| f16::from_le_bytes([bytes[2 * i], bytes[2 * i + 1]]).to_f32_const())
    }

    fn to_f16(self, a: Lanes) -> [u16; LANES] {
        a.map(|value| f16::from_f32_const(value).to_bits())
    }

    fn add(self, a: Lanes, b: Lanes) -> Lanes {
        from_fn(|i| a[i] + b[i])
    }

    fn sub(self, a: Lanes, b: Lanes) -> Lanes {
        from_fn(|i| a[i] - b[i])
    }

    fn mul(self, a: Lanes, b: Lanes) -> Lanes {
        from_fn(|i| a[i] * b[i])
    }

    fn div(self, a: Lanes, b: Lanes) -> Lanes {
        from_fn(|i| a[i] / b[i])
    }

    #[inline(never)]
    fn mul_add(self, a: Lanes, b: Lanes, c: Lanes) -> Lanes {
        from_fn(|i| a[i].mul_add(b[i], c[i]))
    }

    fn max(self, a: Lanes, b: Lanes) -> Lanes {
        from_fn(|i| if a[i] > b[i] { a[i] } else { b[i] })
    }

    fn zero_below(self, x: Lanes, bound: Lanes, value: Lanes) -> Lanes {
        from_fn(|i| if x[i] < bound[i] { 0.0 } else { value[i] })
    }

    fn splat_int(self, value: i32) -> Ints {
        [value; LANES]
    }

    fn load_ints(self, bytes: &[u8; 4 * LANES]) -> Ints {
        from_fn(|i| i32::from_le_bytes(bytes.as_chunks().0[i]))
    }

    fn load_i8(self, bytes: &[u8; LANES]) -> Ints {
        bytes.map(|byte| i32::from(byte.cast_signed()))
    }

    fn to_floats(self, a: Ints) -> Lanes {
        a.map(|value| value as f32)
    }

    fn as_bits(self, a: Lanes) -> Ints {
        bytemuck::cast(a)
    }

    fn as_floats(self, a: Ints) -> Lanes {
        bytemuck::cast(a)
    }

    fn and(self, a: Ints, b: Ints) -> Ints {
        from_fn(|i| a[i] & b[i])
    }

    fn or(self, a: Ints, b: Ints) -> Ints {
        from_fn(|i| a[i] | b[i])
    }

    fn shift_left(self, a: Ints, bits: u32) -> Ints {
        a.map(|value| value << bits)
    }

    fn shift_right(self, a: Ints, bits: u32) -> Ints {
        a.map(|value| (value.cast_unsigned() >> bits).cast_signed())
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
