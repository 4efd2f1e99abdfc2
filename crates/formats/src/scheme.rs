//! One packed layout for all quantized formats.
//!
//! Every format comes down to unsigned codes in blocks of 32, with `weight = scale · (code - zero) + min`.
//! A *group* of blocks shares an `f16` scale and min, and in the K formats each block refines those by two
//! small integer factors. A slab interleaves 32 rows, as two panels:
//!
//! ```text
//! group:  scales (f16 × 32)  [mins (f16 × 32)]  block ...
//! block:  [factors (i8 × 32) × 2]  planes of panel 0  planes of panel 1
//! ```
//!
//! A plane is one vector: four bytes for each of 16 rows. A *step* is four consecutive columns, a byte
//! each. Codes of 8 bits take a plane a step. Narrower ones put the low nibbles of steps `2i` and `2i + 1`
//! in plane `i`, and their higher bits, lowest step first, in the planes that follow.

#![expect(missing_docs, reason = "the terms are defined above")]

/// The rows of a panel, which are the lanes of a vector.
pub const LANES: usize = 16;
pub const BLOCK: usize = 32;
pub const STEPS: usize = BLOCK / 4;
pub const PANELS: usize = 2;
pub const SLAB_ROWS: usize = PANELS * LANES;
pub const PLANE_BYTES: usize = 4 * LANES;
pub const MOST_BLOCKS: usize = 8;

#[derive(Clone, Copy)]
pub struct Scheme {
    /// The width of a code, and the number of planes in a block.
    pub bits: usize,
    /// The blocks in a group. Where there are several, they have factors.
    pub blocks: usize,
    pub offset: Offset,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Offset {
    /// `zero` is half the range of the codes. A block's factors scale its two halves.
    Centred,
    /// There is a `min`. A block's factors multiply the scale and the min.
    Min,
}

/// Offsets are in bytes from the start of a group.
impl Scheme {
    pub(crate) const fn centred(bits: usize) -> Self {
        Self { bits, blocks: 1, offset: Offset::Centred }
    }

    pub(crate) const fn with_min(bits: usize) -> Self {
        Self { bits, blocks: 1, offset: Offset::Min }
    }

    pub(crate) const fn grouped(self) -> Self {
        Self { blocks: MOST_BLOCKS, ..self }
    }

    #[inline(always)]
    pub const fn has_min(self) -> bool {
        matches!(self.offset, Offset::Min)
    }

    #[inline(always)]
    pub const fn has_factors(self) -> bool {
        self.blocks > 1
    }

    /// The parts of a block that have scales of their own.
    #[inline(always)]
    pub const fn parts(self) -> usize {
        if self.has_factors() && !self.has_min() { 2 } else { 1 }
    }

    #[inline(always)]
    pub const fn scale_at(self, row: usize) -> usize {
        2 * row
    }

    #[inline(always)]
    pub const fn min_at(self, row: usize) -> usize {
        2 * (SLAB_ROWS + row)
    }

    #[inline(always)]
    pub const fn block_bytes(self) -> usize {
        self.factor_bytes() + PANELS * self.bits * PLANE_BYTES
    }

    #[inline(always)]
    pub const fn block_at(self, block: usize) -> usize {
        2 * SLAB_ROWS * (1 + self.has_min() as usize) + block * self.block_bytes()
    }

    #[inline(always)]
    pub const fn factor_at(self, block: usize, factor: usize, row: usize) -> usize {
        self.block_at(block) + factor * SLAB_ROWS + row
    }

    #[inline(always)]
    pub const fn plane_at(self, block: usize, plane: usize, row: usize) -> usize {
        let planes_before = row / LANES * self.bits + plane;
        self.block_at(block) + self.factor_bytes() + planes_before * PLANE_BYTES + 4 * (row % LANES)
    }

    #[inline(always)]
    pub const fn group_bytes(self) -> usize {
        self.block_at(self.blocks)
    }

    /// For codes of 5 or 6 bits: the plane that holds a step's high bits, and the lowest of them in a byte.
    #[inline(always)]
    pub const fn high_bits_at(self, step: usize) -> (usize, u32) {
        let bit = step * (self.bits - 4);
        (4 + bit / 8, (bit % 8) as u32)
    }

    /// The high bits of four codes, when they lie at the bottom of their bytes.
    #[inline(always)]
    pub const fn high_bits_mask(self) -> u32 {
        0x0101_0101 * ((1 << (self.bits - 4)) - 1)
    }

    #[inline(always)]
    const fn factor_bytes(self) -> usize {
        if self.has_factors() { 2 * SLAB_ROWS } else { 0 }
    }
}
