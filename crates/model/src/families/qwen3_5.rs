//! Qwen3.5, and its successors of the same shape: three Gated DeltaNet layers to each one of gated attention,
//! with an MLP or with experts.

use pellucid_checkpoint::Checkpoint;
use pellucid_kernels::DeltaRule;
use serde_json::{Map, Value};

use super::Family;
use super::llama::{DEFAULTS, Defaults, like_llama};
use crate::config::{
    Config, DeltaNetNames, ExpertsConfig, FeedForwardConfig, Keys, MixerConfig, MlpNames, PerFormat,
    Projections, SharedExpertNames,
};
use crate::error::Result;

pub(super) const DENSE: Family = Family {
    wrappers: &["qwen3_5"],
    gguf_keys: &[
        ("ssm.conv_kernel", "linear_conv_kernel_dim"),
        ("ssm.state_size", "linear_key_head_dim"),
        ("ssm.group_count", "linear_num_key_heads"),
        ("ssm.time_step_rank", "linear_num_value_heads"),
        ("ssm.inner_size", "all_value_dims"),
        ("full_attention_interval", "full_attention_interval"),
        ("attention.recurrent_layers", "layer_types"),
        ("nextn_predict_layers", "draft_layers"),
        ("expert_shared_feed_forward_length", "shared_expert_intermediate_size"),
    ],
    complete_gguf,
    ..Family::new("qwen3_5_text", Some("qwen35"), |keys| describe(keys, None))
};

pub(super) const MOE: Family = Family {
    model_type: "qwen3_5_moe_text",
    gguf: Some("qwen35moe"),
    wrappers: &["qwen3_5_moe"],
    describe: describe_moe,
    ..DENSE
};

static DELTA_NET: PerFormat<DeltaNetNames> = PerFormat {
    safetensors: DeltaNetNames {
        qkv_gate: Projections::Apart(["linear_attn.in_proj_qkv", "linear_attn.in_proj_z"]),
        rate_decay: Projections::Apart(["linear_attn.in_proj_b", "linear_attn.in_proj_a"]),
        decay_bias: "linear_attn.dt_bias",
        decay_scale: "linear_attn.A_log",
        logarithmic_scale: true,
        heads_take_turns: false,
        convolution: "linear_attn.conv1d",
        norm: "linear_attn.norm",
        output: "linear_attn.out_proj",
    },
    gguf: DeltaNetNames {
        qkv_gate: Projections::Either(["attn_qkv", "attn_gate"], "attn_qkv_gate"),
        rate_decay: Projections::Either(["ssm_beta", "ssm_alpha"], "ssm_beta_alpha"),
        decay_bias: "ssm_dt.bias",
        decay_scale: "ssm_a",
        logarithmic_scale: false,
        heads_take_turns: true,
        convolution: "ssm_conv1d",
        norm: "ssm_norm",
        output: "ssm_out",
    },
};

static SHARED_EXPERT: PerFormat<SharedExpertNames> = PerFormat {
    safetensors: SharedExpertNames {
        mlp: MlpNames::apart(
            "mlp.shared_expert.gate_proj",
            "mlp.shared_expert.up_proj",
            "mlp.shared_expert.down_proj",
        ),
        gate: "mlp.shared_expert_gate",
    },
    gguf: SharedExpertNames {
        mlp: MlpNames::apart("ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"),
        gate: "ffn_gate_inp_shexp",
    },
};

fn describe(keys: Keys<'_>, intermediate: Option<usize>) -> Result<Config> {
    let defaults =
        Defaults { context: 32_768, head_dim: Some(256), intermediate, rotary_share: 0.25, ..DEFAULTS };
    let mut config = like_llama(keys, defaults)?;
    config.parts.head_norms = true;
    config.safetensors.norms_less_one = true;
    config.gguf.feed_forward_norms[0] = "post_attention_norm";
    config.attention_mut().for_each(|(_, attention)| attention.gated = true);

    // GGUF counts the layers that draft tokens among the model's own.
    let stored = config.layers.len();
    config.draft_layers = keys.index("draft_layers")?.unwrap_or(0).min(stored);
    config.layers.truncate(stored - config.draft_layers);

    let dim = |key| Config::head_dim(keys.size(key)?.or(Some(128)), 1, 1);
    let rule = DeltaRule {
        key_heads: keys.size("linear_num_key_heads")?.unwrap_or(16),
        value_heads: keys.size("linear_num_value_heads")?.unwrap_or(32),
        key_dim: dim("linear_key_head_dim")?,
        value_dim: dim("linear_value_head_dim")?,
        heads_take_turns: false,
    };
    let taps = keys.size("linear_conv_kernel_dim")?.unwrap_or(4);
    let interval = keys.size("full_attention_interval")?.unwrap_or(4);
    let recurrent = keys.per_layer("layer_types", stored, |kind| match kind.as_str() {
        Some("linear_attention") => Some(true),
        Some("full_attention") => Some(false),
        _ => kind.as_bool(),
    })?;
    for (index, layer) in config.layers.iter_mut().enumerate() {
        if recurrent.as_ref().map_or(!(index + 1).is_multiple_of(interval), |recurrent| recurrent[index]) {
            layer.mixer = MixerConfig::DeltaNet { rule, taps, names: &DELTA_NET };
        }
    }
    Ok(config)
}

fn describe_moe(keys: Keys<'_>) -> Result<Config> {
    let shared = keys.required_size("shared_expert_intermediate_size")?;
    let mut config = describe(keys, Some(shared))?;
    let experts =
        ExpertsConfig { renormalize: true, shared: Some((shared, &SHARED_EXPERT)), ..super::experts(keys)? };
    config.layers.iter_mut().for_each(|layer| layer.feed_forward = FeedForwardConfig::Experts(experts));
    Ok(config)
}

fn complete_gguf(keys: &mut Map<String, Value>, _: &Checkpoint) -> Result<()> {
    let all = Keys(keys).required_size("all_value_dims")?;
    let value_dim = all / Keys(keys).required_size("linear_num_value_heads")?;
    keys.insert("linear_value_head_dim".into(), value_dim.into());
    Ok(())
}
