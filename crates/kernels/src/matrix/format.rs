//! The formats in which checkpoints store weights.

use half::{bf16, f16};

use super::scheme::{self, Scheme};
use crate::tile::Element;

/// How a checkpoint stores a row of weights. The quantized formats are ggml's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, non_camel_case_types, reason = "the formats go by their usual names")]
pub enum Format {
    F32,
    F16,
    BF16,
    Q8_0,
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q4_K,
    Q5_K,
    Q6_K,
}

/// Which kernel a format takes.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Dense(Element),
    Quantized(Scheme),
}

impl Format {
    pub(super) const fn kind(self) -> Kind {
        match self {
            Self::F32 => Kind::Dense(Element::F32),
            Self::F16 => Kind::Dense(Element::F16),
            Self::BF16 => Kind::Dense(Element::Bf16Pair),
            Self::Q8_0 => Kind::Quantized(scheme::Q8_0),
            Self::Q4_0 => Kind::Quantized(scheme::Q4_0),
            Self::Q4_1 => Kind::Quantized(scheme::Q4_1),
            Self::Q5_0 => Kind::Quantized(scheme::Q5_0),
            Self::Q5_1 => Kind::Quantized(scheme::Q5_1),
            Self::Q4_K => Kind::Quantized(scheme::Q4_K),
            Self::Q5_K => Kind::Quantized(scheme::Q5_K),
            Self::Q6_K => Kind::Quantized(scheme::Q6_K),
        }
    }

    /// Whether this is one of the quantized formats.
    pub fn is_quantized(self) -> bool {
        matches!(self.kind(), Kind::Quantized(_))
    }

    /// The values and the bytes in the smallest piece that is stored by itself.
    pub const fn unit(self) -> (usize, usize) {
        match self {
            Self::F32 => (1, 4),
            Self::F16 | Self::BF16 => (1, 2),
            Self::Q8_0 => (32, 34),
            Self::Q4_0 => (32, 18),
            Self::Q4_1 => (32, 20),
            Self::Q5_0 => (32, 22),
            Self::Q5_1 => (32, 24),
            Self::Q4_K => (256, 144),
            Self::Q5_K => (256, 176),
            Self::Q6_K => (256, 210),
        }
    }

    /// The stored size of this many values, which fill whole units.
    pub const fn bytes(self, values: usize) -> usize {
        let (unit_values, unit_bytes) = self.unit();
        values / unit_values * unit_bytes
    }

    /// Converts stored values to `f32`.
    ///
    /// # Panics
    /// If the format is quantized: those are decoded through a [`Matrix`](super::Matrix).
    pub fn widen(self, stored: &[u8], values: &mut [f32]) {
        fn each<const N: usize>(stored: &[u8], values: &mut [f32], widen: impl Fn([u8; N]) -> f32) {
            values.iter_mut().zip(stored.as_chunks().0).for_each(|(value, &bytes)| *value = widen(bytes));
        }
        assert_eq!(stored.len(), self.bytes(values.len()));
        match self {
            Self::F32 => each(stored, values, f32::from_le_bytes),
            Self::F16 => each(stored, values, |bytes| f16::from_le_bytes(bytes).to_f32()),
            Self::BF16 => each(stored, values, |bytes| bf16::from_le_bytes(bytes).to_f32()),
            _ => panic!("{self:?} is quantized"),
        }
    }
}
