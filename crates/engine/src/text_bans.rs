//! Bans, applied to text that no model wrote, such as a quotation.

use std::sync::Arc;

use pellucid_constraint::{BanList, BanSpec};

use crate::{Engine, Error, Request, Result};

/// Finds banned text just as a reply's guard would.
#[derive(Clone, Debug, Default)]
pub struct TextBans(Vec<Arc<BanList>>);

impl TextBans {
    /// Bans these strings, in any case.
    ///
    /// # Errors
    /// If one is empty, or there are too many.
    pub fn new(strings: Vec<String>) -> Result<Self> {
        Self::default().with(&BanSpec { strings, ..BanSpec::default() })
    }

    /// The bans that would hold for a reply to `request`: the engine's, and its own strings and regexes.
    ///
    /// # Errors
    /// If the request's cannot be enforced.
    pub fn of(engine: &Engine, request: &Request) -> Result<Self> {
        let texts =
            |name| request.field(name).and_then(|list| serde_json::from_value(list).ok()).unwrap_or_default();
        let is_on = |name| request.field(name).is_some_and(|value| value == true);
        Self(engine.shared.server_bans.iter().map(|bans| Arc::clone(&bans.list)).collect()).with(&BanSpec {
            strings: texts("ban"),
            regexes: texts("ban_regex"),
            token_ids: Vec::new(),
            case_sensitive: is_on("ban_case_sensitive"),
            ascii_words: is_on("ban_ascii_words"),
        })
    }

    fn with(mut self, spec: &BanSpec) -> Result<Self> {
        if !(spec.strings.is_empty() && spec.regexes.is_empty()) {
            self.0.push(Arc::new(BanList::new(spec).map_err(|error| match error {
                pellucid_constraint::Error::Ban { field, message } => Error::invalid(field, message),
                other => Error::invalid("ban", other),
            })?));
        }
        Ok(self)
    }

    /// Whether nothing is banned.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `text` holds nothing that is banned.
    pub fn allow(&self, text: &str) -> bool {
        !self.0.iter().any(|list| list.occurs_in(text))
    }
}
