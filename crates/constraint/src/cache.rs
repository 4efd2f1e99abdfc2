//! Keeps what was compiled most recently.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use crate::Error;

/// The most that the entries before the latest may hold.
const MOST_BYTES: usize = 32 << 20;

pub(crate) struct Cache<T> {
    /// The latest first.
    entries: Mutex<VecDeque<(String, Arc<T>)>>,
    capacity: usize,
    /// What a value holds, given the length of its key.
    weigh: fn(&T, usize) -> usize,
}

impl<T> Cache<T> {
    pub fn new(capacity: usize, weigh: fn(&T, usize) -> usize) -> Self {
        Self { entries: Mutex::default(), capacity, weigh }
    }

    /// `make` runs without the lock, so a slow one holds nobody up.
    pub fn get_or_make(&self, key: String, make: impl FnOnce() -> Result<T, Error>) -> Result<Arc<T>, Error> {
        let entries = || self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let cached = entries().iter().find(|(known, _)| *known == key).map(|(_, found)| Arc::clone(found));
        let value = cached.map_or_else(|| make().map(Arc::new), Ok)?;
        let mut entries = entries();
        entries.retain(|(known, _)| *known != key);
        entries.truncate(self.capacity - 1);
        let mut bytes = 0;
        entries.retain(|(known, value)| {
            bytes += known.len() + (self.weigh)(value, known.len());
            bytes <= MOST_BYTES
        });
        entries.push_front((key, Arc::clone(&value)));
        Ok(value)
    }
}
