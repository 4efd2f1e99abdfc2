//! A persistent thread pool for parallel steps that last only microseconds.
//!
//! Each thread works through its own consecutive share of a job's tasks, which keeps its reads in one
//! stream, then takes tasks from the ends of the others' shares. The caller waits only for threads that
//! have joined the job, so one that is asleep, or has no core, delays nobody.
//!
//! Several models may share the workers, which serve one job at a time. A caller that finds them taken starts on
//! its tasks alone, and hands over the rest when they come free. So no model waits for another.

use std::any::Any;
use std::cell::{Cell, UnsafeCell};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError, TryLockError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, io};

use crate::memory::{CACHE_LINE, prefetch_to_l2};

/// How much a waiting worker reads ahead: a small part of any second-level cache.
const READ_AHEAD_BYTES: usize = 128 << 10;
/// Spins before a waiting thread starts to offer its core to others.
const SPINS: u32 = 256;
/// How long a worker stays awake without work: longer than the sampling between two passes.
const STAY_AWAKE: Duration = Duration::from_millis(2);

// The state holds the job's number, whether it may still be joined, and how many workers are inside it.
const NEXT_JOB: u64 = 1 << 32;
const OPEN: u64 = 1 << 31;
const INSIDE: u64 = OPEN - 1;

/// Called with a task's index and the index of the thread that runs it.
type Job<'a> = &'a (dyn Fn(usize, usize) + Sync);

/// One caller's way to the workers.
pub(crate) struct Pool {
    workers: Arc<Workers>,
    /// Being a cell, this also keeps to one caller at a time, which is thread 0 of all its jobs.
    parallel_time: Cell<Duration>,
}

struct Workers {
    shared: Arc<Shared>,
    handles: Vec<JoinHandle<()>>,
    /// Held by the caller whose job they serve.
    turn: Mutex<()>,
}

/// Threads for several models. They start with the first, and serve each that asks for as many. A new value shares
/// nothing, and its clones share with it.
#[derive(Clone, Default)]
pub struct SharedThreads(Arc<Mutex<Vec<Arc<Workers>>>>);

impl SharedThreads {
    pub(crate) fn pool(&self, threads: usize) -> io::Result<Pool> {
        let mut started = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(workers) = started.iter().find(|workers| workers.shared.queues.len() == threads) {
            return Ok(Pool { workers: Arc::clone(workers), parallel_time: Cell::default() });
        }
        let pool = Pool::new(threads)?;
        started.push(Arc::clone(&pool.workers));
        Ok(pool)
    }
}

impl fmt::Debug for SharedThreads {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SharedThreads").finish_non_exhaustive()
    }
}

struct Shared {
    state: AtomicU64,
    job: UnsafeCell<Option<Job<'static>>>,
    queues: Box<[WorkQueue]>,
    closing: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: `job` is written only while no worker is inside a job or can join one, and read only from inside.
unsafe impl Sync for Shared {}

/// One thread's share of a job and its state, on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct WorkQueue {
    /// The tasks left in its share: the end in the high half, the start in the low.
    tasks: AtomicU64,
    asleep: AtomicBool,
    /// The address at which its share of a coming job probably starts; zero once it has taken note.
    upcoming: AtomicUsize,
}

impl WorkQueue {
    /// Takes a quarter of what is left: each taking waits for the thread's stores, so there should be few.
    fn take_front(&self) -> Option<Range<usize>> {
        let count = |tasks: u64| unpack(tasks).len().div_ceil(4);
        let taken =
            self.tasks.fetch_update(Relaxed, Relaxed, |t| (count(t) > 0).then(|| t + count(t) as u64));
        taken.ok().map(|tasks| unpack(tasks).start..unpack(tasks).start + count(tasks))
    }

    fn take_last(&self) -> Option<usize> {
        let taken =
            self.tasks.fetch_update(Relaxed, Relaxed, |t| (!unpack(t).is_empty()).then(|| t - (1 << 32)));
        taken.ok().map(|tasks| unpack(tasks).end - 1)
    }
}

fn unpack(tasks: u64) -> Range<usize> {
    tasks as u32 as usize..(tasks >> 32) as usize
}

