//! The three passes of attention, for a bundle of queries that read the same keys and values.

use std::ops::Range;

use pellucid_formats::scheme::BLOCK;

use super::cache::{KvCache, KvShape, PAGE_TOKENS};
use super::{Attention, Run};
use crate::exp::{HIGHEST, exp};
use crate::isa::{Backend, dispatch};
use crate::memory::{CACHE_LINE, prefetch_to_l2};
use crate::rows::{Rows, vectors_mut};
use crate::simd::{LANES, Lanes, Simd, max_lane, sum_lanes};
use crate::tile::{Prefetch, Product};

/// A few consecutive queries of one run and one key-value head. Query `i` is head `i % group` of that
/// head's group, for the run's token `i / group`.
pub(super) struct Bundle<'a> {
    pub backend: Backend,
    pub cache: &'a KvCache,
    pub shape: KvShape,
    pub attention: &'a Attention<'a>,
    pub run: &'a Run<'a>,
    /// The batch's row for the run's first token.
    pub first_row: usize,
    pub kv_head: usize,
    pub queries: Range<usize>,
}

/// A bundle's working memory: a row of each table for each query.
#[derive(Default)]
pub(super) struct Scratch {
    queries: Rows,
    scores: Rows,
    mixed: Rows,
    inverse_sums: Vec<f32>,
}

impl Scratch {
    /// Keeps a long prompt's scores from holding memory for good.
    pub fn free_if_over(&mut self, bytes: usize) {
        self.scores.free_if_over(bytes);
    }
}

/// The address of a [`Scratch`]'s tables, which several tasks may fill in different places.
pub(super) struct Tables {
    queries: Table,
    scores: Table,
    mixed: Table,
    inverse_sums: *mut f32,
}

// SAFETY: these are only addresses; the passes that use them state their own conditions.
unsafe impl Sync for Tables {}

#[derive(Clone, Copy)]
struct Table {
    start: *mut f32,
    stride: usize,
}

impl Table {
    fn new(rows: &mut Rows) -> Self {
        Self { stride: rows.stride(), start: rows.padded_mut().as_mut_ptr() }
    }

    fn at(self, row: usize, column: usize) -> *mut f32 {
        self.start.wrapping_add(row * self.stride + column)
    }
}

