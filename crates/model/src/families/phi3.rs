//! Phi-3 and Phi-4: Llama with a sliding window and perhaps LongRoPE, stored with fused matrices.

use pellucid_checkpoint::Checkpoint;
use serde_json::{Map, Value};

use super::apply_window;
use super::llama::{DEFAULTS, Defaults, like_llama};
use crate::config::{Config, Keys, MlpNames, Projections};
use crate::error::Result;

pub(super) fn describe(keys: Keys<'_>) -> Result<Config> {
    let mut config = like_llama(keys, Defaults { context: 4096, norm_epsilon: 1e-5, ..DEFAULTS })?;
    apply_window(&mut config, keys, None, |_| true)?;
    config.safetensors.qkv = Projections::Fused("self_attn.qkv_proj");
    config.safetensors.mlp = MlpNames::fused("mlp.gate_up_proj", "mlp.down_proj");
    config.gguf.mlp = MlpNames::fused("ffn_up", "ffn_down");
    Ok(config)
}

/// The first GGUF files of the 4K models record no window, and go wrong beyond it without one.
pub(super) fn complete_gguf(keys: &mut Map<String, Value>, _: &Checkpoint) -> Result<()> {
    let is_mini_or_medium = keys["num_hidden_layers"] == 32 || keys["num_hidden_layers"] == 40;
    if is_mini_or_medium && keys["max_position_embeddings"] == 4096 && keys["sliding_window"].is_null() {
        keys["sliding_window"] = 2047.into();
    }
    Ok(())
}
