//! What the operator chooses.

use std::sync::Arc;
use std::time::Duration;

use pellucid_store::Recorder;

/// How to serve. The queue, the KV memory and the operator's bans are options of the engine.
pub struct Config {
    /// The name or address to listen on.
    pub host: String,
    /// The port; 0 takes any free one.
    pub port: u16,
    /// The key that callers must send, if any.
    pub api_key: Option<String>,
    /// The model's name in responses, in place of the engine's.
    pub served_name: Option<String>,
    /// Origins whose pages may call the API, such as `https://example.com`, or `*` for all.
    pub allow_origins: Vec<String>,
    /// How long a client may take over its headers or its body, or leave a response unread.
    pub idle_timeout: Duration,
    /// The store that records each reply, and answers a request that it has seen.
    pub recorder: Option<Arc<Recorder>>,
    /// How the operator writes an option, for messages that tell them to change one.
    pub spell: fn(&str) -> String,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            host: "127.0.0.1".to_owned(),
            port: 8080,
            api_key: None,
            served_name: None,
            allow_origins: Vec::new(),
            idle_timeout: Duration::from_secs(60),
            recorder: None,
            spell: |option| format!("`{option}`"),
        }
    }
}
