//! The handle through which kernels run: an instruction set, threads, and their scratch space.

use std::io;
use std::num::NonZero;
use std::ops::Range;
use std::time::Duration;

use crate::attention::Workspace;
use crate::isa::{Backend, Isa};
use crate::matrix::{QuantizedRows, ReadOrder};
use crate::memory::Disjoint;
use crate::pool::{Pool, SharedThreads};
use crate::rows::{Rows, vectors_mut};
use crate::simd::{LANES, Lanes};

/// Runs kernels. Neither its instruction set nor its number of threads changes any result.
///
/// Every kernel panics if the shapes of its arguments do not agree.
pub struct Cpu {
    isa: Isa,
    pub(crate) backend: Backend,
    pub(crate) pool: Pool,
    pub(crate) quantized: QuantizedRows,
    pub(crate) read_order: ReadOrder,
    pub(crate) attention: Workspace,
    /// `A · x`, for a LoRA.
    pub(crate) low_rank: Rows,
}

impl Cpu {
    /// Starts the threads.
    ///
    /// # Errors
    /// If this CPU lacks the instruction set, or the threads cannot be started.
    pub fn new(isa: Isa, threads: NonZero<usize>) -> io::Result<Self> {
        Self::sharing(isa, threads, &SharedThreads::default())
    }

    /// Like [`Cpu::new`], with threads that other models may use too.
    ///
    /// # Errors
    /// As for `new`.
    pub fn sharing(isa: Isa, threads: NonZero<usize>, shared: &SharedThreads) -> io::Result<Self> {
        let backend = Backend::new(isa).ok_or_else(|| {
            let available: Vec<_> = Isa::available().map(|isa| isa.to_string()).collect();
            let message = format!("this CPU lacks {isa}; it can run: {}", available.join(", "));
            io::Error::new(io::ErrorKind::Unsupported, message)
        })?;
        Ok(Self {
            isa,
            backend,
            pool: shared.pool(threads.get())?,
            quantized: QuantizedRows::default(),
            read_order: ReadOrder::default(),
            attention: Workspace::new(threads.get()),
            low_rank: Rows::default(),
        })
    }

    /// The instruction set in use.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The number of threads, counting the caller's.
    pub fn threads(&self) -> usize {
        self.pool.threads()
    }

    /// Calls `work` with each index below `count`, on all threads, for work between passes.
    pub fn for_each(&self, count: usize, work: &(dyn Fn(usize) + Sync)) {
        self.pool.run(count, &|index, _| work(index));
    }

    /// How long the steps that all threads could share have taken so far. The rest of the time, one worked alone.
    pub fn parallel_time(&self) -> Duration {
        self.pool.parallel_time()
    }

    /// Copies `rows` one after another into `values`, which is resized to them.
    pub fn flatten(&self, rows: &Rows, values: &mut Vec<f32>) {
        values.resize(rows.count() * rows.width(), 0.0);
        let values = Disjoint::new(values);
        self.pool.run(rows.count(), &|index, _| {
            // SAFETY: this task alone has this row.
            unsafe { values.part(index * rows.width(), rows.width()) }.copy_from_slice(rows.row(index));
        });
    }

    /// Calls `update` on each row with its index.
    pub fn update_rows(&self, rows: &mut Rows, update: impl Fn(usize, &mut [f32]) + Sync) {
        self.update_columns(rows.width(), rows, update);
    }

    /// Likewise, with as much of a row's padding as fills its last vector.
    pub(crate) fn update_vectors(&self, rows: &mut Rows, update: impl Fn(usize, &mut [Lanes]) + Sync) {
        self.update_columns(rows.width().next_multiple_of(LANES), rows, |index, row| {
            update(index, vectors_mut(row))
        });
    }

    fn update_columns(&self, width: usize, rows: &mut Rows, update: impl Fn(usize, &mut [f32]) + Sync) {
        let (count, stride) = (rows.count(), rows.stride());
        let values = Disjoint::new(rows.padded_mut());
        for_row_groups(&self.pool, count, |group| {
            for index in group {
                // SAFETY: the row exists, and belongs to this group alone.
                update(index, unsafe { values.part(index * stride, width) });
            }
        });
    }
}

/// Shares light work on `count` rows between threads, in groups that are worth a task.
pub(crate) fn for_row_groups(pool: &Pool, count: usize, work: impl Fn(Range<usize>) + Sync) {
    const GROUP: usize = 8;
    let group = if count <= GROUP { GROUP } else { count.div_ceil(pool.threads()).clamp(2, GROUP) };
    pool.run(count.div_ceil(group), &|task, _| work(task * group..count.min((task + 1) * group)));
}
