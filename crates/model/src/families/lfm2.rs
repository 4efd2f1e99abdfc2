//! LFM2 and 2.5: short gated convolutions between a few layers of attention, with an MLP or with experts.

use pellucid_checkpoint::Checkpoint;
use serde_json::{Map, Value};

use super::llama::{DEFAULTS, Defaults, like_llama};
use super::{Family, take_per_layer};
use crate::config::{
    Config, ExpertsConfig, FeedForwardConfig, Keys, Layout, MixerConfig, MlpNames, PerFormat, SAFETENSORS,
    Scoring, ShortConvolutionNames,
};
use crate::error::Result;

pub(super) const DENSE: Family = Family {
    wrappers: &["lfm2_vl"],
    gguf_keys: &[
        ("shortconv.l_cache", "conv_L_cache"),
        ("attention.layer_norm_rms_epsilon", "norm_eps"),
        ("leading_dense_block_count", "num_dense_layers"),
        ("expert_weights_scale", "routed_scaling_factor"),
    ],
    complete_gguf,
    ..Family::new("lfm2", Some("lfm2"), |keys| describe(keys, mlp_width(keys)?))
};

pub(super) const MOE: Family =
    Family { model_type: "lfm2_moe", gguf: Some("lfm2moe"), wrappers: &[], describe: describe_moe, ..DENSE };

const LAYOUT: Layout = Layout {
    final_norm: "embedding_norm",
    mixer_norms: ["operator_norm", ""],
    feed_forward_norms: ["ffn_norm", ""],
    head_norms: ["self_attn.q_layernorm", "self_attn.k_layernorm"],
    attention_output: "self_attn.out_proj",
    mlp: MlpNames::apart("feed_forward.w1", "feed_forward.w3", "feed_forward.w2"),
    router: "feed_forward.gate",
    experts: MlpNames::apart(
        "feed_forward.experts.{}.w1",
        "feed_forward.experts.{}.w3",
        "feed_forward.experts.{}.w2",
    ),
    stacked_experts: Some(MlpNames::fused(
        "feed_forward.experts.gate_up_proj",
        "feed_forward.experts.down_proj",
    )),
    ..SAFETENSORS
};

static CONVOLUTION: PerFormat<ShortConvolutionNames> = PerFormat {
    safetensors: ShortConvolutionNames {
        input: "conv.in_proj",
        convolution: "conv.conv",
        output: "conv.out_proj",
    },
    gguf: ShortConvolutionNames {
        input: "shortconv.in_proj",
        convolution: "shortconv.conv",
        output: "shortconv.out_proj",
    },
};

static PREFERENCES: PerFormat<&str> =
    PerFormat { safetensors: "feed_forward.expert_bias", gguf: "exp_probs_b.bias" };

fn describe(keys: Keys<'_>, mlp_width: usize) -> Result<Config> {
    let defaults = Defaults {
        context: 128_000,
        kv_heads: Some(8),
        intermediate: Some(mlp_width),
        rope_theta: 1e6,
        tied: true,
        ..DEFAULTS
    };
    let mut config = like_llama(keys, defaults)?;
    config.norm_epsilon = keys.positive("norm_eps")?.unwrap_or(1e-5) as f32;
    config.parts.tied = keys.flag("tie_embedding")?.unwrap_or(config.parts.tied);
    config.parts.head_norms = true;
    (config.safetensors, config.gguf.final_norm) = (LAYOUT, "token_embd_norm");
    keys.refuse("sliding_window")?;

    let convolution = MixerConfig::ShortConvolution {
        taps: keys.size("conv_L_cache")?.unwrap_or(3),
        has_bias: keys.flag("conv_bias")?.unwrap_or(false),
        names: &CONVOLUTION,
    };
    let attending = keys.indices("full_attn_idxs")?;
    let convolving = keys.per_layer("layer_types", config.layers.len(), |kind| match kind.as_str()? {
        "conv" => Some(true),
        "full_attention" => Some(false),
        _ => None,
    })?;
    for (index, layer) in config.layers.iter_mut().enumerate() {
        let unlisted = attending.as_ref().is_some_and(|attending| !attending.contains(&index));
        if convolving.as_ref().map_or(unlisted, |convolving| convolving[index]) {
            layer.mixer = convolution;
        }
        layer.feed_forward = FeedForwardConfig::Dense(mlp_width);
    }
    Ok(config)
}

/// The stated width is that of an MLP without a gate. Two thirds of it give as many weights with one.
fn mlp_width(keys: Keys<'_>) -> Result<usize> {
    let stated = keys.size("block_ff_dim")?.map_or_else(|| keys.required_size("intermediate_size"), Ok)?;
    if keys.flag("block_auto_adjust_ff_dim")? == Some(false) {
        return Ok(stated);
    }
    if keys.is_null("block_ffn_dim_multiplier") {
        return Ok((2 * stated / 3).max(1));
    }
    let multiplier = keys.positive("block_ffn_dim_multiplier")?.unwrap_or(1.0);
    let width = (((2 * stated / 3) as f64 * multiplier) as u32).max(1) as usize;
    Ok(width.next_multiple_of(keys.size("block_multiple_of")?.unwrap_or(256)))
}

fn describe_moe(keys: Keys<'_>) -> Result<Config> {
    let mut config = describe(keys, keys.required_size("intermediate_size")?)?;
    let experts = ExpertsConfig {
        renormalize: keys.flag("norm_topk_prob")?.unwrap_or(true),
        scoring: Scoring::Sigmoid { scale: keys.positive("routed_scaling_factor")?.unwrap_or(1.0) as f32 },
        preferences: keys.flag("use_expert_bias")?.unwrap_or(true).then_some(&PREFERENCES),
        ..super::experts(keys)?
    };
    for layer in config.layers.iter_mut().skip(keys.index("num_dense_layers")?.unwrap_or(2)) {
        layer.feed_forward = FeedForwardConfig::Experts(experts);
    }
    Ok(config)
}

/// A layer without key-value heads is a convolution, and the MLP's width is the final one.
fn complete_gguf(keys: &mut Map<String, Value>, checkpoint: &Checkpoint) -> Result<()> {
    if let Some(heads) = take_per_layer(keys, "num_key_value_heads") {
        let kinds = heads.iter().map(|&heads| if heads == 0 { "conv" } else { "full_attention" });
        keys.insert("layer_types".into(), kinds.collect());
    }
    let has_bias = checkpoint.tensors().any(|tensor| tensor.name.ends_with("shortconv.conv.bias"));
    keys.extend([("conv_bias".into(), has_bias.into()), ("block_auto_adjust_ff_dim".into(), false.into())]);
    Ok(())
}
