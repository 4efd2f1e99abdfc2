//! Keeps what was compiled most recently.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use crate::{Error, limits};

/// The most text that the keys may hold, which bounds what they were compiled into.
const MOST_BYTES: usize = 16 * limits::CONSTRAINT_BYTES;

pub(crate) struct Cache<T> {
    /// The latest first.
    entries: Mutex<VecDeque<(String, Arc<T>)>>,
    capacity: usize,
}

impl<T> Cache<T> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: Mutex::default(), capacity }
    }

    /// `make` runs without the lock, so a slow one holds nobody up.
    pub fn get_or_make(&self, key: String, make: impl FnOnce() -> Result<T, Error>) -> Result<Arc<T>, Error> {
        let entries = || self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let cached = entries().iter().find(|(known, _)| *known == key).map(|(_, found)| Arc::clone(found));
        let value = cached.map_or_else(|| make().map(Arc::new), Ok)?;
        let mut entries = entries();
        entries.retain(|(known, _)| *known != key);
        entries.push_front((key, Arc::clone(&value)));
        entries.truncate(self.capacity);
        let mut bytes = 0;
        entries.retain(|(known, _)| {
            bytes += known.len();
            bytes <= MOST_BYTES
        });
        Ok(value)
    }
}
