//! NEON with the dot-product extension: a vector is four registers.

use std::arch::aarch64::*;
use std::arch::asm;
use std::mem::transmute;

use super::{LANES, Lanes, Simd, features, intrinsics, registers};

features!(Neon, is_aarch64_feature_detected, ["dotprod"]);

type Floats = [float32x4_t; 4];
type Ints = [int32x4_t; 4];

macro_rules! all {
    (|$i:ident| $value:expr) => {
        registers!([0, 1, 2, 3], |$i| $value)
    };
}

/// `sdot`, which has no stable intrinsic.
#[inline]
#[target_feature(enable = "dotprod")]
fn signed_dot(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    // SAFETY: the instruction touches only its operands.
    unsafe {
        asm!("sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack, preserves_flags));
    }
    sums
}

impl Simd for Neon {
    type Floats = Floats;
    type Ints = Ints;

    const ACCUMULATORS: usize = 6;
    const CENTRES_BYTES: bool = true;

    intrinsics! {
        fn splat(value: f32) -> Floats { [vdupq_n_f32(value); 4] }
        fn load(values: &Lanes) -> Floats { all!(|i| vld1q_f32(values.as_ptr().add(4 * i))) }
        fn lanes(a: Floats) -> Lanes { transmute::<Floats, Lanes>(a) }
        fn load_f16(bytes: &[u8; 2 * LANES]) -> Floats {
            all!(|i| {
                let floats: float32x4_t;
                asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) floats, in(vreg) vld1_u8(bytes.as_ptr().add(8 * i)),
                    options(pure, nomem, nostack));
                floats
            })
        }
        fn to_f16(a: Floats) -> [u16; LANES] {
            transmute::<[uint16x4_t; 4], [u16; LANES]>(all!(|i| {
                let halves: uint16x4_t;
                asm!("fcvtn {:v}.4h, {:v}.4s", lateout(vreg) halves, in(vreg) a[i], options(pure, nomem, nostack));
                halves
            }))
        }

        fn add(a: Floats, b: Floats) -> Floats { all!(|i| vaddq_f32(a[i], b[i])) }
        fn sub(a: Floats, b: Floats) -> Floats { all!(|i| vsubq_f32(a[i], b[i])) }
        fn mul(a: Floats, b: Floats) -> Floats { all!(|i| vmulq_f32(a[i], b[i])) }
        fn div(a: Floats, b: Floats) -> Floats { all!(|i| vdivq_f32(a[i], b[i])) }
        fn mul_add(a: Floats, b: Floats, c: Floats) -> Floats { all!(|i| vfmaq_f32(c[i], a[i], b[i])) }
        // `fmax` treats NaN and the sign of zero in its own way.
        fn max(a: Floats, b: Floats) -> Floats { all!(|i| vbslq_f32(vcgtq_f32(a[i], b[i]), a[i], b[i])) }
        fn zero_below(x: Floats, bound: Floats, value: Floats) -> Floats {
            all!(|i| vbslq_f32(vcltq_f32(x[i], bound[i]), vdupq_n_f32(0.0), value[i]))
        }

        fn splat_int(value: i32) -> Ints { [vdupq_n_s32(value); 4] }
        fn load_ints(bytes: &[u8; 4 * LANES]) -> Ints {
            all!(|i| vreinterpretq_s32_u8(vld1q_u8(bytes.as_ptr().add(16 * i))))
        }
        fn load_i8(bytes: &[u8; LANES]) -> Ints {
            let bytes = vld1q_s8(bytes.as_ptr().cast());
            let (low, high) = (vmovl_s8(vget_low_s8(bytes)), vmovl_high_s8(bytes));
            [vmovl_s16(vget_low_s16(low)), vmovl_high_s16(low), vmovl_s16(vget_low_s16(high)), vmovl_high_s16(high)]
        }
        fn to_floats(a: Ints) -> Floats { all!(|i| vcvtq_f32_s32(a[i])) }
        fn as_bits(a: Floats) -> Ints { all!(|i| vreinterpretq_s32_f32(a[i])) }
        fn as_floats(a: Ints) -> Floats { all!(|i| vreinterpretq_f32_s32(a[i])) }
        fn and(a: Ints, b: Ints) -> Ints { all!(|i| vandq_s32(a[i], b[i])) }
        fn or(a: Ints, b: Ints) -> Ints { all!(|i| vorrq_s32(a[i], b[i])) }
        fn shift_left(a: Ints, bits: u32) -> Ints { all!(|i| vshlq_s32(a[i], vdupq_n_s32(bits.cast_signed()))) }
        fn shift_right(a: Ints, bits: u32) -> Ints {
            all!(|i| vreinterpretq_s32_u32(vshlq_u32(vreinterpretq_u32_s32(a[i]), vdupq_n_s32(-bits.cast_signed()))))
        }
        fn look_up(table: &[u8; 16], bytes: Ints) -> Ints {
            all!(|i| vreinterpretq_s32_u8(vqtbl1q_u8(vld1q_u8(table.as_ptr()), vreinterpretq_u8_s32(bytes[i]))))
        }

        fn dot(bits: usize, sums: Ints, codes: &[Ints], steps: &[[i8; 4]]) -> Ints {
            let activations = vdupq_n_s32(bytemuck::cast(steps[0]));
            // Narrower codes are the same whether signed or not.
            let centre = vreinterpretq_s32_u8(vdupq_n_u8(if bits == 8 { 0x80 } else { 0 }));
            all!(|i| signed_dot(sums[i], veorq_s32(codes[0][i], centre), activations))
        }

        fn prefetch(address: *const u8) {
            asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
        }
    }
}
