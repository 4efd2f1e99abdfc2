//! One row's group of quantized blocks, on its way between a file, a slab and plain floats.

use half::f16;

use crate::scheme::{BLOCK, Field, MOST_BLOCKS, STEPS, Scale, Scheme};

/// The terms of a [`Scheme`]'s formula, unpacked.
#[derive(Default)]
pub struct Group {
    pub(crate) scale: [u8; 2],
    pub(crate) min: [u8; 2],
    pub(crate) factors: [[i8; 2]; MOST_BLOCKS],
    pub(crate) codes: [[u8; BLOCK]; MOST_BLOCKS],
    /// The low byte of each step's index, if there is a grid.
    pub(crate) indices: [[u8; STEPS]; MOST_BLOCKS],
}

impl Group {
    /// Writes this as a row of a slab's group.
    #[inline(always)]
    pub fn pack(&self, scheme: Scheme, row: usize, packed: &mut [u8]) {
        packed[scheme.scale_at(row)..][..scheme.scale_bytes()]
            .copy_from_slice(&self.scale[..scheme.scale_bytes()]);
        if scheme.has_min {
            packed[scheme.min_at(row)..][..2].copy_from_slice(&self.min);
        }
        for block in 0..scheme.blocks {
            for factor in 0..scheme.factors() {
                packed[scheme.factor_at(block, factor, row)] = self.factors[block][factor].cast_unsigned();
            }
            let mut planes = [0; STEPS];
            for step in 0..STEPS {
                let codes = u32::from_le_bytes(bytes_at(&self.codes[block], 4 * step));
                let (low, high) = scheme.fields(step);
                planes[low.plane] |= (codes & low.mask) << low.shift;
                if let Some(high) = high {
                    planes[high.plane] |= (codes & high.mask) >> high.place << high.shift;
                }
            }
            if scheme.grid.is_some() {
                [planes[0], planes[1]] =
                    [0, 4].map(|at| u32::from_le_bytes(bytes_at(&self.indices[block], at)));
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
        let scale = match scheme.scale {
            Scale::Half(multiplier) => half_at(scheme.scale_at(row)) * multiplier,
            Scale::Exponent => {
                f32::from_bits((u32::from(packed[scheme.scale_at(row)]) << 23).max(1 << 22)) * 0.5
            }
        };
        let min = if scheme.has_min { half_at(scheme.min_at(row)) } else { 0.0 };
        for (block, weights) in weights.chunks_exact_mut(BLOCK).enumerate() {
            let factor = |factor| packed[scheme.factor_at(block, factor, row)];
            let signed = |index| f32::from(factor(index).cast_signed());
            for (step, weights) in weights.chunks_exact_mut(4).enumerate() {
                let part = step * scheme.parts / STEPS;
                let (scale, min) = match (scheme.factors(), scheme.has_min, scheme.parts) {
                    (0, ..) => (scale, min),
                    (_, true, 1) => (scale * signed(0), min * signed(1)),
                    (_, true, _) => {
                        (scale * f32::from(factor(part) & 15), min * f32::from(factor(part) >> 4))
                    }
                    (_, false, _) => (scale * signed(part), min),
                };
                for (weight, code) in weights.iter_mut().zip(codes(scheme, row, packed, block, step)) {
                    *weight = match scheme.has_min {
                        true => scale * f32::from(code) + min,
                        false => scale * (f32::from(code) - (1 << (scheme.code_bits - 1)) as f32),
                    };
                }
            }
        }
    }
}

/// A step's codes, after any lookup.
#[inline(always)]
fn codes(scheme: Scheme, row: usize, packed: &[u8], block: usize, step: usize) -> [u8; 4] {
    let plane = |plane| bytes_at(packed, scheme.plane_at(block, plane, row));
    let read =
        |field: Field| u32::from_le_bytes(plane(field.plane)) >> field.shift << field.place & field.mask;
    let (low, high) = scheme.fields(step);
    let low = scheme.grid.map_or(read(low), |grid| {
        let ninth_bit = packed[scheme.factor_at(block, 1, row)] >> step & 1;
        u32::from_le_bytes(grid[usize::from(plane(step / 4)[step % 4]) | usize::from(ninth_bit) << 8])
    });
    (low | high.map_or(0, read))
        .to_le_bytes()
        .map(|code| scheme.table.map_or(code, |table| table[usize::from(code)]))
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
