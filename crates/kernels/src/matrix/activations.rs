//! Activations in 8 bits, for the quantized kernels. Each block of each token is scaled by itself, so a
//! token's codes never depend on its neighbours in the batch.

use pellucid_formats::scheme::{BLOCK, LANES, STEPS};

use crate::cpu::for_row_groups;
use crate::exp::ROUNDER;
use crate::isa::{Backend, dispatch};
use crate::memory::Disjoint;
use crate::pool::Pool;
use crate::rows::Rows;

/// 32 activations, with the sums that take a weight's zero or min into account.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub(super) struct Block {
    /// Within ±127.
    pub steps: [[i8; 4]; STEPS],
    pub scale: f32,
    /// `scale` times the sum of the codes.
    scaled_sum: f32,
    /// Minus the sum of the codes, and minus that of their first half.
    negated_sums: [i32; 2],
}

impl Block {
    /// Minus the sum of the codes, in one of the block's one or two parts.
    #[inline(always)]
    pub fn negated_sum(&self, parts: usize, part: usize) -> i32 {
        let [whole, first_half] = self.negated_sums;
        match (parts, part) {
            (1, _) => whole,
            (_, 0) => first_half,
            _ => whole.wrapping_sub(first_half),
        }
    }

    /// `scale` times the sum of the codes, likewise.
    #[inline(always)]
    pub fn scaled_sum(&self, parts: usize, part: usize) -> f32 {
        if parts == 1 { self.scaled_sum } else { -self.scale * self.negated_sum(parts, part) as f32 }
    }
}

/// Blocks in the order that the kernel reads them: all tokens' first, then all tokens' second.
#[derive(Default)]
pub(crate) struct QuantizedRows {
    blocks: Vec<Block>,
    tokens: usize,
}

impl QuantizedRows {
    pub(super) fn fill(&mut self, backend: Backend, pool: &Pool, rows: &Rows) {
        assert!(rows.width().is_multiple_of(BLOCK));
        self.tokens = rows.count();
        let stride = self.stride();
        let needed = stride * (rows.width() / BLOCK);
        if self.blocks.len() < needed {
            self.blocks.resize(needed, Block::default());
        }
        let blocks = Disjoint::new(&mut self.blocks);
        for_row_groups(pool, rows.count(), |tokens| {
            dispatch!(backend, |_simd| {
                for token in tokens.clone() {
                    for (index, values) in rows.row(token).as_chunks().0.iter().enumerate() {
                        // SAFETY: this token's blocks belong to this group alone.
                        unsafe { blocks.part(index * stride + token, 1)[0] = quantize(values) };
                    }
                }
            });
        });
    }

    /// One block of every token.
    #[inline(always)]
    pub(super) fn column(&self, block: usize) -> &[Block] {
        &self.blocks[block * self.stride()..][..self.tokens]
    }

    /// Odd, so that one token's blocks spread over the sets of the cache.
    #[inline(always)]
    fn stride(&self) -> usize {
        self.tokens | 1
    }
}

/// The codes and the scale of at most a block of values, made as an activation's are.
#[inline(always)]
pub(crate) fn quantize_block(values: &[f32]) -> ([[i8; LANES]; 2], f32) {
    let mut padded = [0.0; BLOCK];
    padded[..values.len()].copy_from_slice(values);
    let block = quantize(&padded);
    (bytemuck::cast(block.steps), block.scale)
}

#[inline(always)]
fn quantize(values: &[f32; BLOCK]) -> Block {
    // By bits, so that a NaN wins and reaches the output through the scale.
    let mut largest = 0;
    for value in values {
        largest = largest.max(value.abs().to_bits());
    }
    let largest = f32::from_bits(largest);
    let inverse = if largest < 1e-30 { 0.0 } else { 127.0 / largest };

    let (mut codes, mut sums) = ([0i8; BLOCK], [0; 2]);
    for half in 0..2 {
        for i in half * BLOCK / 2..(half + 1) * BLOCK / 2 {
            let code =
                (values[i] * inverse + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()).cast_signed();
            codes[i] = code as i8;
            sums[half] = code.wrapping_add(sums[half]);
        }
    }
    let (scale, sum) = (largest / 127.0, sums[0].wrapping_add(sums[1]));
    let negated_sums = [sum.wrapping_neg(), sums[0].wrapping_neg()];
    Block { steps: bytemuck::cast(codes), scale, scaled_sum: scale * sum as f32, negated_sums }
}
