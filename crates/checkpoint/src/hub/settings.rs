//! Where the hub and its cache are, by the variables that Python's tools read.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::name::expand_home;
use super::unavailable;
use crate::Result;

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT_SECONDS: f64 = 1e6;

/// A hub and a cache folder. Making one touches neither.
#[derive(Clone)]
pub struct Hub {
    cache: PathBuf,
    pub(super) endpoint: String,
    pub(super) token: Option<String>,
    pub(super) withholds_token: bool,
    pub(super) offline: bool,
    /// How long a connection may stay silent. A download that keeps moving has no limit.
    pub(super) timeout: Duration,
    pub(super) proxy: Option<String>,
    pub(super) no_proxy: String,
    on_wait: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Hub {
    /// A hub at this URL, with no token and no proxy.
    pub fn new(endpoint: &str, cache: impl Into<PathBuf>) -> Self {
        Self {
            cache: cache.into(),
            endpoint: endpoint.trim_end_matches('/').into(),
            token: None,
            withholds_token: false,
            offline: false,
            timeout: DEFAULT_TIMEOUT,
            proxy: None,
            no_proxy: String::new(),
            on_wait: Arc::new(|_| {}),
        }
    }

    /// The hub that the environment describes. An empty variable counts as unset.
    ///
    /// | variable | default |
    /// |---|---|
    /// | `HF_HOME` | `$XDG_CACHE_HOME/huggingface`, or `~/.cache/huggingface` |
    /// | `HF_HUB_CACHE` | `$HF_HOME/hub` |
    /// | `HF_TOKEN` | what is in the file `HF_TOKEN_PATH`, or in `$HF_HOME/token` |
    /// | `HF_HUB_DISABLE_IMPLICIT_TOKEN` | off; when on, no token is sent |
    /// | `HF_ENDPOINT` | `https://huggingface.co` |
    /// | `HF_HUB_OFFLINE` | off |
    /// | `HF_HUB_DOWNLOAD_TIMEOUT` | 10 seconds without a byte |
    /// | `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY`, `NO_PROXY` | none |
    pub fn from_env() -> Result<Self> {
        Self::from_vars(|name| std::env::var_os(name))
    }

    /// Like [`Hub::from_env`], with the variables from elsewhere.
    pub fn from_vars(lookup: impl Fn(&str) -> Option<OsString>) -> Result<Self> {
        let first =
            |names: &[&str]| names.iter().filter_map(|name| lookup(name)).find(|value| !value.is_empty());
        let path = |names: &[&str]| first(names).map(expand_home);
        let text = |names: &[&str]| first(names).map(|value| value.to_string_lossy().trim().to_owned());

        let home = path(&["HF_HOME"]).unwrap_or_else(|| {
            path(&["XDG_CACHE_HOME"]).unwrap_or_else(|| expand_home("~/.cache")).join("huggingface")
        });
        let cache = path(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"]).unwrap_or_else(|| home.join("hub"));
        let mut hub = Self::new(text(&["HF_ENDPOINT"]).as_deref().unwrap_or(DEFAULT_ENDPOINT), cache);

        // A token file that cannot be read must not stop public and local models.
        let saved_token = || {
            pellucid_input::text::read_unicode_file(
                &path(&["HF_TOKEN_PATH"]).unwrap_or_else(|| home.join("token")),
            )
            .ok()
        };
        if let Some(token) = text(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]).or_else(saved_token) {
            hub = hub.token(&token);
        }
        if let Some(value) = text(&["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"]) {
            hub.offline = parse_switch("HF_HUB_OFFLINE", &value)?;
        }
        if let Some(value) = text(&["HF_HUB_DISABLE_IMPLICIT_TOKEN"]) {
            hub.withholds_token = parse_switch("HF_HUB_DISABLE_IMPLICIT_TOKEN", &value)?;
        }
        if let Some(value) = text(&["HF_HUB_DOWNLOAD_TIMEOUT"]) {
            hub.timeout = parse_timeout(&value)?;
        }
        let by_scheme = if hub.endpoint.starts_with("http:") {
            ["http_proxy", "HTTP_PROXY"]
        } else {
            ["https_proxy", "HTTPS_PROXY"]
        };
        hub.proxy = text(&by_scheme).or_else(|| text(&["all_proxy", "ALL_PROXY"]));
        hub.no_proxy = text(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
        Ok(hub)
    }

    /// Sets the access token. It goes to the endpoint's own scheme, host and port, and nowhere else.
    pub fn token(self, token: &str) -> Self {
        Self { token: Some(token.trim().to_owned()).filter(|token| !token.is_empty()), ..self }
    }

    /// Forbids all use of the network.
    pub fn offline(self, offline: bool) -> Self {
        Self { offline, ..self }
    }

    /// Sets who is told, in a sentence, when the hub makes a download wait.
    pub fn on_wait(self, on_wait: Arc<dyn Fn(&str) + Send + Sync>) -> Self {
        Self { on_wait, ..self }
    }

    pub(super) fn announce_wait(&self, wait: Duration) {
        (self.on_wait)(&format!("the hub is busy, so the download waits for {} s", wait.as_secs()));
    }

    /// The folder that holds the cached models.
    pub fn cache_dir(&self) -> &Path {
        &self.cache
    }
}

/// Leaves out the token and the proxy, which may hold a password.
impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub")
            .field("endpoint", &self.endpoint)
            .field("cache", &self.cache)
            .field("offline", &self.offline)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}

fn parse_switch(variable: &str, value: &str) -> Result<bool> {
    match value.to_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err(unavailable(format!("{variable} is {value:?}"), "set it to 1 or 0")),
    }
}

fn parse_timeout(value: &str) -> Result<Duration> {
    match value.parse() {
        Ok(seconds @ 0.001..=MAX_TIMEOUT_SECONDS) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(unavailable(
            format!("HF_HUB_DOWNLOAD_TIMEOUT is {value:?}"),
            format!("set it to a number of seconds, from 0.001 to {MAX_TIMEOUT_SECONDS}"),
        )),
    }
}
