//! Sixteen lanes on every instruction set.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod scalar;

#[cfg(target_arch = "aarch64")]
pub(crate) use neon::Neon;
pub(crate) use scalar::Scalar;
#[cfg(target_arch = "x86_64")]
pub(crate) use {avx2::Avx2, avx512::Avx512, avx512::Avx512Bw};

/// The lanes of a vector. Widths that the kernels sum over must be multiples of it.
pub const LANES: usize = pellucid_formats::scheme::LANES;

/// One vector in memory.
pub(crate) type Lanes = [f32; LANES];

/// The CPU features that an instruction set needs.
pub(crate) trait Features: Copy + Send + Sync {
    /// Runs `kernel` where the compiler may use them.
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }
}

/// The operations that kernels are written in. Each gives the same bits in every implementation, and a
/// value of the implementing type exists only if the CPU has its instructions.
pub(crate) trait Simd: Features {
    /// Sixteen `f32`.
    type Floats: Copy;
    /// Sixteen `i32`, or four bytes a lane.
    type Ints: Copy;

    /// How many vectors of sums fit in registers, beside their operands.
    const ACCUMULATORS: usize;

    /// How far the kernels prefetch ahead of the weights in hand, in all their streams together.
    const PREFETCH_BYTES: usize = 2048;

    /// Whether this is the slow reference, for which no kernel is worth specialising.
    const IS_REFERENCE: bool = false;

    fn splat(self, value: f32) -> Self::Floats;
    fn load(self, values: &Lanes) -> Self::Floats;
    fn lanes(self, a: Self::Floats) -> Lanes;
    fn load_f16(self, bytes: &[u8; 2 * LANES]) -> Self::Floats;
    /// Rounds to the nearest `f16`, ties to even.
    fn to_f16(self, a: Self::Floats) -> [u16; LANES];

    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn sub(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn div(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `a * b + c`, rounded once.
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    /// `if a > b { a } else { b }`.
    fn max(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `if x < bound { 0.0 } else { value }`.
    fn zero_below(self, x: Self::Floats, bound: Self::Floats, value: Self::Floats) -> Self::Floats;

    fn splat_int(self, value: i32) -> Self::Ints;
    fn load_ints(self, bytes: &[u8; 4 * LANES]) -> Self::Ints;
    /// Sign-extends each byte to a lane.
    fn load_i8(self, bytes: &[u8; LANES]) -> Self::Ints;
    fn to_floats(self, a: Self::Ints) -> Self::Floats;
    fn as_bits(self, a: Self::Floats) -> Self::Ints;
    fn as_floats(self, a: Self::Ints) -> Self::Floats;
    fn and(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn or(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn shift_left(self, a: Self::Ints, bits: u32) -> Self::Ints;
    /// Shifts zeros in.
    fn shift_right(self, a: Self::Ints, bits: u32) -> Self::Ints;
    /// Replaces each byte, which is below 16, by that entry of `table`.
    fn look_up(self, table: &[u8; 16], bytes: Self::Ints) -> Self::Ints;

    /// Whether [`Simd::dot`] takes 128 off codes of 8 bits, rather than leaving that to its caller.
    const CENTRES_BYTES: bool = false;

    /// Whether it cannot take codes of 8 bits at all, so that its caller gives it each half of them in turn.
    const SPLITS_BYTES: bool = false;

    /// How many steps of `bits`-bit codes one call of [`Simd::dot`] takes at most.
    fn dot_steps(_bits: usize) -> usize {
        1
    }

    /// Adds to each lane the exact products of its four unsigned codes with a step's four activations,
    /// which lie within ±127, for each step.
    fn dot(self, bits: usize, sums: Self::Ints, codes: &[Self::Ints], steps: &[[i8; 4]]) -> Self::Ints;

    /// [`Simd::dot`] of each of `P` panels' codes with each of `T` tokens' steps.
    #[inline(always)]
    fn dots<const P: usize, const T: usize>(
        self,
        bits: usize,
        sums: &mut [[Self::Ints; P]; T],
        codes: [&[Self::Ints]; P],
        steps: [&[[i8; 4]]; T],
    ) {
        for t in 0..T {
            for p in 0..P {
                sums[t][p] = self.dot(bits, sums[t][p], codes[p], steps[t]);
            }
        }
    }

    /// Hints that a cache line will be read soon. The address may be anything.
    fn prefetch(self, _address: *const u8) {}
}

/// How many steps sum in 16 bits without overflow: one adds at most `2 * (2^bits - 1) * 127`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn steps_in_16_bits(bits: usize) -> usize {
    1 << 7usize.saturating_sub(bits)
}

/// The sum of a vector's lanes, by halving.
#[inline(always)]
pub(crate) fn sum_lanes(mut lanes: Lanes) -> f32 {
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] += lanes[lane + half];
        }
    }
    lanes[0]
}

/// The largest lane of a vector that holds no NaN.
#[inline(always)]
pub(crate) fn max_lane(lanes: Lanes) -> f32 {
    lanes.into_iter().fold(f32::NEG_INFINITY, |best, lane| if lane > best { lane } else { best })
}

/// Defines an instruction set from one list, so that the features which it enables are those that it detects.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! features {
    ($name:ident, $is_detected:ident, [$($feature:tt),*]) => {
        #[derive(Clone, Copy)]
        pub(crate) struct $name(());

        impl $name {
            pub fn detect() -> Option<Self> {
                ($(std::arch::$is_detected!($feature))&&*).then_some(Self(()))
            }
        }

        impl super::Features for $name {
            #[inline]
            fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
                $(#[target_feature(enable = $feature)])*
                fn with_features<R>(kernel: impl FnOnce() -> R) -> R {
                    kernel()
                }
                // SAFETY: `detect` found these features.
                unsafe { with_features(kernel) }
            }
        }
    };
}

/// Defines methods of [`Simd`] whose bodies use the instruction set's intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        fn $name(self, $($argument: $type),*) $(-> $result)? {
            // SAFETY: `self` exists only where the CPU has these instructions, and the only memory that a
            // body reads is what its arguments borrow.
            unsafe { $body }
        }
    )*};
}

/// Builds a vector that spans several registers, from an expression in the register's index.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! registers {
    ([$($index:literal),*], |$i:ident| $value:expr) => {
        [$({ let $i: usize = $index; $value }),*]
    };
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use {features, intrinsics, registers};
