//! Cuts products into tasks: a few rows of the weights, and a run of tokens. The cut changes no result.

use std::ops::Range;

use super::project::Routed;
use super::{DENSE_SLAB_ROWS, Kind, Matrix};
use crate::memory::STREAMS;
use crate::simd::LANES;

/// The most tokens in one task: their sums must stay in the first-level cache.
pub(super) const MOST_TOKENS: usize = 128;
/// With fewer, unpacking the weights would take much of a task's time.
const FEWEST_TOKENS: usize = 16;
/// Tasks are made smaller until each thread has so many, so that the threads end together.
const TASKS_PER_THREAD: usize = 3;

pub(super) struct Tasks<'a, const N: usize> {
    routes: &'a [Routed<'a, N>],
    threads: usize,
    /// The tokens of a task.
    run: usize,
    /// The rows of a floating-point matrix that go together. Those of a quantized one are always a slab.
    dense_rows: usize,
    /// For each route, the number of the task after its last.
    ends: Vec<usize>,
}

impl<'a, const N: usize> Tasks<'a, N> {
    pub fn new(routes: &'a [Routed<'a, N>], threads: usize) -> Self {
        let mut tasks =
            Self { routes, threads, run: MOST_TOKENS, dense_rows: DENSE_SLAB_ROWS, ends: Vec::new() };
        loop {
            tasks.ends.clear();
            for route in routes {
                tasks.ends.push(tasks.count() + route.0.len().div_ceil(tasks.run) * tasks.parts(route));
            }
            if tasks.count() >= TASKS_PER_THREAD * threads || tasks.dense_rows == LANES {
                return tasks;
            } else if tasks.run > FEWEST_TOKENS {
                tasks.run /= 2;
            } else {
                tasks.dense_rows /= 2;
            }
        }
    }

    pub fn count(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Calls `work` for each matrix that a task has a part of: with its index in the route, its rows and the tokens.
    pub fn visit(&self, task: usize, mut work: impl FnMut(usize, &'a Matrix, Range<usize>, Range<usize>)) {
        let index = self.ends.partition_point(|&end| end <= task);
        let (route @ (tokens, matrices), first_task) = (&self.routes[index], self.ends[..index].last());
        let (task, parts, strips) =
            (task - first_task.unwrap_or(&0), self.parts(route), self.strips(matrices));
        // Tokens are the outer loop, so that a run's activations stay in one core's cache.
        let (first, part) = (tokens.start + task / parts * self.run, task % parts);
        let (mut start, mut end) = (part * strips / parts, (part + 1) * strips / parts);
        for (index, matrix) in matrices.iter().enumerate() {
            let (rows, count) = (self.strip_rows(matrix), self.strips(&[matrix]));
            if start < end.min(count) {
                work(
                    index,
                    matrix,
                    start * rows..end.min(count) * rows,
                    first..tokens.end.min(first + self.run),
                );
            }
            (start, end) = (start.saturating_sub(count), end.saturating_sub(count));
        }
    }

    /// How many tasks a run of the route's tokens makes.
    fn parts(&self, (tokens, matrices): &Routed<'_, N>) -> usize {
        let strips = self.strips(matrices);
        // A lone token takes a quantized slab for each stream. A dense slab has streams of its own.
        if tokens.len() == 1 && matrices.iter().any(|matrix| matrix.format.is_quantized()) {
            strips.div_ceil(STREAMS).next_multiple_of(self.threads.div_ceil(self.routes.len())).min(strips)
        } else {
            strips
        }
    }

    /// A strip is the fewest rows that a task takes.
    fn strip_rows(&self, matrix: &Matrix) -> usize {
        if matches!(matrix.kind, Kind::Dense(_)) { self.dense_rows } else { matrix.kind.slab_rows() }
    }

    fn strips(&self, matrices: &[&Matrix]) -> usize {
        matrices.iter().map(|matrix| matrix.rows.div_ceil(self.strip_rows(matrix))).sum()
    }
}

#[cfg(test)]
mod tests {
    use pellucid_formats::Format;

    use super::*;
    use crate::Arena;

    fn count(format: Format, tokens: usize, threads: usize) -> usize {
        let slabs = Arena::default().allocate(1);
        let matrix = Matrix { format, kind: Kind::of(format), rows: 960, columns: 960, slabs };
        Tasks::new(&[(0..tokens, [&matrix])], threads).count()
    }

    #[test]
    fn many_threads_get_finer_tasks() {
        assert_eq!([count(Format::BF16, 1, 2), count(Format::BF16, 1, 64)], [960 / 64, 960 / 16]);
        assert_eq!([count(Format::Q8_0, 1, 2), count(Format::Q8_0, 1, 64)], [8, 960 / 32]);
        assert!(count(Format::BF16, 256, 64) >= 3 * 64 && count(Format::Q8_0, 256, 64) >= 3 * 64);
    }
}
