//! KV pages: who holds them, and which prefix each one continues.
//!
//! Every written page hangs in a tree under the page before it, so the path to a page spells the tokens
//! that its keys and values depend on. Sequences share full pages by reference, and copy a page that
//! matches only in part. A page that nobody holds stays in the tree, idle, until its room is needed.
//! Pages with the same tokens match only as far as their [`Variant`]s do.

mod windows;

use std::collections::BTreeMap;

use pellucid_model::{PAGE_TOKENS, PageId};

pub(crate) use self::windows::Footprint;
use self::windows::{Idle, Windows};
use super::Variant;

/// One sequence's pages, and the tokens whose keys and values they hold.
#[derive(Debug, Default)]
pub(crate) struct Table {
    pages: Vec<PageId>,
    /// Those whose window parts it holds.
    window: Vec<PageId>,
    tokens: Vec<u32>,
    variant: Variant,
}

impl Table {
    pub fn new(variant: Variant) -> Self {
        Self { variant, ..Self::default() }
    }

    pub fn variant(&self) -> Variant {
        self.variant
    }

    pub fn pages(&self) -> &[PageId] {
        &self.pages
    }

    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// How many positions are computed.
    pub fn len(&self) -> usize {
        self.tokens.len()
    }
}

/// What the model must do to its pages, in this order, before the next pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PageOp {
    Copy { from: PageId, to: PageId },
    Release(PageId),
    ReleaseWindow(PageId),
}

#[derive(Debug, Default)]
struct Page {
    /// Empty while the page is outside the tree.
    tokens: Vec<u32>,
    /// That of the sequence which last wrote it, seen from the page's start.
    variant: Variant,
    parent: Option<PageId>,
    children: Vec<PageId>,
    holders: usize,
    idle_since: u64,
}

impl Page {
    fn shared(&self, variant: Variant, tokens: &[u32]) -> usize {
        Variant::shared((self.variant, &self.tokens), (variant, tokens))
    }
}

/// The longest prefix of some tokens that the tree holds.
#[derive(Debug, Default)]
struct Found {
    full: Vec<PageId>,
    partial: Option<(PageId, usize)>,
}

/// All pages, within a budget.
#[derive(Debug, Default)]
pub(crate) struct Pages {
    capacity: usize,
    /// The part of the capacity that states have.
    lent: usize,
    idle_limit: usize,
    footprint: Footprint,
    windows: Windows,
    pages: Vec<Page>,
    roots: Vec<PageId>,
    free: Vec<PageId>,
    /// Oldest first. A table is released from its end, so the oldest is always a leaf.
    idle: BTreeMap<u64, PageId>,
    clock: u64,
    last_released: usize,
    ops: Vec<PageOp>,
}

impl Pages {
    pub fn new(capacity: usize, idle_limit: usize, footprint: Footprint) -> Self {
        Self { capacity, idle_limit, footprint, ..Self::default() }
    }

    pub fn footprint(&self) -> Footprint {
        self.footprint
    }

    /// The memory that sequences hold, in whole pages.
    pub fn held(&self) -> usize {
        self.held_bytes().div_ceil(self.footprint.page)
    }

    /// The rest of the memory in use, likewise.
    pub fn idle(&self) -> usize {
        self.used_bytes().div_ceil(self.footprint.page) - self.held()
    }

    /// Pages that can be had without taking any from a sequence.
    pub fn available(&self) -> usize {
        self.capacity - self.lent - self.held()
    }

    fn budget_bytes(&self) -> usize {
        (self.capacity - self.lent) * self.footprint.page
    }

    fn used_bytes(&self) -> usize {
        self.bytes(self.pages.len() - self.free.len(), self.windows.len())
    }

    fn held_bytes(&self) -> usize {
        self.bytes(self.pages.len() - self.free.len() - self.idle.len(), self.windows.held())
    }

    fn bytes(&self, pages: usize, window_parts: usize) -> usize {
        pages * self.footprint.global_part() + window_parts * self.footprint.window_part
    }

    pub fn lent(&self) -> usize {
        self.lent
    }

