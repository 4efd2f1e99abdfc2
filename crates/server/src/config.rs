//! What the operator chooses.

use std::sync::Arc;
use std::time::Duration;

use pellucid_store::Store;

/// How to serve. The queue, the KV memory and the operator's bans belong to the [`Models`](crate::Models).
#[derive(Clone)]
pub struct Config {
    /// The name or address to listen on.
    pub host: String,
    /// The port; 0 takes any free one.
    pub port: u16,
    /// The key that callers must send, if any.
    pub api_key: Option<String>,
    /// Origins whose pages may call the API, such as `https://example.com`, or `*` for all.
    pub allow_origins: Vec<String>,
    /// How long a client may take over its headers or its body, or leave a response unread.
    pub idle_timeout: Duration,
    /// The store whose runs callers may read, with the prompts of others in them.
    pub runs: Option<Arc<Store>>,
    /// How the operator writes an option, for messages that tell them to change one.
    pub spell: fn(&str) -> String,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            host: "127.0.0.1".to_owned(),
            port: 8080,
            api_key: None,
            allow_origins: Vec::new(),
            idle_timeout: Duration::from_secs(60),
            runs: None,
            spell: |option| format!("`{option}`"),
        }
    }
}
