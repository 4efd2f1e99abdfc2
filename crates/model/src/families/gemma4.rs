//! Gemma 4's text model. It is laid out as Gemma 3 is, with wider heads in its global layers. The small ones
//! add per-layer embeddings, and their last layers read earlier layers' keys and values; one size has experts.

use pellucid_checkpoint::Checkpoint;
use serde_json::{Map, Value, json};

use super::llama::{DEFAULTS, Defaults, like_llama};
use super::{Family, activation, apply_window, gemma3, take_per_layer};
use crate::config::{
    AttentionConfig, Config, ExpertsConfig, FeedForwardConfig, Keys, KvSource, Layout, MlpNames, Parts,
    PerFormat, PerLayerNames, SideBySideNames,
};
use crate::error::{ModelError, Result};
use crate::rope::Rope;

pub(super) const GEMMA_4: Family = Family {
    wrappers: &["gemma4", "gemma4_unified"],
    gguf_keys: &[
        ("attention.key_length", "global_head_dim"),
        ("attention.shared_kv_layers", "num_kv_shared_layers"),
        ("attention.key_length_swa", "local_head_dim"),
        ("embedding_length_per_layer_input", "hidden_size_per_layer_input"),
        ("expert_count", "num_experts"),
        ("expert_used_count", "top_k_experts"),
    ],
    complete_gguf,
    ..Family::new("gemma4_text", Some("gemma4"), describe)
};

const LAYOUT: Layout = Layout {
    router: "router.proj",
    experts: MlpNames::fused("experts.gate_up_proj", "experts.down_proj"),
    output_scale: Some("layer_scalar"),
    norms_less_one: false,
    ..gemma3::LAYOUT
};

static PER_LAYER: PerFormat<PerLayerNames> = PerFormat {
    safetensors: PerLayerNames {
        table: "embed_tokens_per_layer",
        projection: "per_layer_model_projection",
        norm: "per_layer_projection_norm",
        layer_gate: "per_layer_input_gate",
        layer_projection: "per_layer_projection",
        layer_norm: "post_per_layer_input_norm",
    },
    gguf: PerLayerNames {
        table: "per_layer_token_embd",
        projection: "per_layer_model_proj",
        norm: "per_layer_proj_norm",
        layer_gate: "inp_gate",
        layer_projection: "proj",
        layer_norm: "post_norm",
    },
};

static SIDE_BY_SIDE: PerFormat<SideBySideNames> = PerFormat {
    safetensors: SideBySideNames {
        mlp_output_norm: "post_feedforward_layernorm_1",
        router_norm: "router.scale",
        experts_input_norm: "pre_feedforward_layernorm_2",
        expert_scales: "router.per_expert_scale",
        experts_output_norm: "post_feedforward_layernorm_2",
    },
    gguf: SideBySideNames {
        mlp_output_norm: "post_ffw_norm_1",
        router_norm: "ffn_gate_inp.scale",
        experts_input_norm: "pre_ffw_norm_2",
        expert_scales: "ffn_down_exps.scale",
        experts_output_norm: "post_ffw_norm_2",
    },
};

fn describe(keys: Keys<'_>) -> Result<Config> {
    if keys.text("use_bidirectional_attention")? == Some("all") {
        return Err(ModelError::unsupported(
            "a model whose attention is not causal",
            "choose one that generates text",
        ));
    }
    let defaults =
        Defaults { context: 131_072, kv_heads: Some(4), head_dim: Some(256), tied: true, ..DEFAULTS };
    let mut config = like_llama(keys, defaults)?;
    config.activation = activation(keys.text("hidden_activation")?.unwrap_or("gelu_pytorch_tanh"))?;
    config.embedding_scale = (config.hidden as f32).sqrt();
    config.logit_cap = keys.positive("final_logit_softcapping")?.map(|cap| cap as f32);
    config.parts = Parts { head_norms: true, value_norms: true, output_norms: true, ..config.parts };
    (config.safetensors, config.gguf.output_scale) = (LAYOUT, Some("layer_output_scale"));
    if keys.index("hidden_size_per_layer_input")?.is_some_and(|width| width > 0) {
        config.per_layer =
            Some((Config::head_dim(keys.size("hidden_size_per_layer_input")?, 1, 1)?, &PER_LAYER));
    }

    let count = config.layers.len();
    let first_sharing = count.saturating_sub(keys.index("num_kv_shared_layers")?.unwrap_or(0));
    apply_window(&mut config, keys, Some(512), |layer| !(layer + 1).is_multiple_of(6) && layer + 1 < count)?;
    describe_attention(&mut config, keys, first_sharing)?;

    let (width, doubles) =
        (keys.required_size("intermediate_size")?, keys.flag("use_double_wide_mlp")? == Some(true));
    let experts = (keys.flag("enable_moe_block")? == Some(true)).then(|| experts(keys)).transpose()?;
    for (index, layer) in config.layers.iter_mut().enumerate() {
        let width = if doubles && index >= first_sharing { 2 * width } else { width };
        layer.feed_forward = match experts {
            Some(experts) => FeedForwardConfig::SideBySide(width, experts, &SIDE_BY_SIDE),
            None => FeedForwardConfig::Dense(width),
        };
    }
    Ok(config)
}