    /// Sets so many pages' worth of memory aside, if they are available.
    pub fn lend(&mut self, count: usize) -> bool {
        let fits = count <= self.available();
        if fits {
            self.lent += count;
            self.keep_to_budget();
        }
        fits
    }

    pub fn take_back(&mut self, count: usize) {
        self.lent -= count;
    }

    pub fn take_ops(&mut self) -> impl Iterator<Item = PageOp> {
        self.ops.drain(..)
    }

    /// How many of `tokens` are cached, and how many of those pages some sequence holds already.
    pub fn peek(&self, variant: Variant, tokens: &[u32]) -> (usize, usize) {
        let found = self.find(variant, tokens);
        let cached = found.full.len() * PAGE_TOKENS + found.partial.map_or(0, |(_, count)| count);
        (cached, found.full.iter().filter(|&&id| self.page(id).holders > 0).count())
    }

    /// Leaves `table` holding a prefix of `tokens`: what it has that agrees, or more from the cache.
    pub fn seek(&mut self, table: &mut Table, tokens: &[u32]) {
        if table.len() > 0 && tokens.starts_with(&table.tokens) {
            return;
        }
        let keep = common_prefix(&table.tokens, tokens);
        self.move_window(table, Vec::new(), Idle::Last);
        self.release_from(table, keep.div_ceil(PAGE_TOKENS));
        if let Some(&last) = table.pages.get(keep / PAGE_TOKENS)
            && keep == tokens.len()
            && (self.page(last).holders, self.page(last).children.len()) == (1, 0)
            && self.can_go_on(&table.pages, keep)
        {
            self.page_mut(last).tokens.truncate(keep % PAGE_TOKENS);
            table.tokens.truncate(keep);
        } else {
            self.release_from(table, 0);
            self.extend_from_cache(table, tokens);
        }
        self.move_window(table, self.behind(&table.pages, table.len()).to_vec(), Idle::Last);
        self.keep_to_budget();
    }

    /// Gives `table` room for `length` positions, or takes nothing if there is not enough. Layers with a sliding
    /// window get room for one pass only.
    pub fn reserve(&mut self, table: &mut Table, length: usize) -> bool {
        let needed = self.footprint.needed(table.len(), length);
        let still_needed =
            table.window.iter().filter(|id| table.pages[needed.start..].contains(id)).copied().collect();
        self.move_window(table, still_needed, Idle::Passed);

        let missing = length.div_ceil(PAGE_TOKENS).saturating_sub(table.pages.len());
        let unheld = needed
            .clone()
            .filter(|&index| table.pages.get(index).is_none_or(|&id| !self.windows.is_held(id)));
        let fits = self.held_bytes() + self.bytes(missing, unheld.count()) <= self.budget_bytes();
        if fits {
            table.pages.extend((0..missing).map(|_| self.allocate()));
            self.move_window(table, table.pages[needed].to_vec(), Idle::Passed);
            self.keep_to_budget();
        }
        fits
    }

    /// Notes that a pass has computed `tokens` at the end of `table`. Others can reuse them from now on.
    pub fn record(&mut self, table: &mut Table, mut tokens: &[u32]) {
        while !tokens.is_empty() {
            let (index, offset) = (table.len() / PAGE_TOKENS, table.len() % PAGE_TOKENS);
            let (here, rest) = tokens.split_at(tokens.len().min(PAGE_TOKENS - offset));
            let id = table.pages[index];
            if offset == 0 {
                self.link(id, table.pages[..index].last().copied());
            }
            self.page_mut(id).tokens.extend(here);
            self.page_mut(id).variant = table.variant.seen_from(index * PAGE_TOKENS);
            table.tokens.extend(here);
            // Equal tokens give equal bits, so a page that was computed twice need be kept only once.
            if offset + here.len() == PAGE_TOKENS
                && let Some(twin) = self.covering_sibling(id)
            {
                if let Some(own) = table.window.iter_mut().find(|page| **page == id) {
                    if !self.windows.has(twin) {
                        self.ops.push(PageOp::Copy { from: id, to: twin });
                    }
                    self.windows.hold(twin);
                    *own = twin;
                }
                self.hold(twin);
                self.let_go(id);
                table.pages[index] = twin;
            }
            tokens = rest;
        }
    }

