//! The decoder, its model families and KV pages. Internal to pellucid: use the `pellucid` crate.

mod boundary;

pub use boundary::{Forward, Output, PAGE_TOKENS, PageId, Shape, Span, Tapped, Taps};
