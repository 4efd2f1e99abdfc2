//! Reads a reply as it grows.
//!
//! Each part works on bytes, so no tokenization changes its result. Each takes time in proportion to
//! the reply, and can be cut back to an earlier length.

mod stop;
mod thinking;
mod utf8;

pub use self::stop::StopStrings;
pub use self::thinking::{Phase, Thinking};
pub use self::utf8::Utf8Decoder;
