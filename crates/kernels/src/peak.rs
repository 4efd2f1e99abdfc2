//! What the machine can do at best, for judging the kernels against.

use std::hint::black_box;
use std::time::Instant;

use pellucid_formats::scheme::{BLOCK, STEPS};

use crate::cpu::Cpu;
use crate::isa::dispatch;
use crate::memory::{Arena, STREAMS};
use crate::simd::{LANES, Simd};

/// The best of a few short measurements, on all of a [`Cpu`]'s threads.
#[derive(Clone, Copy, Debug)]
pub struct PeakRates {
    /// Reading from memory.
    pub bytes_per_s: f64,
    /// `f32` operations, counting a fused multiply-add as two.
    pub flops_per_s: f64,
    /// Operations on codes of 4 bits, likewise, with nothing done to scale their sums.
    pub int4_ops_per_s: f64,
    /// The same for codes of 8 bits, which take longer on a CPU without an instruction for them.
    pub int8_ops_per_s: f64,
}

impl Cpu {
    /// Measures the machine. This takes about half a second and half a gigabyte.
    pub fn measure_peak_rates(&self) -> PeakRates {
        PeakRates {
            bytes_per_s: self.bandwidth(),
            flops_per_s: self.multiply_add_rate(),
            int4_ops_per_s: self.dot_rate::<4>(),
            int8_ops_per_s: self.dot_rate::<8>(),
        }
    }

    fn bandwidth(&self) -> f64 {
        /// Well beyond the caches.
        const BYTES: usize = 512 << 20;
        const PIECE: usize = 1 << 20;
        let mut buffer = Arena::default().allocate(BYTES);
        buffer.bytes_mut().fill(1);
        let (backend, bytes) = (self.backend, buffer.bytes());
        BYTES as f64
            / self.least_seconds(BYTES / PIECE, |piece| {
                dispatch!(backend, |s| read(s, &bytes[piece * PIECE..][..PIECE]));
            })
    }

    fn multiply_add_rate(&self) -> f64 {
        const PER_TASK: usize = 24 << 16;
        let (backend, tasks) = (self.backend, 8 * self.threads());
        let seconds = self.least_seconds(tasks, |_| dispatch!(backend, |s| multiply_add(s, PER_TASK)));
        (2 * LANES * PER_TASK * tasks) as f64 / seconds
    }

    fn dot_rate<const BITS: usize>(&self) -> f64 {
        const BLOCKS_PER_TASK: usize = 1 << 16;
        let (backend, tasks) = (self.backend, 4 * self.threads());
        let seconds = self.least_seconds(tasks, |_| dispatch!(backend, |s| dot(s, BITS, BLOCKS_PER_TASK)));
        (2 * LANES * BLOCK * BLOCKS_PER_TASK * tasks) as f64 / seconds
    }

    fn least_seconds(&self, tasks: usize, work: impl Fn(usize) + Sync) -> f64 {
        let once = |_| {
            let start = Instant::now();
            self.pool.run(tasks, &|task, _| work(task));
            start.elapsed().as_secs_f64()
        };
        (0..7).map(once).fold(f64::INFINITY, f64::min)
    }
}

/// Reads as decoding does, and computes next to nothing.
#[inline(always)]
fn read<S: Simd>(s: S, bytes: &[u8]) {
    let lines = bytes.as_chunks().0;
    let (length, mut seen) = (lines.len() / STREAMS, s.splat_int(0));
    for index in 0..length {
        for stream in 0..STREAMS {
            let line = &lines[stream * length + index];
            s.prefetch(line.as_ptr().wrapping_add(S::PREFETCH_BYTES / STREAMS));
            seen = s.or(seen, s.load_ints(line));
        }
    }
    black_box(seen);
}

/// Does `count` vector multiply-adds, in as many independent chains as the registers hold.
#[inline(always)]
fn multiply_add<S: Simd>(s: S, count: usize) {
    let (a, b) = (s.splat(black_box(0.5)), s.splat(black_box(0.25)));
    let mut sums = [a; 24];
    for sum in &mut sums[..S::ACCUMULATORS] {
        *sum = s.splat(black_box(1.0));
    }
    for _ in 0..count / S::ACCUMULATORS {
        for chain in 0..S::ACCUMULATORS {
            sums[chain] = s.mul_add(a, b, sums[chain]);
        }
    }
    for chain in 0..S::ACCUMULATORS {
        black_box(s.lanes(sums[chain]));
    }
}

/// Multiplies a step of codes by `count` blocks of activations.
#[inline(always)]
fn dot<S: Simd>(s: S, bits: usize, count: usize) {
    let (bits, count) = if bits == 8 && S::SPLITS_BYTES { (4, 2 * count) } else { (bits, count) };
    let run = S::dot_steps(bits).min(STEPS);
    // A run's products are independent of one another, so only single steps need many chains.
    let chains = if run == 1 { S::ACCUMULATORS / 2 } else { 2 };
    let (codes, mut sums) = ([black_box(s.splat_int(0)); STEPS], [s.splat_int(0); 12]);
    let activations = [[[0; 4]; STEPS]; 12];
    for _ in 0..count * (STEPS / run) / chains {
        let activations = black_box(&activations);
        for chain in 0..chains {
            sums[chain] = s.dot(bits, sums[chain], &codes[..run], &activations[chain][..run]);
        }
    }
    for chain in 0..chains {
        black_box(sums[chain]);
    }
}