impl Pool {
    /// A pool of `threads`, counting the caller's.
    pub fn new(threads: usize) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            state: AtomicU64::new(0),
            job: UnsafeCell::new(None),
            queues: (0..threads).map(|_| WorkQueue::default()).collect(),
            closing: AtomicBool::new(false),
            panic: Mutex::new(None),
        });
        let mut workers = Workers { shared, handles: Vec::new(), turn: Mutex::new(()) };
        for index in 1..threads {
            let shared = Arc::clone(&workers.shared);
            let builder = thread::Builder::new().name(format!("pellucid-{index}"));
            workers.handles.push(builder.spawn(move || shared.serve(index))?);
        }
        Ok(Self { workers: Arc::new(workers), parallel_time: Cell::default() })
    }

    pub fn threads(&self) -> usize {
        self.workers.shared.queues.len()
    }

    /// The time spent in jobs that were open to the workers.
    pub fn parallel_time(&self) -> Duration {
        self.parallel_time.get()
    }

    /// Says which addresses the job after the next will stream, so that workers can start on their shares
    /// while the caller does what lies between the two. Memory would otherwise stand idle then.
    pub fn announce(&self, addresses: Range<usize>) {
        for (index, queue) in self.workers.shared.queues.iter().enumerate().skip(1) {
            queue.upcoming.store(addresses.start + addresses.len() / self.threads() * index, Relaxed);
        }
    }

    /// Calls `job(task, thread)` once for each task, and returns when all are done. A task's panic is
    /// passed on to the caller.
    pub fn run(&self, tasks: usize, job: Job<'_>) {
        let Workers { shared, handles, turn } = &*self.workers;
        let mut first = 0;
        let turn = loop {
            if tasks - first <= 1 || handles.is_empty() {
                return (first..tasks).for_each(|task| job(task, 0));
            }
            match turn.try_lock() {
                Ok(turn) => break turn,
                Err(TryLockError::Poisoned(turn)) => break turn.into_inner(),
                Err(TryLockError::WouldBlock) => job(first, 0),
            }
            first += 1;
        };
        let end = u64::from(u32::try_from(tasks).expect("a job has under 2^32 tasks"));
        let first = first as u64;
        let boundary = |queue: usize| first + ((end - first) * queue as u64).div_ceil(self.threads() as u64);
        for (index, queue) in shared.queues.iter().enumerate() {
            queue.tasks.store(boundary(index + 1) << 32 | boundary(index), Relaxed);
        }
        // SAFETY: it is our turn, and the last job is closed and empty, so nobody else uses `job`. The borrow
        // outlives every use, because we wait below until this job is closed and empty too, and `work` does not
        // unwind.
        unsafe { *shared.job.get() = Some(std::mem::transmute::<Job<'_>, Job<'static>>(job)) };
        shared.state.fetch_add(NEXT_JOB | OPEN, SeqCst);
        for (worker, queue) in handles.iter().zip(&shared.queues[1..]) {
            if queue.asleep.load(SeqCst) {
                worker.thread().unpark();
            }
        }

        let began = Instant::now();
        shared.work(job, 0);
        shared.state.fetch_and(!OPEN, SeqCst);
        let mut spins = 0;
        while shared.state.load(Acquire) & INSIDE != 0 {
            pause(&mut spins);
        }
        self.parallel_time.update(|time| time + began.elapsed());
        let panic = shared.panic.lock().unwrap_or_else(PoisonError::into_inner).take();
        drop(turn);
        if let Some(payload) = panic {
            panic::resume_unwind(payload);
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.shared.closing.store(true, SeqCst);
        for worker in self.handles.drain(..) {
            worker.thread().unpark();
            // Workers catch their tasks' panics, so there is nothing to report.
            let _ = worker.join();
        }
    }
}

impl Shared {
    fn serve(&self, thread: usize) {
        let (mut last_job, mut ahead) = (0, 0..0);
        while let Some(number) = self.join_job_after(last_job, thread, &mut ahead) {
            last_job = number;
            if let start @ 1.. = self.queues[thread].upcoming.swap(0, Relaxed) {
                ahead = start..start.saturating_add(READ_AHEAD_BYTES);
            }
            // SAFETY: we are inside the job, so its caller is waiting and leaves `job` alone.
            if let Some(job) = unsafe { *self.job.get() } {
                self.work(job, thread);
            }
            self.state.fetch_sub(1, Release);
        }
    }

