//! Gemma 3's text model: norms on both sides of each block, and local layers between the global ones.

use pellucid_checkpoint::Checkpoint;
use serde_json::{Map, Value};

use super::llama::{DEFAULTS, Defaults, like_llama};
use super::{activation, apply_window, inverse_root};
use crate::config::{Config, Keys, Layout, Parts, SAFETENSORS};
use crate::error::{ModelError, Result};
use crate::rope::Rope;

const GLOBAL_THETA: f64 = 1e6;
const LOCAL_THETA: f64 = 1e4;
const HEAD_DIM: usize = 256;

pub(super) const LAYOUT: Layout = Layout {
    mixer_norms: ["input_layernorm", "post_attention_layernorm"],
    feed_forward_norms: ["pre_feedforward_layernorm", "post_feedforward_layernorm"],
    norms_less_one: true,
    ..SAFETENSORS
};

pub(super) fn describe_text_of_multimodal(keys: Keys<'_>) -> Result<Config> {
    describe(keys.object("text_config")?.ok_or_else(|| ModelError::config("`text_config` is missing"))?)
}

pub(super) fn describe(keys: Keys<'_>) -> Result<Config> {
    for key in ["attn_logit_softcapping", "final_logit_softcapping", "use_bidirectional_attention"] {
        keys.refuse(key)?;
    }
    // The multimodal releases leave out whatever has its default value.
    let defaults = Defaults {
        vocab: Some(262_208),
        context: 131_072,
        heads: Some(8),
        kv_heads: Some(4),
        head_dim: Some(HEAD_DIM),
        rope_theta: GLOBAL_THETA,
        tied: true,
        ..DEFAULTS
    };
    let mut config = like_llama(keys, defaults)?;
    config.activation = activation(keys.text("hidden_activation")?.unwrap_or("gelu_pytorch_tanh"))?;
    config.embedding_scale = (config.hidden as f32).sqrt();
    config.parts = Parts { head_norms: true, output_norms: true, ..config.parts };
    config.safetensors = LAYOUT;
    let head_dim = keys.size("head_dim")?.unwrap_or(HEAD_DIM);

    // transformers 5 has parameters for each kind of layer; version 4's are those of the global ones.
    let rope_of = |kind, theta| -> Result<Option<Rope>> {
        let Some(by_kind) = keys.object("rope_parameters")? else { return Ok(None) };
        let Some(parameters) = by_kind.object(kind)? else { return Ok(None) };
        let theta = parameters.positive("rope_theta")?.unwrap_or(theta);
        Rope::scaled(theta, head_dim, Some(parameters), keys).map(Some)
    };
    let local_theta = keys.positive("rope_local_base_freq")?.unwrap_or(LOCAL_THETA);
    let unscaled_local = Rope::scaled(local_theta, head_dim, None, keys)?;
    config.ropes = vec![
        rope_of("full_attention", GLOBAL_THETA)?.unwrap_or_else(|| config.ropes[0].clone()),
        rope_of("sliding_attention", local_theta)?.unwrap_or(unscaled_local),
    ];

    let listed = keys.0.contains_key("layer_types");
    let pattern = if listed { None } else { keys.size("sliding_window_pattern")? }.unwrap_or(6);
    apply_window(&mut config, keys, Some(4096), |layer| !(layer + 1).is_multiple_of(pattern))?;
    let scale = inverse_root(keys.positive("query_pre_attn_scalar")?.unwrap_or(256.0));
    for (_, attention) in config.attention_mut() {
        (attention.rope, attention.scale) = (Some(usize::from(attention.window.is_some())), scale);
    }
    Ok(config)
}

/// The attention scalar is the width of a head, except in the 27B model, which is known by its depth.
pub(super) fn complete_gguf(keys: &mut Map<String, Value>, _: &Checkpoint) -> Result<()> {
    // Some converters leave the rotary settings to their own runtime, and the sizes differ in them.
    if !keys.contains_key("rope_theta") {
        let remedy = "use a file written by llama.cpp's converter";
        return Err(ModelError::unsupported("a Gemma 3 GGUF without `gemma3.rope.freq_base`", remedy));
    }
    let size = |key| keys.get(key).and_then(Value::as_u64);
    let scalar = match size("num_hidden_layers") {
        Some(62) => size("hidden_size")
            .zip(size("num_attention_heads"))
            .and_then(|(all, heads)| all.checked_div(heads)),
        _ => size("head_dim"),
    };
    keys.insert("query_pre_attn_scalar".into(), scalar.into());
    Ok(())
}
