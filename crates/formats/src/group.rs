//! One row's group of quantized blocks, on its way between a file, a slab and plain floats.

use half::f16;

use crate::scheme::{BLOCK, MOST_BLOCKS, STEPS, Scheme};

const NIBBLES: u32 = 0x0f0f_0f0f;

/// The terms of a [`Scheme`]'s formula, unpacked.
#[derive(Default)]
pub struct Group {
    pub(crate) scale: [u8; 2],
    pub(crate) min: [u8; 2],
    pub(crate) factors: [[i8; 2]; MOST_BLOCKS],
    pub(crate) codes: [[u8; BLOCK]; MOST_BLOCKS],
}

impl Group {
    /// Writes this as a row of a slab's group.
    #[inline(always)]
    pub fn pack(&self, scheme: Scheme, row: usize, packed: &mut [u8]) {
        packed[scheme.scale_at(row)..][..2].copy_from_slice(&self.scale);
        if scheme.has_min() {
            packed[scheme.min_at(row)..][..2].copy_from_slice(&self.min);
        }
        for block in 0..scheme.blocks {
            if scheme.has_factors() {
                for factor in 0..2 {
                    packed[scheme.factor_at(block, factor, row)] =
                        self.factors[block][factor].cast_unsigned();
                }
            }
            let mut planes = [0; STEPS];
            for step in 0..STEPS {
                let codes = u32::from_le_bytes(bytes_at(&self.codes[block], 4 * step));
                if scheme.bits == 8 {
                    planes[step] = codes;
                } else {
                    let (plane, bit) = scheme.high_bits_at(step);
                    planes[step / 2] |= (codes & NIBBLES) << (4 * (step % 2));
                    planes[plane] |= (codes >> 4 & scheme.high_bits_mask()) << bit;
                }
            }
            for plane in 0..scheme.bits {
                packed[scheme.plane_at(block, plane, row)..][..4]
                    .copy_from_slice(&planes[plane].to_le_bytes());
            }
        }
    }

    /// Writes the weights that a row of a slab's group stands for.
    pub fn decode(scheme: Scheme, row: usize, packed: &[u8], weights: &mut [f32]) {
        let half_at = |at| f16::from_le_bytes(bytes_at(packed, at)).to_f32();
        for (block, weights) in weights.chunks_exact_mut(BLOCK).enumerate() {
            let plane = |plane| u32::from_le_bytes(bytes_at(packed, scheme.plane_at(block, plane, row)));
            let factor = |factor| match scheme.has_factors() {
                true => f32::from(packed[scheme.factor_at(block, factor, row)].cast_signed()),
                false => 1.0,
            };
            for (step, weights) in weights.chunks_exact_mut(4).enumerate() {
                let codes = if scheme.bits == 8 {
                    plane(step)
                } else {
                    let (high_plane, bit) = scheme.high_bits_at(step);
                    let high =
                        if scheme.bits > 4 { plane(high_plane) >> bit & scheme.high_bits_mask() } else { 0 };
                    (plane(step / 2) >> (4 * (step % 2)) & NIBBLES) | high << 4
                };
                let scale = half_at(scheme.scale_at(row)) * factor(step * scheme.parts() / STEPS);
                for (weight, code) in weights.iter_mut().zip(codes.to_le_bytes()) {
                    *weight = match scheme.has_min() {
                        true => scale * f32::from(code) + half_at(scheme.min_at(row)) * factor(1),
                        false => scale * (f32::from(code) - (1 << (scheme.bits - 1)) as f32),
                    };
                }
            }
        }
    }
}

#[inline(always)]
pub(crate) fn bytes_at<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..].first_chunk().expect("the bytes lie within the group")
}

/// The low nibbles are a block's first half and the high ones its second; bit `i` tops code `i`.
#[inline(always)]
pub(crate) fn split_nibbles(nibbles: [u8; 16], fifth_bits: [u8; 4]) -> [u8; BLOCK] {
    let mut codes = [0; BLOCK];
    for i in 0..16 {
        (codes[i], codes[16 + i]) = (nibbles[i] & 15, nibbles[i] >> 4);
    }
    for i in 0..BLOCK {
        codes[i] |= (fifth_bits[i / 8] >> (i % 8) & 1) << 4;
    }
    codes
}