    /// Waits for a new job and joins it, unless the pool closes first.
    fn join_job_after(&self, last_job: u64, thread: usize, ahead: &mut Range<usize>) -> Option<u64> {
        let is_new = |state: u64| state & OPEN != 0 && state / NEXT_JOB != last_job;
        let (mut spins, mut idle_since) = (0, None);
        while !self.closing.load(SeqCst) {
            if let Ok(state) =
                self.state.fetch_update(Acquire, Relaxed, |state| is_new(state).then(|| state + 1))
            {
                return Some(state / NEXT_JOB);
            }
            if ahead.start < ahead.end {
                (0..16).for_each(|line| prefetch_to_l2(ahead.start + line * CACHE_LINE));
                ahead.start += 16 * CACHE_LINE;
                continue;
            }
            pause(&mut spins);
            if spins == SPINS && idle_since.get_or_insert_with(Instant::now).elapsed() > STAY_AWAKE {
                let asleep = &self.queues[thread].asleep;
                asleep.store(true, SeqCst);
                if !is_new(self.state.load(SeqCst)) {
                    thread::park();
                }
                asleep.store(false, Relaxed);
                (spins, idle_since) = (0, None);
            }
        }
        None
    }

    fn work(&self, job: Job<'_>, thread: usize) {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            while let Some(tasks) = self.queues[thread].take_front() {
                tasks.for_each(|task| job(task, thread));
            }
            for other in self.queues[thread + 1..].iter().chain(&self.queues[..thread]) {
                while let Some(task) = other.take_last() {
                    job(task, thread);
                }
            }
        }));
        if let Err(payload) = outcome {
            self.panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(payload);
        }
    }
}

fn pause(spins: &mut u32) {
    if *spins < SPINS {
        *spins += 1;
        std::hint::spin_loop();
    } else {
        thread::yield_now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_whether_workers_are_awake_or_asleep() {
        for threads in 1..=5 {
            let pool = Pool::new(threads).unwrap();
            for tasks in 0..300 {
                if tasks % 100 == 0 {
                    thread::sleep(STAY_AWAKE * 3);
                }
                let counts: Vec<_> = (0..tasks).map(|_| AtomicU64::new(0)).collect();
                pool.run(tasks, &|task, _| _ = counts[task].fetch_add(1, Relaxed));
                assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
            }
        }
    }

    #[test]
    fn a_job_runs_to_its_end_while_another_callers_job_has_the_workers() {
        let threads = SharedThreads::default();
        let [slow, quick] = [(); 2].map(|()| threads.pool(2).unwrap());
        assert!(Arc::ptr_eq(&slow.workers, &quick.workers));
        let (has_started, sum) = (&AtomicBool::new(false), &AtomicU64::new(0));
        thread::scope(|scope| {
            scope.spawn(move || {
                slow.run(2, &|_, _| {
                    has_started.store(true, SeqCst);
                    while sum.load(SeqCst) != 4950 {
                        thread::yield_now();
                    }
                });
            });
            while !has_started.load(SeqCst) {
                thread::yield_now();
            }
            quick.run(100, &|task, _| _ = sum.fetch_add(task as u64, SeqCst));
        });
    }

    #[test]
    fn every_task_runs_once_when_callers_share_the_workers() {
        let threads = SharedThreads::default();
        thread::scope(|scope| {
            for pool in [(); 3].map(|()| threads.pool(3).unwrap()) {
                scope.spawn(move || {
                    for tasks in 0..300 {
                        let counts: Vec<_> = (0..tasks).map(|_| AtomicU64::new(0)).collect();
                        pool.run(tasks, &|task, _| _ = counts[task].fetch_add(1, Relaxed));
                        assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
                    }
                });
            }
        });
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_goes_on() {
        let pool = Pool::new(3).unwrap();
        assert!(
            panic::catch_unwind(AssertUnwindSafe(|| pool.run(9, &|task, _| assert_ne!(task, 7)))).is_err()
        );
        let sum = AtomicU64::new(0);
        pool.run(5, &|task, _| _ = sum.fetch_add(task as u64, Relaxed));
        assert_eq!(sum.into_inner(), 10);
    }
}
