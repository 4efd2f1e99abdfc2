//! SmolLM3: Llama in which every few layers have no positions at all.

use super::apply_window;
use super::llama::{DEFAULTS, Defaults, like_llama};
use crate::config::{Config, Keys};
use crate::error::Result;

pub(super) fn describe(keys: Keys<'_>) -> Result<Config> {
    let defaults = Defaults { context: 32_768, kv_heads: Some(4), rope_theta: 2e6, tied: true, ..DEFAULTS };
    let mut config = like_llama(keys, defaults)?;
    config.gguf.interleaved_heads = true;

    let (count, interval) = (config.layers.len(), keys.size("no_rope_layer_interval")?.unwrap_or(4));
    // Despite its name, the list marks the layers that do have RoPE.
    let has_rope = keys
        .per_layer("no_rope_layers", count, |flag| flag.as_bool().or(flag.as_u64().map(|flag| flag != 0)))?
        .unwrap_or_else(|| (1..=count).map(|number| !number.is_multiple_of(interval)).collect());
    for (layer, attention) in config.attention_mut() {
        attention.rope = has_rope[layer].then_some(0);
    }
    if keys.flag("use_sliding_window")? == Some(true) {
        apply_window(&mut config, keys, None, |layer| !has_rope[layer])?;
    }
    Ok(config)
}
