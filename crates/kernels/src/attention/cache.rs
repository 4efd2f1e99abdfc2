//! Pages of keys and values.
//!
//! For each layer and head a page holds its keys as `[panel of 16 positions][dimension][16]`, so that a lane owns
//! a position, and then its values as `[panel of 16 dimensions][position][16]`, so that a lane owns a dimension.
//! In 8 bits, each of the two is followed by its scales in `f32`: `[panel][block][16]` and `[block][position]`.

use std::ops::Range;

use pellucid_formats::scheme::BLOCK;

use super::Run;
use crate::cpu::Cpu;
use crate::isa::dispatch;
use crate::matrix::quantize_block;
use crate::memory::{Arena, Buffer, Disjoint, product};
use crate::names::names;
use crate::rows::{Rows, vectors};
use crate::simd::{LANES, Simd};
use crate::tile::Element;

/// How many positions' keys and values one page holds.
pub const PAGE_TOKENS: usize = 64;

/// The precision in which keys and values are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KvType {
    /// Half the memory, and faster at depth.
    #[default]
    F16,
    /// No rounding beyond that of the arithmetic.
    F32,
    /// Little more than half of `F16`'s memory: a byte for each value, and a scale for every 32.
    Q8_0,
}

names!(KvType { F16: "f16", F32: "f32", Q8_0: "q8_0" });

/// What a page holds for each position, in one layer.
#[derive(Clone, Copy, Debug)]
pub struct KvShape {
    /// Key-value heads.
    pub heads: usize,
    /// The width of a head, a multiple of [`LANES`].
    pub head_dim: usize,
    /// The precision.
    pub kv_type: KvType,
    /// Whether the layer has a sliding window, so that its part of a page can be released alone.
    pub slides: bool,
}

impl KvShape {
    /// The memory that the layer takes in a page.
    pub fn page_bytes(&self) -> usize {
        product(&[self.heads, 2, self.half_bytes()])
    }

    /// Of keys, and of values.
    pub(super) fn elements(&self) -> [Element; 2] {
        match self.kv_type {
            KvType::F16 => [Element::F16; 2],
            KvType::F32 => [Element::F32; 2],
            KvType::Q8_0 => [Element::KeyCodes, Element::ValueCodes],
        }
    }

    /// How many scales one key has, and one value.
    pub(super) fn blocks(&self) -> usize {
        if self.kv_type == KvType::Q8_0 { self.head_dim.div_ceil(BLOCK) } else { 0 }
    }

    /// The size of one head's keys, and of its values, without their scales.
    pub(super) fn code_bytes(&self) -> usize {
        product(&[self.head_dim, PAGE_TOKENS, self.elements()[0].bytes()])
    }

    /// The same with their scales.
    pub(super) fn half_bytes(&self) -> usize {
        self.code_bytes() + self.blocks() * PAGE_TOKENS * size_of::<f32>()
    }
}

/// All pages, by id. A page takes memory from its first write until it is released.
pub struct KvCache {
    /// Each with its offset in a page.
    layers: Vec<(KvShape, usize)>,
    page_bytes: usize,
    /// The size of the layers with a sliding window, which come last in a page.
    window_bytes: usize,
    arena: Arena,
    pages: Vec<Buffer>,
}

impl KvCache {
    /// An empty cache.
    pub fn new(shapes: &[KvShape]) -> Self {
        let bytes =
            |slides| shapes.iter().filter(|shape| shape.slides == slides).map(KvShape::page_bytes).sum();
        let (mut layers, mut ends) = (Vec::new(), [0, bytes(false)]);
        for &shape in shapes {
            assert!(shape.head_dim.is_multiple_of(LANES));
            layers.push((shape, ends[usize::from(shape.slides)]));
            ends[usize::from(shape.slides)] += shape.page_bytes();
        }
        Self {
            layers,
            page_bytes: ends[1],
            window_bytes: bytes(true),
            arena: Arena::default(),
            pages: Vec::new(),
        }
    }

    /// The part of a page's memory that layers with a sliding window take.
    pub fn window_bytes(&self) -> usize {
        self.window_bytes
    }

    /// The memory that a page takes.
    pub fn page_bytes(&self) -> usize {
        self.page_bytes
    }

    pub(super) fn shape(&self, layer: usize) -> KvShape {
        self.layers[layer].0
    }

    /// Makes `to` a copy of `from`.
    pub fn copy_page(&mut self, from: u32, to: u32) {
        self.page_mut(from.max(to));
        if let Ok([from, to]) = self.pages.get_disjoint_mut([from as usize, to as usize]) {
            to.bytes_mut().copy_from_slice(from.bytes());
        }
    }

    /// Gives a page's memory back.
    pub fn release_page(&mut self, page: u32) {
        if let Some(page) = self.pages.get_mut(page as usize) {
            page.discard(0);
        }
    }

    /// Gives back the part of it that layers with a sliding window take.
    pub fn release_window(&mut self, page: u32) {
        if let Some(page) = self.pages.get_mut(page as usize) {
            page.discard(self.page_bytes - self.window_bytes);
        }
    }

