//! An LLM inference engine that hides nothing.

mod error;

pub use error::{Error, ErrorKind, Result};

mod reply;
pub use reply::*;