fn describe_attention(config: &mut Config, keys: Keys<'_>, first_sharing: usize) -> Result<()> {
    let local = *config.attention().next().expect("every layer attends");
    let one_matrix = keys.flag("attention_k_eq_v")? == Some(true);
    // transformers now saves the global layers' sizes once for each of them.
    let by_layer = keys
        .object("per_layer_config")?
        .and_then(|layers| layers.0.values().find_map(Value::as_object).map(Keys));
    let (head_dim, kv_heads) = match by_layer {
        Some(layer) => (layer.size("head_dim")?.or(Some(local.head_dim)), layer.size("num_key_value_heads")?),
        None => (
            keys.size("global_head_dim")?.or(Some(512)),
            keys.size("num_global_key_value_heads")?.filter(|_| one_matrix),
        ),
    };
    let (head_dim, kv_heads) = (Config::head_dim(head_dim, 1, 1)?, kv_heads.unwrap_or(local.kv_heads));

    let rope = |kind, dims, default: Value| -> Result<Rope> {
        let stated = keys.object("rope_parameters")?.map_or(Ok(None), |by_kind| by_kind.object(kind))?;
        let parameters = stated.unwrap_or(Keys(default.as_object().expect("it is an object")));
        Rope::scaled(parameters.required_positive("rope_theta")?, dims, Some(parameters), keys)
    };
    config.ropes = vec![
        rope(
            "full_attention",
            head_dim,
            json!({"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}),
        )?,
        rope("sliding_attention", local.head_dim, json!({"rope_theta": 1e4}))?,
    ];

    // For global layers and for local ones, the last that has keys and values of its own.
    let mut latest = [None; 2];
    for (index, attention) in config.attention_mut() {
        let kind = usize::from(attention.window.is_some());
        (attention.rope, attention.scale) = (Some(kind), 1.0);
        if attention.window.is_none() {
            let source = if one_matrix { KvSource::OneMatrix } else { KvSource::TwoMatrices };
            *attention = AttentionConfig { head_dim, kv_heads, source, ..*attention };
        }
        if index < first_sharing {
            latest[kind] = Some(index);
        } else {
            let fault = || {
                ModelError::config("`num_kv_shared_layers` leaves a layer with no keys and values to share")
            };
            attention.source = KvSource::Layer(latest[kind].ok_or_else(fault)?);
        }
    }
    Ok(())
}

fn experts(keys: Keys<'_>) -> Result<ExpertsConfig> {
    let intermediate = keys.size("expert_intermediate_size")?;
    Ok(ExpertsConfig {
        count: keys.required_size("num_experts")?,
        active: keys.required_size("top_k_experts")?,
        intermediate: intermediate.map_or_else(|| keys.required_size("moe_intermediate_size"), Ok)?,
        renormalize: true,
        ..ExpertsConfig::default()
    })
}

/// GGUF gives sizes layer by layer, and a tensor says which of the global layers' dimensions turn.
fn complete_gguf(keys: &mut Map<String, Value>, checkpoint: &Checkpoint) -> Result<()> {
    let kinds = keys.get("layer_types").and_then(Value::as_array).cloned().unwrap_or_default();
    let first = |kind: &str| kinds.iter().position(|other| other == kind);
    let (global, local) = (first("full_attention"), first("sliding_attention"));
    let heads = take_per_layer(keys, "num_key_value_heads").unwrap_or_default();
    let heads_of = |layer: Option<usize>| heads.get(layer?).copied();
    let widths = take_per_layer(keys, "intermediate_size").unwrap_or_default();
    let has_values = |layer| checkpoint.tensor(&format!("blk.{layer}.attn_v.weight")).is_some();
    let has_keys = |layer| checkpoint.tensor(&format!("blk.{layer}.attn_k.weight")).is_some();
    let known = |key: &str, default: Value| keys.get(key).cloned().unwrap_or(default);
    let completed = json!({
        "head_dim": known("local_head_dim", Value::Null),
        "rotary_dim": null,
        "num_key_value_heads": heads_of(local).map_or(known("num_key_value_heads", Value::Null), Value::from),
        "per_layer_config": {"global": {"head_dim": keys.get("global_head_dim"), "num_key_value_heads": heads_of(global)}},
        "attention_k_eq_v": global.is_some_and(|layer| has_keys(layer) && !has_values(layer)),
        "intermediate_size": widths.first().map_or(known("intermediate_size", Value::Null), |&width| width.into()),
        "use_double_wide_mlp": widths.first() != widths.last(),
        "enable_moe_block": known("num_experts", 0.into()) != 0,
        "rope_parameters": {
            "full_attention": {"rope_theta": known("rope_theta", 1e6.into())},
            "sliding_attention": {"rope_theta": known("rope_local_base_freq", 1e4.into())},
        },
    });
    keys.extend(completed.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value.clone())));
    Ok(())
}
