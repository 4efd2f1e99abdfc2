//! The floating-point product that serves weights, keys and values alike.
//!
//! `output[row][lane] = Σ input[row][k] · weight[k][lane]`, as one chain of fused multiply-adds in
//! ascending `k`. A tile is as many rows and panels (vectors of lanes) as the registers hold.

use crate::isa::{Backend, dispatch};
use crate::memory::prefetch_to_l2;
use crate::simd::{LANES, Lanes, Simd};

/// The most rows in a tile.
pub(crate) const TILE_ROWS: usize = 6;

/// From this many rows, the tiles of a BF16 product prefetch the weights that follow it, a share each.
/// Otherwise the first tile would wait for memory and the rest leave it idle.
const MANY_ROWS: usize = 4 * TILE_ROWS;

/// How weights are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    F32,
    F16,
    /// Two consecutive `k` share a lane, so that a shift and a mask widen both.
    Bf16Pair,
}

impl Element {
    /// The bytes of a lane.
    pub const fn bytes(self) -> usize {
        if matches!(self, Self::F16) { 2 } else { 4 }
    }

    /// The bytes of one step of a panel. A panel's steps lie one after another.
    pub const fn step_bytes(self) -> usize {
        LANES * self.bytes()
    }

    /// How many values of `k` a lane holds, and so a step takes.
    pub const fn depth(self) -> usize {
        if matches!(self, Self::Bf16Pair) { 2 } else { 1 }
    }
}

/// Where a product's operands are. Strides count the pointer's own unit.
#[derive(Clone, Copy)]
pub(crate) struct Product {
    pub element: Element,
    pub weights: *const u8,
    pub panels: usize,
    pub panel_stride: usize,
    pub steps: usize,
    /// Memory that will be wanted next, laid out as `weights` is, and prefetched on the way. Without
    /// it, each panel prefetches further along itself.
    pub ahead: Option<*const u8>,
    pub rows: usize,
    pub input: *const f32,
    pub input_stride: usize,
    pub output: *mut f32,
    pub output_stride: usize,
    /// Whether the chains go on from the values in `output`, rather than from zero.
    pub resume: bool,
}