    /// One head's keys, followed by its values.
    pub(super) fn head(&self, page: u32, layer: usize, head: usize) -> &[u8] {
        let (shape, offset) = self.layers[layer];
        &self.pages[page as usize].bytes()[offset + 2 * head * shape.half_bytes()..][..2 * shape.half_bytes()]
    }

    fn page_mut(&mut self, page: u32) -> &mut [u8] {
        while self.pages.len() <= page as usize {
            self.pages.push(self.arena.allocate(self.page_bytes));
        }
        self.pages[page as usize].bytes_mut()
    }
}

impl Cpu {
    /// Writes one layer's keys and values, a row for each position of each run, into their pages.
    pub fn store_kv(&self, cache: &mut KvCache, layer: usize, runs: &[Run<'_>], keys: &Rows, values: &Rows) {
        /// With fewer rows than this, other threads would cost more than they save.
        const PARALLEL_ROWS: usize = 8;

        let (backend, (shape, offset)) = (self.backend, cache.layers[layer]);
        let mut slots = Vec::with_capacity(keys.count());
        for run in runs {
            run.positions.clone().for_each(|p| slots.push((run.pages[p / PAGE_TOKENS], p % PAGE_TOKENS)));
        }
        assert!(slots.len() == keys.count() && slots.len() == values.count());
        cache.page_mut(slots.iter().map(|&(page, _)| page).max().unwrap_or(0));
        // Each page is borrowed once, however many rows go to it.
        let mut written: Vec<(u32, Range<usize>)> = Vec::new();
        for (row, &(page, _)) in slots.iter().enumerate() {
            match written.last_mut() {
                Some((last, rows)) if *last == page => rows.end += 1,
                _ => written.push((page, row..row + 1)),
            }
        }
        written.sort_unstable_by_key(|&(page, _)| page);
        assert!(written.is_sorted_by(|a, b| a.0 < b.0), "two runs write one page");
        let (mut rest, mut next) = (cache.pages.iter_mut(), 0);
        let mut borrow = |page: u32| rest.nth((page - std::mem::replace(&mut next, page + 1)) as usize);
        let pages: Vec<_> =
            written.iter().filter_map(|(page, _)| Some(Disjoint::new(borrow(*page)?.bytes_mut()))).collect();

        let store = |task: usize| {
            let (page, head) = (task / shape.heads, task % shape.heads);
            let columns = head * shape.head_dim..(head + 1) * shape.head_dim;
            // SAFETY: only this call has this head of this page.
            let stored =
                unsafe { pages[page].part(offset + 2 * head * shape.half_bytes(), 2 * shape.half_bytes()) };
            for row in written[page].1.clone() {
                let (key, value) = (&keys.row(row)[columns.clone()], &values.row(row)[columns.clone()]);
                dispatch!(backend, |s| store_position(s, shape, key, value, slots[row].1, stored));
            }
        };
        if slots.len() < PARALLEL_ROWS {
            (0..pages.len() * shape.heads).for_each(store);
        } else {
            self.pool.run(pages.len() * shape.heads, &|task, _| store(task));
        }
    }
}

#[inline(always)]
fn store_position<S: Simd>(s: S, shape: KvShape, key: &[f32], value: &[f32], slot: usize, stored: &mut [u8]) {
    let (keys, values) = stored.split_at_mut(shape.half_bytes());
    let [(keys, key_scales), (values, value_scales)] =
        [keys, values].map(|half| half.split_at_mut(shape.code_bytes()));
    if shape.kv_type != KvType::Q8_0 {
        for (panel, (key, value)) in vectors(key).iter().zip(vectors(value)).enumerate() {
            match shape.kv_type {
                KvType::F16 => {
                    store_panel([s.to_f16(s.load(key)), s.to_f16(s.load(value))], panel, slot, keys, values)
                }
                _ => store_panel([*key, *value], panel, slot, keys, values),
            }
        }
        return;
    }
    let [key_scales, value_scales] = [key_scales, value_scales].map(bytemuck::cast_slice_mut::<u8, f32>);
    for (block, (key, value)) in key.chunks(BLOCK).zip(value.chunks(BLOCK)).enumerate() {
        let ((key_codes, key_scale), (value_codes, value_scale)) =
            (quantize_block(key), quantize_block(value));
        key_scales[(slot / LANES * shape.blocks() + block) * LANES + slot % LANES] = key_scale;
        value_scales[block * PAGE_TOKENS + slot] = value_scale;
        for half in 0..key.len() / LANES {
            store_panel([key_codes[half], value_codes[half]], 2 * block + half, slot, keys, values);
        }
    }
}

/// Writes sixteen dimensions of one position.
#[inline(always)]
fn store_panel<T: bytemuck::Pod>(
    [key, value]: [[T; LANES]; 2],
    panel: usize,
    slot: usize,
    keys: &mut [u8],
    values: &mut [u8],
) {
    let keys: &mut [[T; LANES]] = bytemuck::cast_slice_mut(keys);
    let head_dim = keys.len() * LANES / PAGE_TOKENS;
    let keys = &mut keys[slot / LANES * head_dim + panel * LANES..][..LANES];
    for lane in 0..LANES {
        keys[lane][slot % LANES] = key[lane];
    }
    bytemuck::cast_slice_mut(values)[panel * PAGE_TOKENS + slot] = value;
}
