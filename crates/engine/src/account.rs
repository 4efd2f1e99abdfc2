//! One budget for all that requests hold besides their keys and values.
//!
//! A request is admitted by the most that it can come to need, so one that has started can always finish. The budget
//! has three parts. An eighth is for what requests hold while they wait. Three quarters are for large requests, in
//! order of arrival. The last eighth is for small ones alone, so that they do not wait for large ones.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pellucid_problem::{Problem, grouped};

use crate::{Error, ErrorKind, Result};

/// A request whose unread events pass this pauses.
pub(crate) const MOST_UNREAD: usize = 1 << 20;

/// After a request of this size, freed memory goes back to the system, since the next may run on another thread.
const TRIM_FROM: usize = 32 << 20;

/// The budget. Clones share it.
#[derive(Clone, Debug)]
pub struct RequestMemory(Arc<Mutex<Ledger>>);

#[derive(Debug, Default)]
struct Ledger {
    total: usize,
    /// Bytes of the accounts that are not admitted, of the small ones that are, and of the large ones.
    waiting: usize,
    small: usize,
    large: usize,
    /// By id, which is the order of arrival.
    queue: BTreeMap<u64, Arc<Balance>>,
    opened: u64,
}

#[derive(Debug, Default)]
struct Balance {
    /// What it holds while it waits, and what it may hold once it is admitted.
    held: AtomicUsize,
    most: AtomicUsize,
    is_admitted: AtomicBool,
}

/// One caller's share of the budget and of the loop. It is given back when the last clone is dropped.
#[derive(Clone, Debug)]
pub struct Account(Arc<Holder>);

#[derive(Debug)]
struct Holder {
    id: u64,
    memory: RequestMemory,
    balance: Arc<Balance>,
    unread: AtomicUsize,
    last_prefill: AtomicU64,
}

impl RequestMemory {
    pub(crate) fn new(total: usize) -> Self {
        Self(Arc::new(Mutex::new(Ledger { total, ..Ledger::default() })))
    }

    /// An account that holds nothing yet.
    pub fn open(&self) -> Account {
        let ledger = &mut *self.ledger();
        ledger.opened += 1;
        let (balance, unread, last_prefill) = Default::default();
        Account(Arc::new(Holder { id: ledger.opened, memory: self.clone(), balance, unread, last_prefill }))
    }

    /// An admitted account, for work whose memory is counted elsewhere.
    pub(crate) fn open_empty(&self) -> Account {
        let account = self.open();
        account.0.balance.is_admitted.store(true, Relaxed);
        account
    }

    /// The most that one request may need.
    pub fn largest(&self) -> usize {
        self.ledger().largest()
    }

