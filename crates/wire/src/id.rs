//! What tells one response from another.

use std::time::{SystemTime, UNIX_EPOCH};

/// 128 random bits in hex. Whoever knows a response's id can continue its conversation, so none may be guessed.
pub(crate) fn new_id() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    format!("{:032x}", u128::from_le_bytes(bytes))
}

/// Seconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