impl Product {
    /// # Safety
    /// The pointers are valid for the stated counts and strides, and nothing else uses the output.
    pub unsafe fn run(&self, backend: Backend) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.element {
                Element::F32 => dispatch!(backend, |s| self.tiles::<_, false>(s, Element::F32)),
                Element::F16 => dispatch!(backend, |s| self.tiles::<_, false>(s, Element::F16)),
                Element::Bf16Pair if self.rows >= MANY_ROWS => {
                    dispatch!(backend, |s| self.tiles::<_, true>(s, Element::Bf16Pair));
                }
                Element::Bf16Pair => dispatch!(backend, |s| self.tiles::<_, false>(s, Element::Bf16Pair)),
            }
        }
    }

    #[inline(always)]
    unsafe fn tiles<S: Simd, const MANY: bool>(&self, s: S, element: Element) {
        // Widening pairs takes registers of its own, which a tile of four panels cannot spare.
        let most = if element == Element::Bf16Pair && S::ACCUMULATORS >= 16 { 4 } else { TILE_ROWS };
        let mut row = 0;
        while row < self.rows {
            // The last two tiles share their rows evenly, since a thin tile wastes the machine.
            let left = self.rows - row;
            let rows = if left > 2 * most {
                most
            } else if left > most {
                left.div_ceil(2)
            } else {
                left
            };
            // SAFETY: these rows are among the product's.
            unsafe {
                match rows {
                    1 => self.band::<S, MANY, 1>(s, element, row),
                    2 => self.band::<S, MANY, 2>(s, element, row),
                    3 => self.band::<S, MANY, 3>(s, element, row),
                    4 => self.band::<S, MANY, 4>(s, element, row),
                    5 => self.band::<S, MANY, 5>(s, element, row),
                    _ => self.band::<S, MANY, TILE_ROWS>(s, element, row),
                }
            }
            row += rows;
        }
    }

    /// All panels for `ROWS` rows, in the widest tiles that fit.
    #[inline(always)]
    unsafe fn band<S: Simd, const MANY: bool, const ROWS: usize>(&self, s: S, element: Element, row: usize) {
        let mut panel = 0;
        while panel < self.panels {
            let left = self.panels - panel;
            // SAFETY: these panels are among the product's.
            panel += unsafe {
                if const { 4 * ROWS <= S::ACCUMULATORS } && left >= 4 {
                    self.tile::<S, MANY, ROWS, 4>(s, element, row, panel)
                } else if const { 2 * ROWS < S::ACCUMULATORS } && left >= 2 {
                    // Strictly fewer: with a second panel's weights, a full set of sums would spill.
                    self.tile::<S, MANY, ROWS, 2>(s, element, row, panel)
                } else {
                    self.tile::<S, MANY, ROWS, 1>(s, element, row, panel)
                }
            };
        }
    }

    #[inline(always)]
    unsafe fn tile<S: Simd, const MANY: bool, const ROWS: usize, const PANELS: usize>(
        &self,
        s: S,
        element: Element,
        row: usize,
        panel: usize,
    ) -> usize {
        let Self { panel_stride, input_stride, output_stride, .. } = *self;
        let step_stride = element.step_bytes();
        // SAFETY: every access stays within the tile's rows and panels, and the product's steps.
        unsafe {
            let input = self.input.add(row * input_stride);
            let output = self.output.add(row * output_stride + panel * LANES);
            let mut sums = [[s.splat(0.0); PANELS]; ROWS];
            if self.resume {
                for r in 0..ROWS {
                    for p in 0..PANELS {
                        sums[r][p] = s.load(&*output.add(r * output_stride + p * LANES).cast());
                    }
                }
            }
            let ahead = self.ahead.unwrap_or(self.weights.wrapping_add(S::PREFETCH_BYTES / PANELS));
            let bytes = self.panels * panel_stride;
            let following = self.weights.addr() + bytes + if MANY { row * bytes / self.rows } else { 0 };
            let pace = if MANY { (ROWS * step_stride).div_ceil(self.rows) } else { 0 };
            for step in 0..self.steps {
                let offset = panel * panel_stride + step * step_stride;
                if MANY {
                    prefetch_to_l2(following + (panel * self.steps + step * PANELS) * pace);
                } else {
                    for p in 0..PANELS {
                        s.prefetch(ahead.wrapping_add(offset + p * panel_stride));
                    }
                }
                for part in 0..element.depth() {
                    let mut weights = [s.splat(0.0); PANELS];
                    for p in 0..PANELS {
                        weights[p] = widen(s, element, self.weights.add(offset + p * panel_stride), part);
                    }
                    for r in 0..ROWS {
                        let x = s.splat(*input.add(r * input_stride + step * element.depth() + part));
                        for p in 0..PANELS {
                            sums[r][p] = s.mul_add(x, weights[p], sums[r][p]);
                        }
                    }
                }
            }
            for r in 0..ROWS {
                for p in 0..PANELS {
                    *output.add(r * output_stride + p * LANES).cast::<Lanes>() = s.lanes(sums[r][p]);
                }
            }
        }
        PANELS
    }
}

/// # Safety
/// `panel` points to [`LANES`] elements.
#[inline(always)]
unsafe fn widen<S: Simd>(s: S, element: Element, panel: *const u8, part: usize) -> S::Floats {
    // SAFETY: the caller's promise.
    unsafe {
        match element {
            Element::F32 => s.as_floats(s.load_ints(&*panel.cast())),
            Element::F16 => s.load_f16(&*panel.cast()),
            Element::Bf16Pair if part == 0 => s.as_floats(s.shift_left(s.load_ints(&*panel.cast()), 16)),
            Element::Bf16Pair => s.as_floats(s.and(s.load_ints(&*panel.cast()), s.splat_int(-1 << 16))),
        }
    }
}
