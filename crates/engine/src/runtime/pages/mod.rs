//! KV pages: who holds them, and which prefix each one continues.
//!
//! Every written page hangs in a tree under the page before it, so the path to a page spells the tokens
//! that its keys and values depend on. Sequences share full pages by reference, and copy a page that
//! matches only in part. A page that nobody holds stays in the tree, idle, until its room is needed.

use std::collections::BTreeMap;

use pellucid_model::{PAGE_TOKENS, PageId};

/// One sequence's pages, and the tokens whose keys and values they hold.
#[derive(Debug, Default)]
pub(crate) struct Table {
    pages: Vec<PageId>,
    tokens: Vec<u32>,
}

impl Table {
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
}

#[derive(Debug, Default)]
struct Page {
    /// Empty while the page is outside the tree.
    tokens: Vec<u32>,
    parent: Option<PageId>,
    children: Vec<PageId>,
    holders: usize,
    idle_since: u64,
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
    pub fn new(capacity: usize, idle_limit: usize) -> Self {
        Self { capacity, idle_limit, ..Self::default() }
    }

    pub fn held(&self) -> usize {
        self.pages.len() - self.free.len() - self.idle.len()
    }

    pub fn idle(&self) -> usize {
        self.idle.len()
    }

    /// Pages that can be had without taking any from a sequence.
    pub fn available(&self) -> usize {
        self.capacity - self.lent - self.held()
    }

    pub fn lent(&self) -> usize {
        self.lent
    }

    /// Sets so many pages' worth of memory aside, if they are available.
    pub fn lend(&mut self, count: usize) -> bool {
        let fits = count <= self.available();
        if fits {
            self.lent += count;
            self.trim_to(self.available());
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
    pub fn peek(&self, tokens: &[u32]) -> (usize, usize) {
        let found = self.find(None, tokens);
        let cached = found.full.len() * PAGE_TOKENS + found.partial.map_or(0, |(_, count)| count);
        (cached, found.full.iter().filter(|&&id| self.page(id).holders > 0).count())
    }

    /// Leaves `table` holding a prefix of `tokens`: what it has that agrees, or more from the cache.
    pub fn seek(&mut self, table: &mut Table, tokens: &[u32]) {
        if table.len() > 0 && tokens.starts_with(&table.tokens) {
            return;
        }
        let keep = common_prefix(&table.tokens, tokens);
        let (index, offset) = (keep / PAGE_TOKENS, keep % PAGE_TOKENS);
        self.release_from(table, keep.div_ceil(PAGE_TOKENS));
        if let Some(&last) = table.pages.get(index) {
            let page = self.page_mut(last);
            if keep == tokens.len() && page.holders == 1 && page.children.is_empty() {
                page.tokens.truncate(offset);
                table.tokens.truncate(keep);
                return;
            }
            self.release_from(table, index);
        }
        self.extend_from_cache(table, tokens);
    }

    /// Gives `table` room for `length` positions, or changes nothing if there is not enough.
    pub fn reserve(&mut self, table: &mut Table, length: usize) -> bool {
        let missing = length.div_ceil(PAGE_TOKENS).saturating_sub(table.pages.len());
        let fits = missing <= self.available();
        if fits {
            table.pages.extend((0..missing).map(|_| self.allocate()));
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
            table.tokens.extend(here);
            // Equal tokens give equal bits, so a page that was computed twice need be kept only once.
            if offset + here.len() == PAGE_TOKENS
                && let Some(twin) = self.covering_sibling(id)
            {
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
        self.release_from(table, 0);
    }

    /// Frees the idle pages over the limit. The latest sequence stays whole however long it is, because a
    /// conversation or a session is about to ask for it again.
    pub fn trim(&mut self) {
        self.trim_to(self.idle_limit.max(self.last_released));
    }

    fn trim_to(&mut self, idle: usize) {
        while self.idle.len() > idle
            && let Some((_, id)) = self.idle.pop_first()
        {
            self.discard(id);
        }
    }

    fn extend_from_cache(&mut self, table: &mut Table, tokens: &[u32]) {
        let found = self.find(table.pages.last().copied(), &tokens[table.len()..]);
        found.full.iter().for_each(|&id| self.hold(id));
        table.pages.extend(found.full);
        let mut length = table.pages.len() * PAGE_TOKENS;
        if let Some((source, count)) = found.partial
            && let Some(id) = self.continue_page(source, count)
        {
            table.pages.push(id);
            length += count;
        }
        table.tokens.extend(&tokens[table.tokens.len()..length]);
    }

    /// A page of one's own that starts with the first `count` positions of `source`.
    fn continue_page(&mut self, source: PageId, count: usize) -> Option<PageId> {
        let page = self.page(source);
        if page.holders == 0 && page.tokens.len() == count {
            self.hold(source);
            return Some(source);
        }
        self.hold(source);
        let copy = (self.available() > 0).then(|| self.allocate());
        if let Some(copy) = copy {
            self.ops.push(PageOp::Copy { from: source, to: copy });
            self.link(copy, self.page(source).parent);
            self.page_mut(copy).tokens = self.page(source).tokens[..count].to_vec();
        }
        self.let_go(source);
        copy
    }

    fn find(&self, mut parent: Option<PageId>, tokens: &[u32]) -> Found {
        let mut found = Found::default();
        for chunk in tokens.chunks(PAGE_TOKENS) {
            let matches = self.children(parent).iter().map(|&id| (id, self.page(id)));
            // Among equals, a page that can be taken over saves a copy.
            let best = matches
                .map(|(id, page)| (id, page, common_prefix(&page.tokens, chunk)))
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
        found
    }

    /// Another page that holds all that `id` does.
    fn covering_sibling(&self, id: PageId) -> Option<PageId> {
        let page = self.page(id);
        let mut siblings = self.children(page.parent).iter().copied();
        siblings.find(|&other| other != id && self.page(other).tokens.starts_with(&page.tokens))
    }

    fn release_from(&mut self, table: &mut Table, index: usize) {
        table.tokens.truncate(index * PAGE_TOKENS);
        table.pages.drain(index..).rev().for_each(|id| self.let_go(id));
    }

    fn allocate(&mut self) -> PageId {
        let id = if self.idle.len() >= self.available() {
            let (_, id) = self.idle.pop_first().expect("callers check that a page is available");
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
