//! Jinja templates that turn messages, or a row of a table, into a prompt.

mod chat;
mod history;
mod jinja;
mod mask;
mod origin;
mod row;
mod tojson;

use std::ops::Range;

pub use self::chat::{Chat, ChatTemplate};
pub use self::history::{Calling, Repair};
pub use self::row::RowTemplate;

/// What a model is given, and who wrote each part of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Prompt {
    /// The rendered text.
    pub text: String,
    /// Its tokens. Encoding `text` again can give others, as it would parse what the user typed.
    pub ids: Vec<u32>,
    /// The bytes of `text` that came from the user, in order; the template added the rest, and
    /// whitespace between the two counts as the template's. This is for display: where a template
    /// reorders or escapes its input, a range can take in some of the template's text too.
    pub user_ranges: Vec<Range<usize>>,
    /// The bytes of `text` that became control tokens, in order.
    pub control_ranges: Vec<Range<usize>>,
}