impl Bundle<'_> {
    /// The batch's row and the head of the bundle's `index`th query.
    pub fn row_and_head(&self, index: usize) -> (usize, usize) {
        let (query, group) = (self.queries.start + index, self.group());
        (self.first_row + query / group, self.kv_head * group + query % group)
    }

    /// The positions that a query attends to. Neither end falls as `index` rises.
    fn visible(&self, index: usize) -> Range<usize> {
        let end = self.run.positions.start + (self.queries.start + index) / self.group() + 1;
        self.attention.window.map_or(0, |window| end.saturating_sub(window))..end
    }

    fn group(&self) -> usize {
        self.attention.heads / self.shape.heads
    }

    /// The run's pages that any of the queries attends to.
    pub fn pages(&self) -> Range<usize> {
        self.visible(0).start / PAGE_TOKENS..self.visible(self.queries.len() - 1).end.div_ceil(PAGE_TOKENS)
    }

    fn keys(&self, page: usize) -> *const u8 {
        self.cache.head(self.run.pages[page], self.attention.layer, self.kv_head).as_ptr()
    }

    fn values(&self, page: usize) -> *const u8 {
        self.keys(page).wrapping_add(self.shape.half_bytes())
    }

    /// The scales that follow a page's keys or values, if those are codes.
    fn scales(&self, codes: *const u8) -> *const f32 {
        codes.wrapping_add(self.shape.code_bytes()).cast()
    }

    /// A product prefetches `next` as it goes, but not its scales.
    fn prefetch_scales(&self, next: *const u8) {
        let scales = self.shape.code_bytes()..self.shape.half_bytes();
        scales.step_by(CACHE_LINE).for_each(|offset| prefetch_to_l2(next.addr() + offset));
    }

    /// Sizes `scratch`, and copies the queries into it.
    pub fn prepare(&self, queries: &Rows, scratch: &mut Scratch) -> Tables {
        let (count, head_dim) = (self.queries.len(), self.shape.head_dim);
        scratch.queries.reshape(count, head_dim);
        scratch.scores.reshape(count, self.pages().len() * PAGE_TOKENS);
        scratch.mixed.reshape(count, head_dim);
        scratch.mixed.padded_mut().fill(0.0);
        scratch.inverse_sums.resize(count, 0.0);
        for index in 0..count {
            let (row, head) = self.row_and_head(index);
            scratch.queries.row_mut(index).copy_from_slice(&queries.row(row)[head * head_dim..][..head_dim]);
        }
        Tables {
            queries: Table::new(&mut scratch.queries),
            scores: Table::new(&mut scratch.scores),
            mixed: Table::new(&mut scratch.mixed),
            inverse_sums: scratch.inverse_sums.as_mut_ptr(),
        }
    }

    /// First pass: each query's dot product with every key in `pages`.
    ///
    /// # Safety
    /// `tables` is from this bundle's `prepare`, `pages` lies within `self.pages()`, and nothing else uses
    /// those pages' scores.
    pub unsafe fn score(&self, tables: &Tables, pages: Range<usize>) {
        let (shape, all_pages, [element, _]) = (&self.shape, self.pages(), self.shape.elements());
        let end = self.visible(self.queries.len() - 1).end;
        for page in pages {
            let next =
                if page + 1 < all_pages.end { self.keys(page + 1) } else { self.values(all_pages.start) };
            self.prefetch_scales(next);
            let product = Product {
                element,
                weights: self.keys(page),
                panels: (end - page * PAGE_TOKENS).min(PAGE_TOKENS).div_ceil(LANES),
                panel_stride: shape.head_dim * element.step_bytes(),
                steps: shape.head_dim,
                scales: (self.scales(self.keys(page)), shape.blocks() * LANES),
                prefetch: Prefetch::Beside(next),
                rows: self.queries.len(),
                input: tables.queries.start,
                input_stride: tables.queries.stride,
                output: tables.scores.at(0, (page - all_pages.start) * PAGE_TOKENS),
                output_stride: tables.scores.stride,
                resume: false,
            };
            // SAFETY: the counts and strides describe one page of keys and the caller's tables.
            unsafe { product.run(self.backend) };
        }
    }

    /// Second pass: turns a query's scores into weights, which still lack their common divisor. Returns
    /// the first visible position, the weights from there on, and the inverse of their sum.
    ///
    /// # Safety
    /// `tables` is from this bundle's `prepare`, and nothing else uses this query's row.
    pub unsafe fn softmax<'t>(&self, tables: &'t Tables, index: usize) -> (usize, &'t [f32], f32) {
        assert!(index < self.queries.len());
        let visible = self.visible(index);
        // Whole vectors, so that a position's lane is fixed by its absolute index.
        let (start, end) = (visible.start / LANES * LANES, visible.end.next_multiple_of(LANES));
        let first = tables.scores.at(index, start - self.pages().start * PAGE_TOKENS);
        // SAFETY: the row covers all of the bundle's pages, and is ours by the caller's promise.
        let scores = unsafe { std::slice::from_raw_parts_mut(first, end - start) };
        scores[..visible.start - start].fill(f32::NEG_INFINITY);
        scores[visible.end - start..].fill(f32::NEG_INFINITY);
        let sink = self.attention.sinks.map(|sinks| sinks[self.row_and_head(index).1]);
        let inverse_sum = 1.0
            / dispatch!(self.backend, |s| exponentiate(s, vectors_mut(scores), self.attention.scale, sink));
        // SAFETY: there is a sum for each query.
        unsafe { *tables.inverse_sums.add(index) = inverse_sum };
        (visible.start, &scores[visible.start - start..visible.end - start], inverse_sum)
    }

    /// Third pass: sums the values by their weights, in ascending position, for some panels of dimensions.
    ///
    /// # Safety
    /// `tables` is from this bundle's `prepare`, `panels` lies within a head and starts at an even one,
    /// nothing writes the scores, and nothing else uses those panels.
    pub unsafe fn mix(&self, tables: &Tables, panels: Range<usize>) {
        let (count, pages) = (self.queries.len(), self.pages());
        let ([_, element], first_position) = (self.shape.elements(), pages.start * PAGE_TOKENS);
        let step_stride = element.step_bytes();
        let seen_by_all = self.visible(count - 1).start..self.visible(0).end;
        for page in pages.clone() {
            let in_page = page * PAGE_TOKENS..(page + 1) * PAGE_TOKENS;
            let next = self.values((page + 1).min(pages.end - 1));
            self.prefetch_scales(next);
            let add = |queries: Range<usize>, positions: Range<usize>| {
                let positions = positions.start.max(in_page.start)..positions.end.min(in_page.end);
                if positions.is_empty() {
                    return;
                }
                let offset = (panels.start * PAGE_TOKENS + positions.start - in_page.start) * step_stride;
                let first_scale =
                    panels.start * LANES / BLOCK * PAGE_TOKENS + positions.start - in_page.start;
                let product = Product {
                    element,
                    weights: self.values(page).wrapping_add(offset),
                    panels: panels.len(),
                    panel_stride: PAGE_TOKENS * step_stride,
                    steps: positions.len(),
                    scales: (self.scales(self.values(page)).wrapping_add(first_scale), PAGE_TOKENS),
                    prefetch: Prefetch::Beside(next.wrapping_add(offset)),
                    rows: queries.len(),
                    input: tables.scores.at(queries.start, positions.start - first_position),
                    input_stride: tables.scores.stride,
                    output: tables.mixed.at(queries.start, panels.start * LANES),
                    output_stride: tables.mixed.stride,
                    resume: true,
                };
                // SAFETY: the counts and strides describe part of a page of values and the caller's tables.
                unsafe { product.run(self.backend) };
            };
            // A slot that a query cannot see may hold anything, so it is skipped, never weighted by zero.
            // The queries of one token see the same slots, and go together.
            let tokens = || self.queries_by_token().map(|queries| (self.visible(queries.start), queries));
            if seen_by_all.is_empty() {
                tokens().for_each(|(visible, queries)| add(queries, visible));
                continue;
            }
            if in_page.start < seen_by_all.start {
                tokens().for_each(|(visible, queries)| add(queries, visible.start..seen_by_all.start));
            }
            add(0..count, seen_by_all.clone());
            if in_page.end > seen_by_all.end {
                tokens().for_each(|(visible, queries)| add(queries, seen_by_all.end..visible.end));
            }
        }
    }

    /// The indices of the bundle's queries, in one range for each token.
    fn queries_by_token(&self) -> impl Iterator<Item = Range<usize>> {
        let (Range { start, end }, group) = (self.queries.clone(), self.group());
        (start / group..end.div_ceil(group))
            .map(move |token| (token * group).max(start) - start..((token + 1) * group).min(end) - start)
    }

    /// Writes a query's result for some panels of dimensions.
    ///
    /// # Safety
    /// As for `mix`, which has finished with these panels.
    pub unsafe fn finish(&self, tables: &Tables, index: usize, panels: Range<usize>, output: &mut [f32]) {
        assert!(index < self.queries.len());
        // SAFETY: the caller's promise.
        let (mixed, inverse_sum) = unsafe {
            let first = tables.mixed.at(index, panels.start * LANES);
            (std::slice::from_raw_parts(first, panels.len() * LANES), *tables.inverse_sums.add(index))
        };
        output.iter_mut().zip(mixed).for_each(|(output, mixed)| *output = mixed * inverse_sum);
    }
}

/// Replaces each score by `exp((score - max) · scale)`, and returns their sum with the sink's.
#[inline(always)]
pub(super) fn exponentiate<S: Simd>(s: S, scores: &mut [Lanes], scale: f32, sink: Option<f32>) -> f32 {
    let mut max = s.splat(f32::NEG_INFINITY);
    for score in &*scores {
        max = s.max(s.load(score), max);
    }
    let max = s.splat(max_lane(s.lanes(max)));
    let mut sum = s.splat(0.0);
    for score in scores {
        let weight = exp(s, s.mul(s.sub(s.load(score), max), s.splat(scale)));
        sum = s.add(sum, weight);
        *score = s.lanes(weight);
    }
    let sum = sum_lanes(s.lanes(sum));
    let Some(sink) = sink else { return sum };
    sum + s.lanes(exp(s, s.splat((sink - s.lanes(max)[0] * scale).min(HIGHEST))))[0]
}
