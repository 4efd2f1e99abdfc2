//! gpt-oss: experts in every layer, a short window in every other one, and attention sinks.

use pellucid_kernels::Activation;

use super::llama::{DEFAULTS, Defaults, like_llama};
use super::{Family, apply_window};
use crate::config::{
    Config, ExpertsConfig, FeedForwardConfig, Keys, Layout, MlpNames, Parts, PerFormat, Projections,
    SAFETENSORS,
};
use crate::error::Result;

pub(super) const GPT_OSS: Family = Family {
    // Older files do not record that YaRN's ramp is unrounded.
    complete_gguf: |keys, _| {
        if let Some(scaling) = keys["rope_scaling"].as_object_mut() {
            scaling.entry("truncate").or_insert(false.into());
        }
        Ok(())
    },
    ..Family::new("gpt_oss", Some("gpt-oss"), describe)
};

const LAYOUT: Layout = Layout {
    router: "mlp.router",
    experts: MlpNames {
        gate_up: Projections::Alternating("mlp.experts.gate_up_proj"),
        down: "mlp.experts.down_proj",
        transposed: true,
    },
    stacked_experts: None,
    ..SAFETENSORS
};

static SINKS: PerFormat<&str> = PerFormat { safetensors: "self_attn.sinks", gguf: "attn_sinks" };

fn describe(keys: Keys<'_>) -> Result<Config> {
    let defaults = Defaults {
        context: 131_072,
        head_dim: Some(64),
        norm_epsilon: 1e-5,
        rope_theta: 150_000.0,
        ..DEFAULTS
    };
    let mut config = like_llama(keys, defaults)?;
    let has_bias = keys.flag("attention_bias")?.unwrap_or(true);
    config.parts = Parts { qkv_bias: has_bias, output_bias: has_bias, mlp_bias: true, ..config.parts };
    config.activation = Activation::Clamped {
        slope: keys.positive("swiglu_alpha")?.unwrap_or(1.702) as f32,
        limit: keys.positive("swiglu_limit")?.unwrap_or(7.0) as f32,
    };
    (config.safetensors, config.gguf.feed_forward_norms[0]) = (LAYOUT, "post_attention_norm");
    apply_window(&mut config, keys, Some(128), |layer| layer.is_multiple_of(2))?;
    config.attention_mut().for_each(|(_, attention)| attention.sinks = Some(&SINKS));

    let experts = ExpertsConfig {
        count: keys.required_size("num_local_experts")?,
        active: keys.size("num_experts_per_tok")?.unwrap_or(4),
        intermediate: keys.required_size("intermediate_size")?,
        renormalize: true,
        ..ExpertsConfig::default()
    };
    config.layers.iter_mut().for_each(|layer| layer.feed_forward = FeedForwardConfig::Experts(experts));
    Ok(config)
}
