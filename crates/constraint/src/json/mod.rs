//! Following a JSON document byte by byte, beside the parser.

mod pointers;
mod syntax;
mod unescape;

pub(crate) use pointers::{pointer_segment, value_pointers};
pub(crate) use syntax::{Digits, Document, Mode, Place, hash_bytes};
pub(crate) use unescape::{Decoded, Unescaper};
