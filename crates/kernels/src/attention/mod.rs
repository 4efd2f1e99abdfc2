//! Causal attention over paged keys and values.
//!
//! Prefill and decoding run the same three passes (score, softmax, mix) on what the cache holds. Only the
//! sharing of those passes between threads depends on the batch.

mod bidirectional;
mod bundle;
mod cache;

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use bundle::{Bundle, Scratch, Tables};
pub use cache::{KvCache, KvShape, KvType, PAGE_TOKENS};

use crate::cpu::Cpu;
use crate::memory::Disjoint;
use crate::rows::Rows;
use crate::simd::LANES;
use crate::tile::TILE_ROWS;

/// The most queries that share a pass over a page while it is in the first-level cache.
const BUNDLE_QUERIES: usize = 4 * TILE_ROWS;
/// With fewer bundles a thread than this, threads would wait for one another; so each pass is split.
const BUNDLES_PER_THREAD: usize = 4;
/// The pages that one task scores when passes are split. Shorter contexts are not worth splitting.
const PAGES_PER_TASK: usize = 4;
/// Split passes hold every bundle's scores at once, so they are used only up to this size.
const MOST_SPLIT_SCORE_BYTES: usize = 64 << 20;
/// The panels of dimensions that one task mixes when passes are split.
const PANELS_PER_TASK: usize = 2;

/// Consecutive positions of one sequence, which take consecutive rows of the batch.
#[derive(Clone, Debug)]
pub struct Run<'a> {
    /// The positions.
    pub positions: Range<usize>,
    /// Position `p` lives in `pages[p / PAGE_TOKENS]`.
    pub pages: &'a [u32],
}

/// How one layer attends.
#[derive(Clone, Debug)]
pub struct Attention<'a> {
    /// The layer's index in the cache.
    pub layer: usize,
    /// Query heads, a multiple of the cache's heads.
    pub heads: usize,
    /// Multiplies the scores; positive.
    pub scale: f32,
    /// How many positions a query sees, counting its own, if not all.
    pub window: Option<usize>,
    /// For each head, a score that takes its share of the weight as a position's would, and brings no value.
    pub sinks: Option<&'a [f32]>,
}

/// Watches attention weights as they are used.
pub trait Observer: Sync {
    /// Whether this head's weights are wanted for this row of the batch.
    fn wants(&self, row: usize, head: usize) -> bool;

    /// Receives them, one for each position up to the query's own.
    fn observe(&self, row: usize, head: usize, weights: Vec<f32>);
}

/// Working memory that outlasts a call.
pub(crate) struct Workspace {
    by_thread: Vec<Mutex<Scratch>>,
    by_bundle: Vec<Scratch>,
    bidirectional: Vec<Mutex<bidirectional::Scratch>>,
}

impl Workspace {
    pub fn new(threads: usize) -> Self {
        Self {
            by_thread: (0..threads).map(|_| Mutex::default()).collect(),
            by_bundle: Vec::new(),
            bidirectional: (0..threads).map(|_| Mutex::default()).collect(),
        }
    }
}

