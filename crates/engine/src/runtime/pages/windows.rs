//! The part of each page that belongs to layers with a sliding window.
//!
//! A sequence needs that part only for its last few pages. Further back it serves only a request that would part
//! from the sequence there, so it is kept while there is room, and is the first memory to go.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use pellucid_model::{PAGE_TOKENS, PageId, Shape};

/// What a sequence's memory comes to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Footprint {
    /// The bytes of a page, and of its part for sliding windows.
    pub page: usize,
    pub window_part: usize,
    /// How many positions those layers see, and how many more one pass may compute.
    pub window: usize,
    pub ahead: usize,
}

impl Default for Footprint {
    fn default() -> Self {
        Self { page: 1, window_part: 0, window: 0, ahead: 0 }
    }
}

impl Footprint {
    pub fn new(shape: &Shape, prefill_chunk: usize) -> Self {
        // A page's worth is room for any draft.
        let ahead = prefill_chunk.min(shape.context) + PAGE_TOKENS;
        Self { page: shape.page_bytes.max(1), window_part: shape.window_bytes, window: shape.window, ahead }
    }

    /// The part of a page for layers that see everything.
    pub(super) fn global_part(&self) -> usize {
        self.page - self.window_part
    }

    /// Which of a sequence's pages need their window part for a pass from `done` towards `length`.
    pub(super) fn needed(&self, done: usize, length: usize) -> Range<usize> {
        match self.window_part {
            0 => 0..0,
            _ => {
                (done + 1).saturating_sub(self.window) / PAGE_TOKENS
                    ..length.min(done + self.ahead).div_ceil(PAGE_TOKENS)
            }
        }
    }

    /// The most whole pages' worth that a sequence of `pages` takes, if others hold `shared` of them already.
    pub fn whole_pages(&self, pages: usize, shared: usize) -> usize {
        ((pages - shared) * self.global_part() + pages.min(self.most_needed()) * self.window_part)
            .div_ceil(self.page)
    }

    /// The most pages that a sequence can have within so many whole pages' worth.
    pub fn longest_within(&self, whole_pages: usize) -> usize {
        let whole = whole_pages.min(self.most_needed());
        match whole_pages < self.most_needed() {
            true => whole,
            false => {
                whole
                    + ((whole_pages - whole) * self.page)
                        .checked_div(self.global_part())
                        .unwrap_or(PageId::MAX as usize)
            }
        }
    }

    fn most_needed(&self) -> usize {
        (self.window + self.ahead).div_ceil(PAGE_TOKENS) + 1
    }
}

/// Why nobody holds a window part, in the order in which such parts are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Idle {
    /// The window has moved on.
    Passed,
    /// Its sequence stopped there, and the next turn may go on from there.
    Last,
}

#[derive(Debug)]
enum Part {
    Held(usize),
    Idle((Idle, u64)),
}

/// The window parts that are in memory.
#[derive(Debug, Default)]
pub(super) struct Windows {
    parts: HashMap<PageId, Part>,
    idle: BTreeMap<(Idle, u64), PageId>,
    clock: u64,
}

impl Windows {
    pub fn len(&self) -> usize {
        self.parts.len()
    }

    pub fn held(&self) -> usize {
        self.parts.len() - self.idle.len()
    }

    pub fn has(&self, page: PageId) -> bool {
        self.parts.contains_key(&page)
    }

    pub fn is_held(&self, page: PageId) -> bool {
        matches!(self.parts.get(&page), Some(Part::Held(_)))
    }

    /// The next to be dropped, and why it is idle.
    pub fn oldest(&self) -> Option<(Idle, PageId)> {
        self.idle.first_key_value().map(|(&(why, _), &page)| (why, page))
    }

    /// A part that is not in memory is counted from now on, and is the holder's to write.
    pub fn hold(&mut self, page: PageId) {
        let holders = if let Some(&Part::Held(holders)) = self.parts.get(&page) { holders } else { 0 };
        self.remove(page);
        self.parts.insert(page, Part::Held(holders + 1));
    }

    pub fn let_go(&mut self, page: PageId, why: Idle) {
        match self.parts.get_mut(&page) {
            Some(part @ Part::Held(1)) => {
                self.clock += 1;
                *part = Part::Idle((why, self.clock));
                self.idle.insert((why, self.clock), page);
            }
            Some(Part::Held(holders)) => *holders -= 1,
            // Its page has been discarded.
            _ => {}
        }
    }

    pub fn remove(&mut self, page: PageId) {
        if let Some(Part::Idle(place)) = self.parts.remove(&page) {
            self.idle.remove(&place);
        }
    }
}
