//! Granite: Llama with four constant multipliers. Granite 4 too, where it has neither Mamba layers nor experts.

use pellucid_checkpoint::Checkpoint;
use serde_json::{Map, Value};

use super::llama::{DEFAULTS, like_llama};
use super::{Family, take_per_layer};
use crate::config::{Config, FeedForwardConfig, Keys, MlpNames};
use crate::error::{ModelError, Result};

pub(super) const GRANITE: Family = Family {
    gguf_keys: &[
        ("attention.scale", "attention_multiplier"),
        ("embedding_scale", "embedding_multiplier"),
        ("residual_scale", "residual_multiplier"),
        ("logit_scale", "logits_scaling"),
        ("rope.scaling.finetuned", "has_rope"),
    ],
    complete_gguf,
    ..Family::new("granite", Some("granite"), describe)
};

pub(super) const GRANITE_4: Family = Family::new("granitemoehybrid", None, describe_4);

fn describe(keys: Keys<'_>) -> Result<Config> {
    let multiplier = |key| -> Result<f32> { Ok(keys.positive(key)?.unwrap_or(1.0) as f32) };
    let mut config = like_llama(keys, DEFAULTS)?;
    config.embedding_scale = multiplier("embedding_multiplier")?;
    config.residual_scale = multiplier("residual_multiplier")?;
    config.logit_scale = 1.0 / multiplier("logits_scaling")?;
    config.gguf.interleaved_heads = true;
    let (scale, has_rope) = (multiplier("attention_multiplier")?, keys.flag("has_rope")? != Some(false));
    for (_, attention) in config.attention_mut() {
        (attention.scale, attention.rope) = (scale, has_rope.then_some(0));
    }
    Ok(config)
}

fn describe_4(keys: Keys<'_>) -> Result<Config> {
    let mut config = describe(keys)?;
    let attends = |kind: &Value| Some(matches!(kind.as_str()?, "attention" | "full_attention"));
    let all_attend =
        keys.per_layer("layer_types", config.layers.len(), attends)?.is_some_and(|all| !all.contains(&false));
    if !all_attend || keys.index("num_local_experts")? != Some(0) {
        let remedy = "choose a Granite 4 without `-h-` in its name, such as ibm-granite/granite-4.0-micro";
        return Err(ModelError::unsupported("a Granite with Mamba layers or experts", remedy));
    }
    if keys.text("position_embedding_type")? != Some("rope") {
        config.attention_mut().for_each(|(_, attention)| attention.rope = None);
    }
    let mlp = FeedForwardConfig::Dense(keys.size("shared_intermediate_size")?.unwrap_or(1024));
    config.layers.iter_mut().for_each(|layer| layer.feed_forward = mlp);
    config.safetensors.mlp = MlpNames::fused("shared_mlp.input_linear", "shared_mlp.output_linear");
    Ok(config)
}

/// Granite 4's files give each layer's key-value heads, which are all the same.
fn complete_gguf(keys: &mut Map<String, Value>, _: &Checkpoint) -> Result<()> {
    take_per_layer(keys, "num_key_value_heads");
    Ok(())
}
