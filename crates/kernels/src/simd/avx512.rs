//! AVX-512, with VNNI and without: a vector is one register.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{LANES, Lanes, Simd, features, intrinsics, steps_in_16_bits};

features!(Avx512, is_x86_feature_detected, ["avx512f", "avx512bw", "avx512vl", "avx512vnni"]);
features!(Avx512Bw, is_x86_feature_detected, ["avx512f", "avx512bw", "avx512vl"]);

macro_rules! all_but_the_dot_product {
    () => {
        type Floats = __m512;
        type Ints = __m512i;

        const ACCUMULATORS: usize = 24;
        const PREFETCH_BYTES: usize = 8192;

        intrinsics! {
            fn splat(value: f32) -> __m512 { _mm512_set1_ps(value) }
            fn load(values: &Lanes) -> __m512 { _mm512_loadu_ps(values.as_ptr()) }
            fn lanes(a: __m512) -> Lanes { transmute::<__m512, Lanes>(a) }
            fn load_f16(bytes: &[u8; 2 * LANES]) -> __m512 {
                _mm512_cvtph_ps(_mm256_loadu_si256(bytes.as_ptr().cast()))
            }
            fn to_f16(a: __m512) -> [u16; LANES] {
                transmute::<__m256i, [u16; LANES]>(_mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a))
            }

            fn add(a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
            fn sub(a: __m512, b: __m512) -> __m512 { _mm512_sub_ps(a, b) }
            fn mul(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
            fn div(a: __m512, b: __m512) -> __m512 { _mm512_div_ps(a, b) }
            fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 { _mm512_fmadd_ps(a, b, c) }
            fn max(a: __m512, b: __m512) -> __m512 { _mm512_max_ps(a, b) }
            fn zero_below(x: __m512, bound: __m512, value: __m512) -> __m512 {
                _mm512_maskz_mov_ps(_mm512_cmp_ps_mask::<_CMP_NLT_UQ>(x, bound), value)
            }

            fn splat_int(value: i32) -> __m512i { _mm512_set1_epi32(value) }
            fn load_ints(bytes: &[u8; 4 * LANES]) -> __m512i { _mm512_loadu_si512(bytes.as_ptr().cast()) }
            fn load_i8(bytes: &[u8; LANES]) -> __m512i {
                _mm512_cvtepi8_epi32(_mm_loadu_si128(bytes.as_ptr().cast()))
            }
            fn to_floats(a: __m512i) -> __m512 { _mm512_cvtepi32_ps(a) }
            fn as_bits(a: __m512) -> __m512i { _mm512_castps_si512(a) }
            fn as_floats(a: __m512i) -> __m512 { _mm512_castsi512_ps(a) }
            fn and(a: __m512i, b: __m512i) -> __m512i { _mm512_and_si512(a, b) }
            fn or(a: __m512i, b: __m512i) -> __m512i { _mm512_or_si512(a, b) }
            fn shift_left(a: __m512i, bits: u32) -> __m512i {
                _mm512_sllv_epi32(a, _mm512_set1_epi32(bits.cast_signed()))
            }
            fn shift_right(a: __m512i, bits: u32) -> __m512i {
                _mm512_srlv_epi32(a, _mm512_set1_epi32(bits.cast_signed()))
            }
            fn look_up(table: &[u8; 16], bytes: __m512i) -> __m512i {
                _mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(table.as_ptr().cast())), bytes)
            }

            fn prefetch(address: *const u8) { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }
    };
}

impl Simd for Avx512 {
    all_but_the_dot_product!();

    intrinsics! {
        fn dot(_bits: usize, sums: __m512i, codes: &[__m512i], steps: &[[i8; 4]]) -> __m512i {
            _mm512_dpbusd_epi32(sums, codes[0], _mm512_set1_epi32(bytemuck::cast(steps[0])))
        }
    }
}

impl Simd for Avx512Bw {
    all_but_the_dot_product!();

    const SPLITS_BYTES: bool = true;

    #[inline(always)]
    fn dot_steps(bits: usize) -> usize {
        steps_in_16_bits(bits)
    }

    intrinsics! {
        fn dot(_bits: usize, sums: __m512i, codes: &[__m512i], steps: &[[i8; 4]]) -> __m512i {
            let mut pairs = _mm512_setzero_si512();
            for step in 0..codes.len() {
                let activations = _mm512_set1_epi32(bytemuck::cast(steps[step]));
                pairs = _mm512_add_epi16(pairs, _mm512_maddubs_epi16(codes[step], activations));
            }
            _mm512_add_epi32(sums, _mm512_madd_epi16(pairs, _mm512_set1_epi16(1)))
        }
    }
}
