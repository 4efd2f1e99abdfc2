//! The product of floating-point panels with a run of tokens.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::DENSE_SLAB_ROWS;
use crate::isa::{Backend, dispatch};
use crate::rows::Rows;
use crate::simd::{LANES, Lanes, Simd};
use crate::tile::{Element, NO_SCALES, Prefetch, Product, TILE_ROWS, widen};

/// From this many tokens, a product is bound by arithmetic and not by memory.
const MANY_TOKENS: usize = 4 * TILE_ROWS;
/// How many columns of a slab are widened at a time.
const WIDENED_COLUMNS: usize = 256;
const SLAB_PANELS: usize = DENSE_SLAB_ROWS / LANES;

#[repr(C, align(64))]
struct Widened([[MaybeUninit<Lanes>; WIDENED_COLUMNS + 1]; SLAB_PANELS]);

/// Multiplies `tokens` of `input` by the panels in `weights`.
///
/// # Safety
/// `output` is the address and the stride of a row for each token, with room for the panels, which nothing else uses.
pub(super) unsafe fn multiply(
    backend: Backend,
    element: Element,
    weights: &[u8],
    input: &Rows,
    tokens: Range<usize>,
    (output, output_stride): (*mut f32, usize),
) {
    assert!(tokens.end <= input.count());
    let steps = input.width() / element.depth();
    let (panel_stride, end) = (steps * element.step_bytes(), weights.as_ptr_range().end.addr());
    let is_many = tokens.len() >= MANY_TOKENS;
    let product = Product {
        element,
        weights: weights.as_ptr(),
        panels: weights.len() / panel_stride,
        panel_stride,
        steps,
        scales: NO_SCALES,
        prefetch: if is_many { Prefetch::Spread(end..end + weights.len()) } else { Prefetch::Along },
        rows: tokens.len(),
        input: input.padded()[tokens.start * input.stride()..].as_ptr(),
        input_stride: input.stride(),
        output,
        output_stride,
        resume: false,
    };
    // With few registers a tile is one panel wide, and widening is a small part of its work.
    let has_wide_tiles = dispatch!(backend, |s| accumulators(s) >= SLAB_PANELS * TILE_ROWS);
    // SAFETY: the counts and strides describe the caller's panels and tokens.
    unsafe {
        if is_many && has_wide_tiles && element != Element::F32 && product.panels <= SLAB_PANELS {
            widen_first(backend, &product, end..end + weights.len());
        } else {
            product.run(backend);
        }
    }
}

fn accumulators<S: Simd>(_: S) -> usize {
    S::ACCUMULATORS
}

/// Widens each weight once, rather than in every tile of rows, where that takes the multipliers' turns. The
/// chains go on from one range of columns to the next, so the sums are the same.
///
/// # Safety
/// As for [`Product::run`].
unsafe fn widen_first(backend: Backend, product: &Product, following: Range<usize>) {
    let &Product { element, weights, panels, panel_stride, steps, .. } = product;
    let mut widened = Widened([[MaybeUninit::uninit(); _]; _]);
    let (depth, width) = (element.depth(), steps * element.depth());
    for first in (0..width).step_by(WIDENED_COLUMNS) {
        let columns = WIDENED_COLUMNS.min(width - first);
        dispatch!(backend, |s| {
            for (panel, vectors) in widened.0[..panels].iter_mut().enumerate() {
                for (step, vectors) in vectors[..columns].chunks_exact_mut(depth).enumerate() {
                    let offset = panel * panel_stride + (first / depth + step) * element.step_bytes();
                    for (part, vector) in vectors.iter_mut().enumerate() {
                        // SAFETY: this is one of the product's steps.
                        vector.write(s.lanes(unsafe { widen(s, element, weights.add(offset), part) }));
                    }
                }
            }
        });
        let share = |column: usize| following.start + following.len() * column / width;
        let part = Product {
            element: Element::F32,
            weights: widened.0.as_ptr().cast(),
            panel_stride: size_of_val(&widened.0[0]),
            steps: columns,
            prefetch: Prefetch::Spread(share(first)..share(first + columns)),
            input: product.input.wrapping_add(first),
            resume: first > 0,
            ..*product
        };
        // SAFETY: it reads the columns that were just written, and is otherwise the caller's product.
        unsafe { part.run(backend) };
    }
}