impl Cpu {
    /// Attends from each row of `queries` to its run's positions so far, which are already in `cache`.
    pub fn attend(
        &mut self,
        attention: &Attention<'_>,
        cache: &KvCache,
        runs: &[Run<'_>],
        queries: &Rows,
        output: &mut Rows,
        observer: Option<&dyn Observer>,
    ) {
        let shape = cache.shape(attention.layer);
        let (head_dim, group) = (shape.head_dim, attention.heads / shape.heads);
        assert!(attention.heads == group * shape.heads && attention.window != Some(0));
        assert_eq!(queries.width(), attention.heads * head_dim);

        let (mut bundles, mut first_row) = (Vec::new(), 0);
        for run in runs {
            let count = run.positions.len() * group;
            for kv_head in 0..shape.heads {
                bundles.extend((0..count).step_by(BUNDLE_QUERIES).map(|first| {
                    let queries = first..count.min(first + BUNDLE_QUERIES);
                    Bundle {
                        backend: self.backend,
                        cache,
                        shape,
                        attention,
                        run,
                        first_row,
                        kv_head,
                        queries,
                    }
                }));
            }
            first_row += run.positions.len();
        }
        assert_eq!(first_row, queries.count());

        output.reshape(queries.count(), queries.width());
        let passes = Passes {
            head_dim,
            observer,
            stride: output.stride(),
            output: Disjoint::new(output.padded_mut()),
        };
        let most_pages = bundles.iter().map(|bundle| bundle.pages().len()).max().unwrap_or(0);
        let scores = |bundle: &Bundle<'_>| bundle.queries.len() * bundle.pages().len() * PAGE_TOKENS;
        if self.threads() > 1
            && bundles.len() < BUNDLES_PER_THREAD * self.threads()
            && most_pages > PAGES_PER_TASK
            && bundles.iter().map(scores).sum::<usize>() * size_of::<f32>() <= MOST_SPLIT_SCORE_BYTES
        {
            self.attend_pass_by_pass(&bundles, most_pages, queries, &passes);
        } else {
            self.attend_bundle_by_bundle(&bundles, queries, &passes);
        }
    }

    fn attend_bundle_by_bundle(&self, bundles: &[Bundle<'_>], queries: &Rows, passes: &Passes<'_>) {
        let by_thread = &self.attention.by_thread;
        self.pool.run(bundles.len(), &|task, thread| {
            let bundle = &bundles[task];
            let mut scratch = by_thread[thread].lock().unwrap_or_else(PoisonError::into_inner);
            let tables = bundle.prepare(queries, &mut scratch);
            // SAFETY: this task alone has the bundle and its tables, and runs the passes in order.
            unsafe {
                bundle.score(&tables, bundle.pages());
                (0..bundle.queries.len()).for_each(|index| passes.softmax(bundle, &tables, index));
                passes.mix(bundle, &tables, 0..passes.head_dim / LANES);
            }
        });
    }

    fn attend_pass_by_pass(
        &mut self,
        bundles: &[Bundle<'_>],
        most_pages: usize,
        queries: &Rows,
        passes: &Passes<'_>,
    ) {
        let by_bundle = &mut self.attention.by_bundle;
        by_bundle.resize_with(bundles.len(), Scratch::default);
        by_bundle
            .iter_mut()
            .for_each(|scratch| scratch.free_if_over(2 * MOST_SPLIT_SCORE_BYTES / bundles.len()));
        let tables: Vec<_> =
            bundles.iter().zip(by_bundle).map(|(b, scratch)| b.prepare(queries, scratch)).collect();
        let in_parts = |parts: usize, pass: &(dyn Fn(&Bundle<'_>, &Tables, usize) + Sync)| {
            self.pool.run(bundles.len() * parts, &|task, _| {
                pass(&bundles[task / parts], &tables[task / parts], task % parts)
            });
        };
        let part_of = |whole: Range<usize>, part: usize, size: usize| {
            whole.start + part * size..whole.end.min(whole.start + (part + 1) * size)
        };

        in_parts(most_pages.div_ceil(PAGES_PER_TASK), &|bundle, tables, part| {
            // SAFETY: each task has its own pages.
            unsafe { bundle.score(tables, part_of(bundle.pages(), part, PAGES_PER_TASK)) };
        });
        in_parts(
            bundles.iter().map(|bundle| bundle.queries.len()).max().unwrap_or(0),
            &|bundle, tables, index| {
                if index < bundle.queries.len() {
                    // SAFETY: each task has its own query.
                    unsafe { passes.softmax(bundle, tables, index) };
                }
            },
        );
        let panels = passes.head_dim / LANES;
        in_parts(panels.div_ceil(PANELS_PER_TASK), &|bundle, tables, part| {
            // SAFETY: each task has its own panels.
            unsafe { passes.mix(bundle, tables, part_of(0..panels, part, PANELS_PER_TASK)) };
        });
    }
}

/// The two passes whose results leave a bundle.
struct Passes<'a> {
    head_dim: usize,
    observer: Option<&'a dyn Observer>,
    output: Disjoint<'a, f32>,
    stride: usize,
}

impl Passes<'_> {
    /// # Safety
    /// As for [`Bundle::softmax`].
    unsafe fn softmax(&self, bundle: &Bundle<'_>, tables: &Tables, index: usize) {
        // SAFETY: the caller's promise.
        let (first, weights, inverse_sum) = unsafe { bundle.softmax(tables, index) };
        let (row, head) = bundle.row_and_head(index);
        if let Some(observer) = self.observer.filter(|observer| observer.wants(row, head)) {
            let weights = weights.iter().map(|weight| weight * inverse_sum);
            observer.observe(row, head, std::iter::repeat_n(0.0, first).chain(weights).collect());
        }
    }

    /// # Safety
    /// As for [`Bundle::mix`].
    unsafe fn mix(&self, bundle: &Bundle<'_>, tables: &Tables, panels: Range<usize>) {
        // SAFETY: the caller's promise; and no two bundles have the same row and head.
        unsafe {
            bundle.mix(tables, panels.clone());
            for index in 0..bundle.queries.len() {
                let (row, head) = bundle.row_and_head(index);
                let first = row * self.stride + head * self.head_dim + panels.start * LANES;
                bundle.finish(tables, index, panels.clone(), self.output.part(first, panels.len() * LANES));
            }
        }
    }
}
