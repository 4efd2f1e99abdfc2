//! The floating-point product that serves weights, keys and values alike.
//!
//! `output[row][lane] = Σ input[row][k] · weight[k][lane]`, as one chain of fused multiply-adds in
//! ascending `k`. A tile is as many rows and panels (vectors of lanes) as the registers hold.

use std::hint::black_box;
use std::ops::Range;

use pellucid_formats::scheme::BLOCK;

use crate::isa::{Backend, dispatch};
use crate::memory::prefetch_to_l2;
use crate::simd::{LANES, Lanes, Simd};

/// The most rows in a tile.
pub(crate) const TILE_ROWS: usize = 6;

/// How weights are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    F32,
    F16,
    /// Two consecutive `k` share a lane, so that a shift and a mask widen both.
    Bf16Pair,
    /// Bytes, with a vector of scales for each [`BLOCK`] steps of a panel.
    KeyCodes,
    /// Bytes, with a scale for each step of [`BLOCK`] lanes, which are two panels.
    ValueCodes,
}

impl Element {
    /// The bytes of a lane.
    pub const fn bytes(self) -> usize {
        match self {
            Self::KeyCodes | Self::ValueCodes => 1,
            Self::F16 => 2,
            Self::F32 | Self::Bf16Pair => 4,
        }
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

/// What a product asks of memory while it computes.
#[derive(Clone)]
pub(crate) enum Prefetch {
    /// Each panel prefetches further along itself.
    Along,
    /// What will be wanted next, laid out as the weights are.
    Beside(*const u8),
    /// These addresses, a share for each tile of rows. With many rows, the first tile would otherwise wait for
    /// memory and the rest leave it idle. Only for [`Element::F32`] and [`Element::Bf16Pair`].
    Spread(Range<usize>),
}

/// Where a product's operands are. Strides count the pointer's own unit.
#[derive(Clone)]
pub(crate) struct Product {
    pub element: Element,
    pub weights: *const u8,
    pub panels: usize,
    pub panel_stride: usize,
    pub steps: usize,
    /// For codes: their scales, and the distance from those of one panel, or pair of panels, to the next.
    pub scales: (*const f32, usize),
    pub prefetch: Prefetch,
    pub rows: usize,
    pub input: *const f32,
    pub input_stride: usize,
    pub output: *mut f32,
    pub output_stride: usize,
    /// Whether the chains go on from the values in `output`, rather than from zero.
    pub resume: bool,
}

/// For weights that are no codes.
pub(crate) const NO_SCALES: (*const f32, usize) = (std::ptr::null(), 0);

impl Product {
    /// # Safety
    /// The pointers are valid for the stated counts and strides, and nothing else uses the output.
    pub unsafe fn run(&self, backend: Backend) {
        macro_rules! tiles {
            ($element:ident, $spread:literal) => {
                // SAFETY: the caller's promise.
                unsafe { dispatch!(backend, |s| self.tiles::<_, $spread>(s, Element::$element)) }
            };
        }
        match (self.element, matches!(self.prefetch, Prefetch::Spread(_))) {
            (Element::F32, true) => tiles!(F32, true),
            (Element::F32, false) => tiles!(F32, false),
            (Element::Bf16Pair, true) => tiles!(Bf16Pair, true),
            (Element::Bf16Pair, false) => tiles!(Bf16Pair, false),
            (Element::F16, _) => tiles!(F16, false),
            (Element::KeyCodes, _) => tiles!(KeyCodes, false),
            (Element::ValueCodes, _) => tiles!(ValueCodes, false),
        }
    }

    #[inline(always)]
    unsafe fn tiles<S: Simd, const SPREAD: bool>(&self, s: S, element: Element) {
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
                    1 => self.band::<S, SPREAD, 1>(s, element, row),
                    2 => self.band::<S, SPREAD, 2>(s, element, row),
                    3 => self.band::<S, SPREAD, 3>(s, element, row),
                    4 => self.band::<S, SPREAD, 4>(s, element, row),
                    5 => self.band::<S, SPREAD, 5>(s, element, row),
                    _ => self.band::<S, SPREAD, TILE_ROWS>(s, element, row),
                }
            }
            row += rows;
        }
    }

    /// All panels for `ROWS` rows, in the widest tiles that fit.
    #[inline(always)]
    unsafe fn band<S: Simd, const SPREAD: bool, const ROWS: usize>(
        &self,
        s: S,
        element: Element,
        row: usize,
    ) {
        let mut panel = 0;
        while panel < self.panels {
            let left = self.panels - panel;
            // SAFETY: these panels are among the product's.
            panel += unsafe {
                if const { 4 * ROWS <= S::ACCUMULATORS } && left >= 4 {
                    self.tile::<S, SPREAD, ROWS, 4>(s, element, row, panel)
                } else if const { 2 * ROWS < S::ACCUMULATORS } && left >= 2 {
                    // Strictly fewer: with a second panel's weights, a full set of sums would spill.
                    self.tile::<S, SPREAD, ROWS, 2>(s, element, row, panel)
                } else {
                    self.tile::<S, SPREAD, ROWS, 1>(s, element, row, panel)
                }
            };
        }
    }

    #[inline(always)]
    unsafe fn tile<S: Simd, const SPREAD: bool, const ROWS: usize, const PANELS: usize>(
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
            let (mut ahead, mut first, mut pace) =
                (self.weights.wrapping_add(S::PREFETCH_BYTES / PANELS), 0, 0);
            match &self.prefetch {
                Prefetch::Spread(addresses) if SPREAD => {
                    first = addresses.start + row * addresses.len() / self.rows;
                    pace = (ROWS * addresses.len()).div_ceil(self.rows * self.panels * self.steps);
                }
                Prefetch::Beside(next) => ahead = *next,
                _ => {}
            }
            // A pair is read again for its second half. Kept, it would push a sum out of few registers.
            let is_tight = const { ROWS * PANELS == S::ACCUMULATORS } && element == Element::Bf16Pair;
            let sources = [self.weights, if is_tight { black_box(self.weights) } else { self.weights }];
            for step in 0..self.steps {
                let offset = panel * panel_stride + step * step_stride;
                if SPREAD {
                    prefetch_to_l2(first + (panel * self.steps + step * PANELS) * pace);
                } else {
                    for p in 0..PANELS {
                        s.prefetch(ahead.wrapping_add(offset + p * panel_stride));
                    }
                }
                for part in 0..element.depth() {
                    let mut weights = [s.splat(0.0); PANELS];
                    for p in 0..PANELS {
                        weights[p] = widen(s, element, sources[part].add(offset + p * panel_stride), part);
                        let (scales, stride) = self.scales;
                        if element == Element::KeyCodes {
                            let scales = scales.add((panel + p) * stride + step / BLOCK * LANES);
                            weights[p] = s.mul(weights[p], s.load(&*scales.cast()));
                        } else if element == Element::ValueCodes {
                            let scale = *scales.add((panel + p) * LANES / BLOCK * stride + step);
                            weights[p] = s.mul(weights[p], s.splat(scale));
                        }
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
pub(crate) unsafe fn widen<S: Simd>(s: S, element: Element, panel: *const u8, part: usize) -> S::Floats {
    // SAFETY: the caller's promise.
    unsafe {
        match element {
            Element::F32 => s.as_floats(s.load_ints(&*panel.cast())),
            Element::F16 => s.load_f16(&*panel.cast()),
            Element::KeyCodes | Element::ValueCodes => s.to_floats(s.load_i8(&*panel.cast())),
            Element::Bf16Pair if part == 0 => s.as_floats(s.shift_left(s.load_ints(&*panel.cast()), 16)),
            Element::Bf16Pair => s.as_floats(s.and(s.load_ints(&*panel.cast()), s.splat_int(-1 << 16))),
        }
    }
}