    /// The bytes that accounts have, the bytes that there are, and how many accounts wait for room.
    pub(crate) fn report(&self) -> (usize, usize, usize) {
        let ledger = self.ledger();
        (ledger.waiting + ledger.small + ledger.large, ledger.total, ledger.queue.len())
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ledger {
    fn eighth(&self) -> usize {
        self.total / 8
    }

    fn largest(&self) -> usize {
        6 * self.eighth()
    }

    fn part_for(&mut self, bytes: usize) -> &mut usize {
        if self.is_small(bytes) { &mut self.small } else { &mut self.large }
    }

    fn is_small(&self, bytes: usize) -> bool {
        bytes <= self.total / 64
    }

    /// Whether an account that holds `held` is one too many to wait. One alone never is.
    fn is_crowded(&self, held: usize) -> bool {
        self.waiting > self.eighth() && self.waiting > held
    }

    fn has_room(&self, bytes: usize) -> bool {
        self.small + self.large + bytes <= 7 * self.eighth()
            && (self.is_small(bytes) || self.large + bytes <= self.largest())
    }

    fn admit(&mut self) {
        let (mut queue, mut large_waits) = (std::mem::take(&mut self.queue), false);
        queue.retain(|_, balance| {
            let bytes = balance.most.load(Relaxed);
            let is_small = self.is_small(bytes);
            let may_start =
                self.has_room(bytes) && (!large_waits || (is_small && self.small + bytes <= self.eighth()));
            large_waits |= !is_small && !may_start;
            if may_start {
                self.waiting -= balance.held.swap(0, Relaxed);
                *self.part_for(bytes) += bytes;
                balance.is_admitted.store(true, Relaxed);
            }
            !may_start
        });
        self.queue = queue;
    }

    fn busy(&self) -> Error {
        let problem = format!("other requests have the memory for requests, {}", mebibytes(self.total));
        let problem = Problem::new(problem).remedy("try again shortly, or raise `request_memory`");
        Error::new(ErrorKind::Busy, problem.about("request_memory"))
    }

    fn check_fits(&self, bytes: usize) -> Result<()> {
        if bytes <= self.largest() {
            return Ok(());
        }
        let (bytes, largest) = (mebibytes(bytes), mebibytes(self.largest()));
        let problem =
            Problem::new(format!("the request could need {bytes} of memory, but one may have {largest}"))
                .remedy("ask for less at once, or raise `request_memory`");
        Err(problem.about("request_memory").into())
    }
}

impl Account {
    /// Notes that the caller holds `bytes` more, before it has asked for admission.
    ///
    /// # Errors
    /// If those who wait hold too much already, or if it could never be admitted.
    pub fn hold(&self, bytes: usize) -> Result<()> {
        let ledger = &mut *self.0.memory.ledger();
        let held = self.0.balance.held.fetch_add(bytes, Relaxed) + bytes;
        ledger.waiting += bytes;
        ledger.check_fits(held)?;
        if ledger.is_crowded(held) { Err(ledger.busy()) } else { Ok(()) }
    }

    /// Joins the queue, once. The caller holds `held` more from now on, and `later` more once it is admitted.
    ///
    /// # Errors
    /// If it could never be admitted, or would have to wait where there is no room to.
    pub fn ask(&self, held: usize, later: usize) -> Result<()> {
        let (ledger, balance) = (&mut *self.0.memory.ledger(), &self.0.balance);
        let all_held = balance.held.load(Relaxed).saturating_add(held);
        ledger.check_fits(all_held.saturating_add(later))?;
        balance.held.store(all_held, Relaxed);
        balance.most.store(all_held + later, Relaxed);
        ledger.waiting += held;
        ledger.queue.insert(self.0.id, Arc::clone(balance));
        ledger.admit();
        if !self.is_admitted() && ledger.is_crowded(all_held) { Err(ledger.busy()) } else { Ok(()) }
    }

    /// Takes `bytes` more for an account that is admitted.
    pub(crate) fn grow(&self, bytes: usize) -> Result<()> {
        let (ledger, before) = (&mut *self.0.memory.ledger(), self.0.balance.most.load(Relaxed));
        ledger.check_fits(before + bytes)?;
        *ledger.part_for(before) -= before;
        let has_room = ledger.has_room(before + bytes);
        let after = if has_room { before + bytes } else { before };
        *ledger.part_for(after) += after;
        self.0.balance.most.store(after, Relaxed);
        if has_room { Ok(()) } else { Err(ledger.busy()) }
    }

    /// Whether the memory that it asked for is its own.
    pub fn is_admitted(&self) -> bool {
        self.0.balance.is_admitted.load(Relaxed)
    }

    /// Notes events that wait for their reader. While there are too many, the loop passes over the account's work.
    pub fn sent(&self, bytes: usize) {
        self.0.unread.fetch_add(bytes, Relaxed);
    }

    /// Notes that events have been read.
    pub fn read(&self, bytes: usize) {
        self.0.unread.fetch_sub(bytes, Relaxed);
    }

    pub(crate) fn may_run(&self) -> bool {
        self.is_admitted() && self.0.unread.load(Relaxed) <= MOST_UNREAD
    }

    /// Older accounts have lower ids.
    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }

    /// The last pass that computed some of its prompts.
    pub(crate) fn last_prefill(&self) -> u64 {
        self.0.last_prefill.load(Relaxed)
    }

    pub(crate) fn note_prefill(&self, pass: u64) {
        self.0.last_prefill.store(pass, Relaxed);
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        if self.balance.most.load(Relaxed) >= TRIM_FROM {
            pellucid_model::trim_heap();
        }
        let ledger = &mut *self.memory.ledger();
        ledger.queue.remove(&self.id);
        ledger.waiting -= self.balance.held.load(Relaxed);
        if self.balance.is_admitted.load(Relaxed) {
            let bytes = self.balance.most.load(Relaxed);
            *ledger.part_for(bytes) -= bytes;
        }
        ledger.admit();
    }
}

fn mebibytes(bytes: usize) -> String {
    format!("{} MiB", grouped(bytes.div_ceil(1 << 20)))
}

/// How many tokens of each choice an account has memory for.
#[derive(Debug)]
pub(crate) struct Allowance {
    pub account: Account,
    pub per_token: usize,
    pub tokens: Mutex<usize>,
}

impl Allowance {
    /// Takes more memory if a choice has outgrown it. Memory never shortens a reply, so having none is an error.
    pub fn cover(&self, length: usize) -> Result<()> {
        let tokens = &mut *self.tokens.lock().unwrap_or_else(PoisonError::into_inner);
        if length > *tokens {
            let more = length + length / 16 - *tokens;
            self.account.grow(more * self.per_token)?;
            *tokens += more;
        }
        Ok(())
    }
}

/// Memory that an admitted account has for a piece of work, whose steps use it one after another.
///
/// A step with an account of its own could wait for memory that only the end of the work would free.
#[derive(Debug)]
pub(crate) struct Grant {
    account: Account,
    bytes: Mutex<usize>,
}

impl Grant {
    pub fn new(account: Account, bytes: usize) -> Self {
        Self { account, bytes: bytes.into() }
    }

