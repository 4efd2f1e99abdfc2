//! Qwen2 and 2.5: Llama with biases on Q, K and V. Qwen3: with norms on Q and K instead, and perhaps experts.

use super::apply_window;
use super::llama::{DEFAULTS, Defaults, like_llama};
use crate::config::{Config, ExpertsConfig, FeedForwardConfig, Keys};
use crate::error::Result;

pub(super) fn describe_2(keys: Keys<'_>) -> Result<Config> {
    let mut config = like_qwen(keys, None, keys.index("max_window_layers")?.unwrap_or(28))?;
    config.parts.qkv_bias = true;
    Ok(config)
}

pub(super) fn describe_3(keys: Keys<'_>) -> Result<Config> {
    let mut config = like_qwen(keys, Some(128), keys.index("max_window_layers")?.unwrap_or(28))?;
    config.parts.head_norms = true;
    Ok(config)
}

pub(super) fn describe_3_moe(keys: Keys<'_>) -> Result<Config> {
    let mut config = like_qwen(keys, None, 0)?;
    config.parts.head_norms = true;
    let experts =
        ExpertsConfig { renormalize: keys.flag("norm_topk_prob")?.unwrap_or(false), ..super::experts(keys)? };
    let step = keys.size("decoder_sparse_step")?.unwrap_or(1);
    let dense = keys.indices("mlp_only_layers")?.unwrap_or_default();
    for (index, layer) in config.layers.iter_mut().enumerate() {
        if (index + 1).is_multiple_of(step) && !dense.contains(&index) {
            layer.feed_forward = FeedForwardConfig::Experts(experts);
        }
    }
    Ok(config)
}

fn like_qwen(keys: Keys<'_>, head_dim: Option<usize>, first_sliding_layer: usize) -> Result<Config> {
    let mut config = like_llama(keys, Defaults { context: 32_768, head_dim, ..DEFAULTS })?;
    // Released models name a window that they do not use.
    if keys.flag("use_sliding_window")? == Some(true) {
        apply_window(&mut config, keys, Some(4096), |layer| layer >= first_sliding_layer)?;
    }
    Ok(config)
}
