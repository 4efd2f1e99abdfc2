//! The formats in which weights are stored and packed. Internal to pellucid: use the `pellucid` crate.
//!
//! A format describes itself once, in `types/`. File readers take its number and size from there, and the
//! kernels its [`Scheme`]. So a new quantized type is a function that reads its blocks, and a line in the
//! table in `types/mod.rs`.

// Counted loops over small arrays are what the compiler unrolls.
#![allow(clippy::needless_range_loop)]

mod group;
pub mod scheme;
mod types;

pub use group::Group;
pub use scheme::Scheme;
pub use types::Format;

/// All that there is to know of a format.
#[derive(Clone, Copy)]
struct Spec {
    /// Its number in GGUF files.
    ggml_id: u32,
    unit: (usize, usize),
    decoding: Decoding,
}

#[derive(Clone, Copy)]
enum Decoding {
    /// Converts stored values to `f32`.
    Float(fn(&[u8], &mut [f32])),
    /// Reads one stored unit as a group of this scheme.
    Quantized(Scheme, fn(&[u8], &mut Group)),
}

impl Spec {
    const fn quantized(ggml_id: u32, bytes: usize, scheme: Scheme, parse: fn(&[u8], &mut Group)) -> Self {
        Self {
            ggml_id,
            unit: (scheme.blocks * scheme::BLOCK, bytes),
            decoding: Decoding::Quantized(scheme, parse),
        }
    }
}

impl Format {
    /// The format that GGUF files number `id`.
    pub fn of_ggml_id(id: u32) -> Option<Self> {
        Self::ALL.iter().copied().find(|format| format.spec().ggml_id == id)
    }

    /// How it is packed, if it is quantized.
    #[inline]
    pub const fn scheme(self) -> Option<Scheme> {
        match self.spec().decoding {
            Decoding::Float(_) => None,
            Decoding::Quantized(scheme, _) => Some(scheme),
        }
    }

    /// Whether this is one of the quantized formats.
    #[inline]
    pub const fn is_quantized(self) -> bool {
        self.scheme().is_some()
    }

    /// The values and the bytes in the smallest piece that is stored by itself.
    #[inline]
    pub const fn unit(self) -> (usize, usize) {
        self.spec().unit
    }

    /// The stored size of this many values, which fill whole units.
    #[inline]
    pub const fn bytes(self, values: usize) -> usize {
        let (unit_values, unit_bytes) = self.unit();
        values / unit_values * unit_bytes
    }

    /// Converts stored values to `f32`.
    ///
    /// # Panics
    /// If the format is quantized.
    pub fn widen(self, stored: &[u8], values: &mut [f32]) {
        let Decoding::Float(widen) = self.spec().decoding else { panic!("{self:?} is quantized") };
        assert_eq!(stored.len(), self.bytes(values.len()));
        widen(stored, values);
    }

    /// Reads one stored unit.
    ///
    /// # Panics
    /// If the format is not quantized.
    #[inline(always)]
    pub fn parse(self, stored: &[u8], group: &mut Group) {
        let Decoding::Quantized(_, parse) = self.spec().decoding else { panic!("{self:?} has no blocks") };
        parse(stored, group);
    }
}
