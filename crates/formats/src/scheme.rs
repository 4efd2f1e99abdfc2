//! One packed layout for all quantized formats.
//!
//! Every format comes down to unsigned codes in blocks of 32, with `weight = scale · (code - zero) + min`.
//! A *group* of blocks shares a scale and a min. Where it has several blocks, each refines those by small
//! integer factors, for the whole block or for each of its two *parts*. A slab interleaves 32 rows, as two panels:
//!
//! ```text
//! group:  scales × 32  [mins × 32]  block ...
//! block:  [factors (i8 × 32) ...]  planes of panel 0  planes of panel 1
//! ```
//!
//! A plane is one vector: four bytes for each of 16 rows. A *step* is four consecutive columns, a byte
//! each. A code's low field (8, 4 or 2 bits) lies in the first planes, lowest step first, and any higher bits
//! lie likewise in the planes that follow.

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
    /// The width of a stored code, and the number of planes in a block.
    pub bits: usize,
    /// The blocks in a group.
    pub blocks: usize,
    /// The parts of a block that have factors of their own.
    pub parts: usize,
    /// With a min, `zero` is 0; without, half the range of the codes. A part then has a factor for the scale
    /// and one for the min, which in a block of two parts are the nibbles of a byte.
    pub has_min: bool,
    pub scale: Scale,
    /// The code that each stored one stands for, where the levels are not evenly spaced.
    pub table: Option<[u8; 16]>,
    /// The width of a code once it has been looked up.
    pub code_bits: usize,
    /// Where a step stores one index into this, for its four codes' low three bits. The first two planes
    /// then hold a byte of each step's index, a further factor their ninth bits, and the last plane each
    /// code's top bit.
    pub grid: Option<&'static Grid>,
}

pub type Grid = [[u8; 4]; 512];

/// How a group's scale is stored.
#[derive(Clone, Copy)]
pub enum Scale {
    /// An `f16`, to be multiplied by a power of two.
    Half(f32),
    /// A byte `e`, for `2^(e - 128)`. At 255, which MXFP4 reserves, the scale is infinite.
    Exponent,
}

impl Scheme {
    pub(crate) const fn centred(bits: usize) -> Self {
        let scale = Scale::Half(1.0);
        Self { bits, blocks: 1, parts: 1, has_min: false, scale, table: None, code_bits: bits, grid: None }
    }

    pub(crate) const fn with_min(bits: usize) -> Self {
        Self { has_min: true, ..Self::centred(bits) }
    }

    /// Stored code `i` stands for `levels[i]`.
    pub(crate) const fn levels(levels: &[i8]) -> Self {
        let (mut code_bits, mut table, mut index) = (1, [0; 16], 0);
        while index < levels.len() {
            while levels[index].unsigned_abs() >> (code_bits - 1) != 0 {
                code_bits += 1;
            }
            index += 1;
        }
        while index > 0 {
            index -= 1;
            table[index] = (1u8 << (code_bits - 1)).wrapping_add_signed(levels[index]);
        }
        Self { table: Some(table), code_bits, ..Self::centred(levels.len().ilog2() as usize) }
    }

    /// Eight blocks to a group, each of so many parts.
    pub(crate) const fn grouped(self, parts: usize) -> Self {
        Self { blocks: MOST_BLOCKS, parts, ..self }
    }

    pub(crate) const fn scaled(self, scale: Scale) -> Self {
        Self { scale, ..self }
    }
}

/// Offsets are in bytes from the start of a group.
impl Scheme {
    /// The bytes of factors that a row has in each block.
    #[inline(always)]
    pub const fn factors(self) -> usize {
        match self.blocks {
            1 => 0,
            _ if self.has_min => 2,
            _ => self.parts + self.grid.is_some() as usize,
        }
    }

    #[inline(always)]
    pub const fn scale_bytes(self) -> usize {
        if matches!(self.scale, Scale::Exponent) { 1 } else { 2 }
    }

    #[inline(always)]
    pub const fn scale_at(self, row: usize) -> usize {
        self.scale_bytes() * row
    }

    #[inline(always)]
    pub const fn min_at(self, row: usize) -> usize {
        self.scale_at(SLAB_ROWS + row)
    }

    #[inline(always)]
    pub const fn block_at(self, block: usize) -> usize {
        let block_bytes = self.factors() * SLAB_ROWS + PANELS * self.bits * PLANE_BYTES;
        self.scale_at(SLAB_ROWS) * (1 + self.has_min as usize) + block * block_bytes
    }

    #[inline(always)]
    pub const fn factor_at(self, block: usize, factor: usize, row: usize) -> usize {
        self.block_at(block) + factor * SLAB_ROWS + row
    }

    #[inline(always)]
    pub const fn plane_at(self, block: usize, plane: usize, row: usize) -> usize {
        let planes_before = row / LANES * self.bits + plane;
        self.factor_at(block, self.factors(), 0) + planes_before * PLANE_BYTES + 4 * (row % LANES)
    }

    #[inline(always)]
    pub const fn group_bytes(self) -> usize {
        self.block_at(self.blocks)
    }

    /// Where a step's codes have their low bits, and their high ones if there are any.
    #[inline(always)]
    pub const fn fields(self, step: usize) -> (Field, Option<Field>) {
        let low_bits = 1 << self.bits.ilog2();
        let low = Field::new(0, low_bits, step, 0);
        if self.bits == low_bits {
            return (low, None);
        }
        let place = if self.grid.is_some() { 3 } else { low_bits };
        (low, Some(Field::new(low_bits, self.bits - low_bits, step, place)))
    }
}

/// Some bits of each of a step's four codes.
#[derive(Clone, Copy)]
pub struct Field {
    pub plane: usize,
    /// Their lowest bit in a byte of the plane, and in a code.
    pub shift: u32,
    pub place: u32,
    /// Their bits in the four codes.
    pub mask: u32,
}

impl Field {
    #[inline(always)]
    const fn new(first_plane: usize, bits: usize, step: usize, place: usize) -> Self {
        let (plane, shift) = (first_plane + step * bits / 8, (step * bits % 8) as u32);
        Self { plane, shift, place: place as u32, mask: (0x0101_0101 * ((1 << bits) - 1)) << place }
    }
}
