//! One row's group of quantized blocks, on its way between a file, a slab and plain floats.

use std::array::from_fn;

use half::f16;

use super::format::Format;
use super::scheme::{BLOCK, MOST_BLOCKS, STEPS, Scheme};

const NIBBLES: u32 = 0x0f0f_0f0f;

#[derive(Default)]
pub(super) struct Group {
    scale: [u8; 2],
    min: [u8; 2],
    factors: [[i8; 2]; MOST_BLOCKS],
    codes: [[u8; BLOCK]; MOST_BLOCKS],
}

impl Group {
    /// Reads one unit of a quantized format, as ggml lays it out.
    #[inline(always)]
    pub fn parse(&mut self, format: Format, stored: &[u8]) {
        let pair = |at: usize| [stored[at], stored[at + 1]];
        self.scale = pair(if format == Format::Q6_K { 208 } else { 0 });
        match format {
            Format::Q8_0 => self.codes[0] = bytes_at(stored, 2).map(|byte| byte ^ 0x80),
            Format::Q4_0 => self.codes[0] = split_nibbles(bytes_at(stored, 2), [0; 4]),
            Format::Q5_0 => self.codes[0] = split_nibbles(bytes_at(stored, 6), bytes_at(stored, 2)),
            Format::Q4_1 => (self.min, self.codes[0]) = (pair(2), split_nibbles(bytes_at(stored, 4), [0; 4])),
            Format::Q5_1 => {
                (self.min, self.codes[0]) =
                    (pair(2), split_nibbles(bytes_at(stored, 8), bytes_at(stored, 4)));
            }
            Format::Q4_K => self.parse_with_mins(stored, [0; BLOCK], &stored[16..]),
            Format::Q5_K => self.parse_with_mins(stored, bytes_at(stored, 16), &stored[48..]),
            Format::Q6_K => self.parse_q6_k(stored),
            Format::F32 | Format::F16 | Format::BF16 => unreachable!("{format:?} has no blocks"),
        }
    }

    /// Q4_K and Q5_K: twelve bytes hold sixteen 6-bit factors, and two blocks share each run of nibbles.
    fn parse_with_mins(&mut self, stored: &[u8], fifth_bits: [u8; BLOCK], nibbles: &[u8]) {
        self.min = [stored[2], stored[3]];
        let packed: [u8; 12] = bytes_at(stored, 4);
        for block in 0..MOST_BLOCKS {
            let [scale, min] = [0, 1].map(|which| match block.checked_sub(4) {
                None => packed[4 * which + block] & 63,
                Some(i) => (packed[8 + i] >> (4 * which) & 15) | (packed[4 * which + i] >> 6) << 4,
            });
            // The file's min is subtracted; ours is added.
            self.factors[block] = [scale.cast_signed(), -min.cast_signed()];
            let low: [u8; BLOCK] = bytes_at(nibbles, block / 2 * BLOCK);
            self.codes[block] =
                from_fn(|i| (low[i] >> (4 * (block % 2)) & 15) | (fifth_bits[i] >> block & 1) << 4);
        }
    }

    /// Q6_K: each half of the group has 64 bytes of nibbles and 32 of bit pairs, for four blocks.
    fn parse_q6_k(&mut self, stored: &[u8]) {
        for block in 0..MOST_BLOCKS {
            let (half, quarter) = (block / 4, block % 4);
            let low: [u8; BLOCK] = bytes_at(stored, 64 * half + BLOCK * (quarter % 2));
            let high: [u8; BLOCK] = bytes_at(stored, 128 + BLOCK * half);
            self.factors[block] = bytes_at(stored, 192 + 2 * block).map(u8::cast_signed);
            self.codes[block] =
                from_fn(|i| (low[i] >> (4 * (quarter / 2)) & 15) | (high[i] >> (2 * quarter) & 3) << 4);
        }
    }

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
}

/// Writes the weights that a row of a slab's group stands for.
pub(super) fn decode(scheme: Scheme, row: usize, packed: &[u8], weights: &mut [f32]) {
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

#[inline(always)]
fn bytes_at<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..].first_chunk().expect("the bytes lie within the group")
}

/// The low nibbles are a block's first half and the high ones its second; bit `i` tops code `i`.
#[inline(always)]
fn split_nibbles(nibbles: [u8; 16], fifth_bits: [u8; 4]) -> [u8; BLOCK] {
    let mut codes = [0; BLOCK];
    for i in 0..16 {
        (codes[i], codes[16 + i]) = (nibbles[i] & 15, nibbles[i] >> 4);
    }
    for i in 0..BLOCK {
        codes[i] |= (fifth_bits[i / 8] >> (i % 8) & 1) << 4;
    }
    codes
}
