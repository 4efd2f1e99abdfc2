//! Large buffers straight from the operating system.
//!
//! They cost memory only where they have been written, and on Linux they ask for huge pages, without
//! which streaming the weights is bound by address translation.

use std::alloc::{Layout, handle_alloc_error};
use std::marker::PhantomData;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};

/// Address space is reserved in pieces that double from the first size to the second, as it may be capped.
const FIRST_REGION_BYTES: usize = 32 << 20;
const REGION_BYTES: usize = 256 << 20;
pub(crate) const CACHE_LINE: usize = 64;
/// How many runs of memory a thread reads side by side. A core draws up to a third more that way than from one.
pub(crate) const STREAMS: usize = 4;

/// Hands out buffers that lie one after another, so that small ones share huge pages too.
#[derive(Default)]
pub struct Arena {
    region: Option<Arc<MmapRaw>>,
    used: usize,
}

impl Arena {
    pub(crate) fn allocate(&mut self, len: usize) -> Buffer {
        // On its own, or it could strand much of a region, and Windows charges for all that is mapped.
        if len > REGION_BYTES / 8 {
            return Buffer { region: Arc::new(map(len)), offset: 0, len };
        }
        let region = match &self.region {
            Some(region) if self.used + len <= region.len() => region,
            last => {
                let bytes = last.as_ref().map_or(FIRST_REGION_BYTES, |last| REGION_BYTES.min(2 * last.len()));
                self.used = 0;
                self.region.insert(Arc::new(map(bytes)))
            }
        };
        let buffer = Buffer { region: Arc::clone(region), offset: self.used, len };
        self.used += len.next_multiple_of(CACHE_LINE);
        buffer
    }
}

/// Multiplies sizes. Kernels trust the result with raw pointers, so it must not wrap in any build.
pub(crate) fn product(sizes: &[usize]) -> usize {
    sizes.iter().try_fold(1, |product: usize, &size| product.checked_mul(size)).expect("a size overflows")
}

fn map(len: usize) -> MmapRaw {
    let Ok(region) = MmapOptions::new().len(len).map_anon() else {
        handle_alloc_error(Layout::array::<u8>(len).unwrap_or(Layout::new::<u8>()));
    };
    // Only a hint: without huge pages everything still works.
    #[cfg(target_os = "linux")]
    let _ = region.advise(memmap2::Advice::HugePage);
    region.into()
}

/// Bytes that start as zeros, aligned to a cache line. No two buffers overlap.
pub(crate) struct Buffer {
    region: Arc<MmapRaw>,
    offset: usize,
    len: usize,
}

impl Buffer {
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the range lies in the region, which we keep mapped, and belongs to this buffer alone.
        unsafe { std::slice::from_raw_parts(self.region.as_ptr().add(self.offset), self.len) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.region.as_mut_ptr().add(self.offset), self.len) }
    }

    /// Lets the system take the memory from `first` on back, as Linux does at once, which leaves its contents unspecified.
    pub fn discard(&mut self, first: usize) {
        /// A multiple of every system's page size, so that no neighbour's bytes are touched.
        const GRAIN: usize = 64 << 10;
        let (start, end) =
            ((self.offset + first).next_multiple_of(GRAIN), (self.offset + self.len) / GRAIN * GRAIN);
        if start < end {
            // SAFETY: the pages lie wholly within this buffer, to which no reference exists.
            #[cfg(unix)]
            let _ = unsafe {
                self.region.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, start, end - start)
            };
        }
    }
}

/// A borrowed slice that the tasks of one job share, each writing a part that no other touches.
pub(crate) struct Disjoint<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: this only carries the address; whoever writes through it answers for the parts being disjoint.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub fn new(values: &'a mut [T]) -> Self {
        Self { start: values.as_mut_ptr(), len: values.len(), borrow: PhantomData }
    }

    /// The address of `len` values. Panics unless they lie within the slice.
    #[inline(always)]
    pub fn at(&self, start: usize, len: usize) -> *mut T {
        assert!(start <= self.len && len <= self.len - start);
        self.start.wrapping_add(start)
    }

    /// # Safety
    /// Nothing else uses the part while the result lives.
    #[inline(always)]
    pub unsafe fn part(&self, start: usize, len: usize) -> &'a mut [T] {
        // SAFETY: the part lies within the borrowed slice, and is ours by the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.at(start, len), len) }
    }
}

/// Gives the allocator's free pages back to the system. glibc would keep the most that each thread has ever used.
pub fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: this is glibc's signature, and it takes its own locks.
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}

/// Hints that a cache line will be wanted before long. The address may be anything.
#[inline(always)]
pub(crate) fn prefetch_to_l2(address: usize) {
    // SAFETY: a prefetch never faults, and every CPU of these architectures has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(std::ptr::without_provenance(
            address,
        ));
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
    }
    let _ = address;
}