    /// Empties `table`. Its pages stay cached.
    pub fn release(&mut self, table: &mut Table) {
        self.last_released = table.pages.len();
        self.move_window(table, Vec::new(), Idle::Last);
        self.release_from(table, 0);
    }

    /// Frees the idle pages over the limit. The latest sequence stays whole however long it is, because a
    /// conversation or a session is about to ask for it again.
    pub fn trim(&mut self) {
        while self.idle.len() > self.idle_limit.max(self.last_released)
            && let Some((_, id)) = self.idle.pop_first()
        {
            self.discard(id);
        }
    }

    /// Drops the window parts that have been passed, then idle pages, then any other idle window parts.
    fn keep_to_budget(&mut self) {
        while self.used_bytes() > self.budget_bytes() {
            if let Some((_, id)) =
                self.windows.oldest().filter(|&(why, _)| why == Idle::Passed || self.idle.is_empty())
            {
                self.windows.remove(id);
                self.ops.push(PageOp::ReleaseWindow(id));
            } else {
                let (_, id) = self.idle.pop_first().expect("what is held fits the budget");
                self.discard(id);
            }
        }
    }

    /// Makes `pages` those whose window parts `table` holds.
    fn move_window(&mut self, table: &mut Table, pages: Vec<PageId>, why: Idle) {
        if pages != table.window {
            pages.iter().for_each(|&id| self.windows.hold(id));
            std::mem::replace(&mut table.window, pages)
                .into_iter()
                .for_each(|id| self.windows.let_go(id, why));
        }
    }

