//! Quantizing weights at load, to the same bytes as ggml's tools.

use half::f16;
use pellucid_formats::Format;
use pellucid_formats::scheme::BLOCK;

use crate::names::names;

/// A format that floating-point weights can be converted to as they are loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Quantize {
    /// 8.5 bits a weight.
    Q8_0,
    /// 4.5 bits a weight.
    Q4_0,
}

names!(Quantize { Q8_0: "q8_0", Q4_0: "q4_0" });

impl Quantize {
    /// The format that this produces.
    pub fn format(self) -> Format {
        match self {
            Self::Q8_0 => Format::Q8_0,
            Self::Q4_0 => Format::Q4_0,
        }
    }

    /// Converts `stored`, which holds whole blocks' worth of the floating-point format `from`, to `quantized`.
    pub fn convert(self, from: Format, stored: &[u8], quantized: &mut [u8]) {
        let mut values = [0.0; BLOCK];
        let blocks = quantized.chunks_exact_mut(self.format().bytes(BLOCK));
        for (stored, block) in stored.chunks_exact(from.bytes(BLOCK)).zip(blocks) {
            from.widen(stored, &mut values);
            let scale = quantize_block(self, &values, &mut block[2..]);
            block[..2].copy_from_slice(&f16::from_f32(scale).to_le_bytes());
        }
    }
}

/// Writes the codes and returns the scale.
fn quantize_block(quantize: Quantize, values: &[f32; BLOCK], codes: &mut [u8]) -> f32 {
    // By bits, so that a NaN wins and spoils the scale instead of vanishing.
    let magnitude = |value: &f32| value.abs().to_bits();
    let largest = values.iter().map(magnitude).max().unwrap_or(0);
    let inverse_of = |scale: f32| if scale == 0.0 { 0.0 } else { 1.0 / scale };
    match quantize {
        Quantize::Q8_0 => {
            let scale = f32::from_bits(largest) / 127.0;
            for (code, value) in codes.iter_mut().zip(values) {
                // Rounds halves away from zero, without the call that `round` needs on baseline x86-64.
                let scaled = value * inverse_of(scale);
                *code = ((scaled + 0.5f32.next_down().copysign(scaled)) as i8).cast_unsigned();
            }
            scale
        }
        Quantize::Q4_0 => {
            let scale = values.iter().find(|value| magnitude(value) == largest).unwrap_or(&0.0) / -8.0;
            let code = |i: usize| ((values[i] * inverse_of(scale) + 8.5) as u8).min(15);
            for (i, pair) in codes.iter_mut().enumerate() {
                *pair = code(i) | code(i + BLOCK / 2) << 4;
            }
            scale
        }
    }
}
