//! Instruction sets, and the choice of one at run time.

use crate::names::names;
use crate::simd;

/// An instruction set for the kernels. All of them give the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// The portable reference, which is slow.
    Scalar,
    /// x86-64 with AVX2, FMA and F16C.
    Avx2,
    /// x86-64 with AVX-512 (F, BW, VL) and VNNI.
    Avx512,
    /// 64-bit Arm with the dot-product extension.
    Neon,
    /// x86-64 with AVX-512 (F, BW, VL) but no VNNI, such as Skylake servers.
    Avx512Bw,
}

impl Isa {
    const SLOWEST_FIRST: [Self; 5] = [Self::Scalar, Self::Neon, Self::Avx2, Self::Avx512Bw, Self::Avx512];

    /// The instruction sets that this CPU has, slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        Self::SLOWEST_FIRST.into_iter().filter(|&isa| Backend::new(isa).is_some())
    }

    /// The fastest instruction set that this CPU has.
    pub fn best() -> Self {
        Self::available().last().unwrap_or(Self::Scalar)
    }
}

names!(
    Isa { Scalar: "scalar", Neon: "neon", Avx2: "avx2", Avx512Bw: "avx512bw", Avx512: "avx512" },
    "auto" => Isa::best()
);

/// Proof that the CPU has an instruction set.
#[derive(Clone, Copy)]
pub(crate) enum Backend {
    Scalar(simd::Scalar),
    #[cfg(target_arch = "x86_64")]
    Avx2(simd::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512Bw(simd::Avx512Bw),
    #[cfg(target_arch = "x86_64")]
    Avx512(simd::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(simd::Neon),
}

impl Backend {
    pub fn new(isa: Isa) -> Option<Self> {
        match isa {
            Isa::Scalar => Some(Self::Scalar(simd::Scalar)),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => simd::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512Bw => simd::Avx512Bw::detect().map(Self::Avx512Bw),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => simd::Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => simd::Neon::detect().map(Self::Neon),
            _ => None,
        }
    }

    pub fn best() -> Self {
        Self::new(Isa::best()).unwrap_or(Self::Scalar(simd::Scalar))
    }
}

/// Compiles `$body` once for each instruction set, with `$simd` bound to it, and runs the backend's.
/// Whatever the body calls must be `#[inline(always)]` to get the instructions too.
macro_rules! dispatch {
    ($backend:expr, |$simd:ident| $body:expr) => {
        match $backend {
            $crate::isa::Backend::Scalar($simd) => dispatch!(@enter $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Backend::Avx2($simd) => dispatch!(@enter $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Backend::Avx512Bw($simd) => dispatch!(@enter $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Backend::Avx512($simd) => dispatch!(@enter $simd, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::isa::Backend::Neon($simd) => dispatch!(@enter $simd, $body),
        }
    };
    (@enter $simd:ident, $body:expr) => {
        $crate::simd::Features::enter($simd, #[inline(always)] || $body)
    };
}
pub(crate) use dispatch;
