//! Mistral: Llama with a sliding window.

use super::apply_window;
use super::llama::{DEFAULTS, Defaults, like_llama};
use crate::config::{Config, Keys};
use crate::error::Result;

pub(super) fn describe(keys: Keys<'_>) -> Result<Config> {
    let mut config = like_llama(keys, Defaults { context: 131_072, kv_heads: Some(8), ..DEFAULTS })?;
    apply_window(&mut config, keys, Some(4096), |_| true)?;
    Ok(config)
}
