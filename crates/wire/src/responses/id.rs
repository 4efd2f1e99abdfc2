//! The ids of a response and of its items. An item's id leads back to its response.

use std::fmt;

use crate::id::new_id;
use crate::parts::Kind;

/// Ends the id of a response that had `instructions`. A stored run has them as its first message, and no other
/// way to tell them from a system message, which is carried on where they are not.
const INSTRUCTED: char = 'i';

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct ResponseId(String);

impl ResponseId {
    pub fn new(has_instructions: bool) -> Self {
        Self(new_id().chars().chain(has_instructions.then_some(INSTRUCTED)).collect())
    }

    pub fn parse(id: &str) -> Option<Self> {
        id.strip_prefix("resp_").map(|unique| Self(unique.to_owned()))
    }

    /// The response that an item belongs to, and the item's index in its output.
    pub fn parse_item(id: &str) -> Option<(Self, usize)> {
        let (unique, index) = id.split_once('_')?.1.split_once('_')?;
        Some((Self(unique.to_owned()), index.parse().ok()?))
    }

    pub fn has_instructions(&self) -> bool {
        self.0.ends_with(INSTRUCTED)
    }

    pub fn item(&self, kind: &Kind, index: usize) -> String {
        let prefix = match kind {
            Kind::Reasoning => "rs",
            Kind::Text => "msg",
            Kind::Call { .. } => "fc",
        };
        format!("{prefix}_{}_{index}", self.0)
    }
}

impl fmt::Display for ResponseId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "resp_{}", self.0)
    }
}
