//! What only a hosted service could act on. It is passed over, and a warning says so.

use pellucid_engine::{Request, Warning, WarningCode, with_warnings};
use serde_json::{Map, Value};

use crate::object::quoted;

/// Fields for a service's own bookkeeping, which ask for nothing. One model answers to any name.
const BOOKKEEPING: [&str; 7] =
    ["model", "user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key"];

/// However many kinds of thing a body holds, the reply's size must not follow.
const MAX_WARNINGS: usize = 32;

/// The warnings of one body.
#[derive(Default)]
pub(crate) struct PassedOver(Vec<Warning>);

impl PassedOver {
    /// Removes the bookkeeping in silence, and the `hosted` fields with a warning if they ask for anything.
    pub fn fields(&mut self, body: &mut Map<String, Value>, hosted: &[&str]) {
        body.retain(|key, _| !BOOKKEEPING.contains(&key.as_str()));
        for &field in hosted {
            if body.shift_remove(field).is_some_and(|value| value != false) {
                self.field(field);
            }
        }
    }

    pub fn field(&mut self, field: &str) {
        self.note(format!("`{field}` only steers a hosted service, and was ignored"));
    }

    /// A member of the object `field` that we have no use for.
    pub fn member(&mut self, field: &str, key: &str) {
        self.note(format!("{} in `{field}` was ignored", quoted(key)));
    }

    pub fn tool(&mut self, kind: &str) {
        self.note(format!(
            "a tool of the type {} was left out: only functions can be called here",
            quoted(kind)
        ));
    }

    /// A call to such a tool in a history, or its result.
    pub fn tool_use(&mut self, kind: &str) {
        self.note(format!(
            "content of the type {} was left out: only a hosted service reads it",
            quoted(kind)
        ));
    }

    fn note(&mut self, message: String) {
        let warning = Warning::new(WarningCode::UnknownField, message);
        if self.0.len() < MAX_WARNINGS && !self.0.contains(&warning) {
            self.0.push(warning);
        }
    }

    /// The request, whose reply will carry the warnings.
    pub fn attach(self, request: Request) -> Request {
        with_warnings(request, self.0)
    }
}
