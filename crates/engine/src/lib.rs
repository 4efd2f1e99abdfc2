//! An LLM inference engine that hides nothing.

mod error;
mod reply;
mod request;

pub use error::{Error, ErrorKind, Result};
pub use reply::*;
pub use request::*;
