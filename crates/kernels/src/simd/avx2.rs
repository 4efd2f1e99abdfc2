//! AVX2 with FMA and F16C: a vector is two registers.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use super::{LANES, Lanes, Simd, features, intrinsics, registers, steps_in_16_bits};

features!(Avx2, is_x86_feature_detected, ["avx2", "fma", "f16c"]);

type Floats = [__m256; 2];
type Ints = [__m256i; 2];

macro_rules! both {
    (|$i:ident| $value:expr) => {
        registers!([0, 1], |$i| $value)
    };
}

impl Simd for Avx2 {
    type Floats = Floats;
    type Ints = Ints;

    const ACCUMULATORS: usize = 6;
    const CENTRES_BYTES: bool = true;

    #[inline(always)]
    fn dot_steps(bits: usize) -> usize {
        steps_in_16_bits(bits)
    }

    #[inline(always)]
    fn dot(self, bits: usize, sums: Ints, codes: &[Ints], steps: &[[i8; 4]]) -> Ints {
        let mut sums = [[sums]];
        self.dots(bits, &mut sums, [codes], [steps]);
        sums[0][0]
    }

    /// A block's codes do not fit the registers, so each step's meet all the tokens while they are loaded.
    #[inline(always)]
    fn dots<const P: usize, const T: usize>(
        self,
        bits: usize,
        sums: &mut [[Ints; P]; T],
        codes: [&[Ints]; P],
        steps: [&[[i8; 4]]; T],
    ) {
        // SAFETY: `self` exists only where the CPU has these instructions.
        unsafe {
            for p in 0..P {
                let mut pairs = [[_mm256_setzero_si256(); 2]; T];
                for step in 0..codes[p].len() {
                    for t in 0..T {
                        let activations = _mm256_set1_epi32(bytemuck::cast(steps[t][step]));
                        pairs[t] = both!(|i| {
                            let sum =
                                _mm256_add_epi16(pairs[t][i], products(bits, codes[p][step][i], activations));
                            if T > 1 && bits < 8 { in_order(sum) } else { sum }
                        });
                    }
                }
                for t in 0..T {
                    let ones = _mm256_set1_epi16(1);
                    sums[t][p] =
                        both!(|i| _mm256_add_epi32(sums[t][p][i], _mm256_madd_epi16(pairs[t][i], ones)));
                }
            }
        }
    }

    intrinsics! {
        fn splat(value: f32) -> Floats { [_mm256_set1_ps(value); 2] }
        fn load(values: &Lanes) -> Floats { both!(|i| _mm256_loadu_ps(values.as_ptr().add(8 * i))) }
        fn lanes(a: Floats) -> Lanes { transmute::<Floats, Lanes>(a) }
        fn load_f16(bytes: &[u8; 2 * LANES]) -> Floats {
            both!(|i| _mm256_cvtph_ps(_mm_loadu_si128(bytes.as_ptr().add(16 * i).cast())))
        }
        fn to_f16(a: Floats) -> [u16; LANES] {
            transmute::<[__m128i; 2], [u16; LANES]>(both!(|i| _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a[i])))
        }

        fn add(a: Floats, b: Floats) -> Floats { both!(|i| _mm256_add_ps(a[i], b[i])) }
        fn sub(a: Floats, b: Floats) -> Floats { both!(|i| _mm256_sub_ps(a[i], b[i])) }
        fn mul(a: Floats, b: Floats) -> Floats { both!(|i| _mm256_mul_ps(a[i], b[i])) }
        fn div(a: Floats, b: Floats) -> Floats { both!(|i| _mm256_div_ps(a[i], b[i])) }
        fn mul_add(a: Floats, b: Floats, c: Floats) -> Floats { both!(|i| _mm256_fmadd_ps(a[i], b[i], c[i])) }
        fn max(a: Floats, b: Floats) -> Floats { both!(|i| _mm256_max_ps(a[i], b[i])) }
        fn zero_below(x: Floats, bound: Floats, value: Floats) -> Floats {
            both!(|i| _mm256_andnot_ps(_mm256_cmp_ps::<_CMP_LT_OQ>(x[i], bound[i]), value[i]))
        }

        fn splat_int(value: i32) -> Ints { [_mm256_set1_epi32(value); 2] }
        fn load_ints(bytes: &[u8; 4 * LANES]) -> Ints {
            both!(|i| _mm256_loadu_si256(bytes.as_ptr().add(32 * i).cast()))
        }
        fn load_i8(bytes: &[u8; LANES]) -> Ints {
            both!(|i| _mm256_cvtepi8_epi32(_mm_loadl_epi64(bytes.as_ptr().add(8 * i).cast())))
        }
        fn to_floats(a: Ints) -> Floats { both!(|i| _mm256_cvtepi32_ps(a[i])) }
        fn as_bits(a: Floats) -> Ints { both!(|i| _mm256_castps_si256(a[i])) }
        fn as_floats(a: Ints) -> Floats { both!(|i| _mm256_castsi256_ps(a[i])) }
        fn and(a: Ints, b: Ints) -> Ints { both!(|i| _mm256_and_si256(a[i], b[i])) }
        fn or(a: Ints, b: Ints) -> Ints { both!(|i| _mm256_or_si256(a[i], b[i])) }
        fn shift_left(a: Ints, bits: u32) -> Ints {
            both!(|i| _mm256_sllv_epi32(a[i], _mm256_set1_epi32(bits.cast_signed())))
        }
        fn shift_right(a: Ints, bits: u32) -> Ints {
            both!(|i| _mm256_srlv_epi32(a[i], _mm256_set1_epi32(bits.cast_signed())))
        }
        fn look_up(table: &[u8; 16], bytes: Ints) -> Ints {
            let table = _mm256_broadcastsi128_si256(_mm_loadu_si128(table.as_ptr().cast()));
            both!(|i| _mm256_shuffle_epi8(table, bytes[i]))
        }

        fn prefetch(address: *const u8) { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }
}

/// The sums of neighbouring pairs of products, in 16 bits.
#[inline]
#[target_feature(enable = "avx2")]
fn products(bits: usize, codes: __m256i, activations: __m256i) -> __m256i {
    if bits < 8 {
        return _mm256_maddubs_epi16(codes, activations);
    }
    // 2 * 255 * 127 would saturate, so centre the codes and move their signs across.
    let signed = _mm256_xor_si256(codes, _mm256_set1_epi8(i8::MIN));
    _mm256_maddubs_epi16(_mm256_abs_epi8(signed), _mm256_sign_epi8(activations, signed))
}

/// No instruction. Without it the compiler regroups integer sums until they spill, which costs a fifth of the speed.
#[inline]
#[target_feature(enable = "avx2")]
fn in_order(mut sum: __m256i) -> __m256i {
    // SAFETY: it is a comment.
    unsafe { asm!("/* {0} */", inout(ymm_reg) sum, options(nomem, nostack, preserves_flags)) };
    sum
}