    pub fn bytes(&self) -> usize {
        *self.bytes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The account for a step that needs so much. It takes what the grant lacks, or fails without waiting.
    pub fn cover(&self, needed: usize) -> Result<Account> {
        let bytes = &mut *self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        if needed > *bytes {
            self.account.grow(needed - *bytes)?;
            *bytes = needed;
        }
        Ok(self.account.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asking(memory: &RequestMemory, held: usize, later: usize) -> Result<Account> {
        let account = memory.open();
        account.ask(held, later).map(|()| account)
    }

    #[test]
    fn large_requests_wait_in_order_and_small_ones_pass_them() {
        let memory = RequestMemory::new(6400);
        let [first, second, third, small] = [4000, 4000, 500, 100].map(|it| asking(&memory, 0, it).unwrap());
        assert_eq!([&first, &second, &third, &small].map(Account::is_admitted), [true, false, false, true]);
        drop(first);
        assert!(second.is_admitted() && third.is_admitted());
        drop((second, third, small));
        assert_eq!(memory.report(), (0, 6400, 0));
    }

    #[test]
    fn small_requests_cannot_keep_a_large_one_waiting() {
        let memory = RequestMemory::new(6400);
        let mut small: Vec<_> = (0..56).map(|_| asking(&memory, 0, 100).unwrap()).collect();
        let large = asking(&memory, 0, 4800).unwrap();
        for _ in 0..48 {
            assert!(!large.is_admitted());
            small.push(asking(&memory, 0, 100).unwrap());
            small.remove(0);
        }
        assert!(large.is_admitted());
    }

    #[test]
    fn only_what_could_never_fit_is_the_requests_fault() {
        let memory = RequestMemory::new(6400);
        assert_eq!(asking(&memory, 1, 4800).unwrap_err().kind(), ErrorKind::Invalid);
        let kept = [asking(&memory, 4800, 0).unwrap(), asking(&memory, 700, 0).unwrap()];
        assert_eq!(asking(&memory, 200, 0).unwrap_err().kind(), ErrorKind::Busy);
        assert_eq!(memory.open().hold(200).unwrap_err().kind(), ErrorKind::Busy);
        drop(kept);
        assert_eq!(memory.report(), (0, 6400, 0));
    }
}