    /// Of a sequence's `pages`, those whose window parts it needs to go on from `length`.
    fn behind<'a>(&self, pages: &'a [PageId], length: usize) -> &'a [PageId] {
        &pages[self.footprint.needed(length, length)]
    }

    fn can_go_on(&self, pages: &[PageId], length: usize) -> bool {
        self.behind(pages, length).iter().all(|&id| self.windows.has(id))
    }

    fn extend_from_cache(&mut self, table: &mut Table, tokens: &[u32]) {
        let found = self.find(table.variant, tokens);
        found.full.iter().for_each(|&id| self.hold(id));
        table.pages.extend(found.full);
        let mut length = table.pages.len() * PAGE_TOKENS;
        if let Some((source, count)) = found.partial {
            self.hold(source);
            table.pages.push(source);
            self.move_window(table, self.behind(&table.pages, length + count).to_vec(), Idle::Last);
            if !self.make_last_page_own(table, count) {
                self.move_window(table, Vec::new(), Idle::Last);
                self.release_from(table, 0);
                return self.extend_from_cache(table, &tokens[..length]);
            }
            length += count;
        }
        table.tokens.extend(&tokens[..length]);
    }

    /// Leaves `table` ending with a page that it alone holds, with the first `count` positions of the one that
    /// it ends with now. False if that takes a copy, and there is no room.
    fn make_last_page_own(&mut self, table: &mut Table, count: usize) -> bool {
        let last = table.pages.len() - 1;
        let source = table.pages[last];
        if self.page(source).holders == 1 && self.page(source).tokens.len() == count {
            return true;
        }
        if self.available() == 0 {
            return false;
        }
        let copy = self.allocate();
        self.ops.push(PageOp::Copy { from: source, to: copy });
        self.link(copy, self.page(source).parent);
        self.page_mut(copy).tokens = self.page(source).tokens[..count].to_vec();
        self.page_mut(copy).variant = self.page(source).variant;
        table.pages[last] = copy;
        self.move_window(table, self.behind(&table.pages, last * PAGE_TOKENS + count).to_vec(), Idle::Last);
        self.let_go(source);
        true
    }

    fn find(&self, variant: Variant, tokens: &[u32]) -> Found {
        let (mut found, mut parent) = (Found::default(), None);
        for (index, chunk) in tokens.chunks(PAGE_TOKENS).enumerate() {
            let variant = variant.seen_from(index * PAGE_TOKENS);
            let matches = self.children(parent).iter().map(|&id| (id, self.page(id)));
            // Among equals, a page that can be taken over saves a copy.
            let best = matches
                .map(|(id, page)| (id, page, page.shared(variant, chunk)))
                .max_by_key(|&(_, page, count)| (count, page.holders == 0 && page.tokens.len() == count));
            match best {
                Some((id, _, PAGE_TOKENS)) => {
                    found.full.push(id);
                    parent = Some(id);
                }
                other => {
                    found.partial = other.map(|(id, _, count)| (id, count)).filter(|&(_, count)| count > 0);
                    break;
                }
            }
        }
        // A sequence can go on only from where the window parts behind it are still in memory.
        let (mut path, whole) = (found.full.clone(), found.full.len() * PAGE_TOKENS);
        path.extend(found.partial.map(|(id, _)| id));
        found.partial = found.partial.filter(|&(_, count)| self.can_go_on(&path, whole + count));
        while found.partial.is_none() && !self.can_go_on(&path, found.full.len() * PAGE_TOKENS) {
            found.full.pop();
        }
        found
    }

    /// Another page that holds all that `id` does.
    fn covering_sibling(&self, id: PageId) -> Option<PageId> {
        let page = self.page(id);
        let mut siblings = self.children(page.parent).iter().copied();
        let covers = |other: &Page| other.shared(page.variant, &page.tokens) == page.tokens.len();
        siblings.find(|&other| other != id && covers(self.page(other)))
    }

    fn release_from(&mut self, table: &mut Table, index: usize) {
        table.tokens.truncate(index * PAGE_TOKENS);
        table.pages.drain(index..).rev().for_each(|id| self.let_go(id));
    }

    fn allocate(&mut self) -> PageId {
        // Taking over an idle page saves giving its memory back, unless window parts are to go first.
        let is_full =
            self.windows.len() == 0 && self.used_bytes() + self.footprint.page > self.budget_bytes();
        let id = if is_full && let Some((_, id)) = self.idle.pop_first() {
            self.unlink(id);
            id
        } else if let Some(id) = self.free.pop() {
            id
        } else {
            self.pages.push(Page::default());
            (self.pages.len() - 1) as PageId
        };
        self.page_mut(id).holders = 1;
        id
    }

    fn hold(&mut self, id: PageId) {
        let page = &mut self.pages[id as usize];
        if page.holders == 0 {
            self.idle.remove(&page.idle_since);
        }
        page.holders += 1;
    }

    fn let_go(&mut self, id: PageId) {
        self.page_mut(id).holders -= 1;
        let page = self.page(id);
        if page.holders > 0 {
            return;
        }
        if page.tokens.is_empty() || (page.children.is_empty() && self.covering_sibling(id).is_some()) {
            return self.discard(id);
        }
        self.clock += 1;
        self.page_mut(id).idle_since = self.clock;
        self.idle.insert(self.clock, id);
    }

    fn discard(&mut self, id: PageId) {
        self.unlink(id);
        self.free.push(id);
        self.ops.push(PageOp::Release(id));
    }

    fn link(&mut self, id: PageId, parent: Option<PageId>) {
        self.page_mut(id).parent = parent;
        self.children_mut(parent).push(id);
    }

    fn unlink(&mut self, id: PageId) {
        self.windows.remove(id);
        let page = std::mem::take(self.page_mut(id));
        debug_assert!(page.children.is_empty(), "only leaves are evicted");
        if !page.tokens.is_empty() {
            self.children_mut(page.parent).retain(|&child| child != id);
        }
    }

    fn page(&self, id: PageId) -> &Page {
        &self.pages[id as usize]
    }

    fn page_mut(&mut self, id: PageId) -> &mut Page {
        &mut self.pages[id as usize]
    }

    fn children(&self, parent: Option<PageId>) -> &[PageId] {
        parent.map_or(&self.roots, |id| &self.page(id).children)
    }

    fn children_mut(&mut self, parent: Option<PageId>) -> &mut Vec<PageId> {
        match parent {
            Some(id) => &mut self.page_mut(id).children,
            None => &mut self.roots,
        }
    }
}

pub(crate) fn common_prefix(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests;
