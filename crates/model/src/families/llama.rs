//! Llama 2 and 3, and SmolLM2: RMS norms, rotary positions, grouped queries and a gated feed-forward block.

use super::{activation, apply_window, inverse_root};
use crate::config::{
    AttentionConfig, Config, FeedForwardConfig, GGUF, Keys, LayerConfig, MixerConfig, Parts, SAFETENSORS,
};
use crate::error::{ModelError, Result};
use crate::rope::Rope;

/// What a family assumes where its configuration is silent.
#[derive(Clone, Copy)]
pub(super) struct Defaults {
    pub vocab: Option<usize>,
    pub context: usize,
    pub heads: Option<usize>,
    pub kv_heads: Option<usize>,
    pub head_dim: Option<usize>,
    pub intermediate: Option<usize>,
    pub norm_epsilon: f64,
    pub rope_theta: f64,
    /// The share of a head that RoPE turns.
    pub rotary_share: f64,
    pub tied: bool,
}

pub(super) const DEFAULTS: Defaults = Defaults {
    vocab: None,
    context: 2048,
    heads: None,
    kv_heads: None,
    head_dim: None,
    intermediate: None,
    norm_epsilon: 1e-6,
    rope_theta: 10_000.0,
    rotary_share: 1.0,
    tied: false,
};

pub(super) fn describe(keys: Keys<'_>) -> Result<Config> {
    // GGUF files Mixtral and Mistral under Llama.
    if keys.index("num_local_experts")?.is_some_and(|experts| experts > 0) {
        return Err(ModelError::unsupported(
            "a Llama with experts (Mixtral)",
            "choose a mixture of another family, such as Qwen3.5's",
        ));
    }
    let mut config = like_llama(keys, DEFAULTS)?;
    apply_window(&mut config, keys, None, |_| true)?;
    config.gguf.interleaved_heads = true;
    Ok(config)
}

pub(super) fn like_llama(keys: Keys<'_>, defaults: Defaults) -> Result<Config> {
    let size_or =
        |key, default: Option<usize>| keys.size(key)?.or(default).map_or_else(|| keys.required_size(key), Ok);
    let (hidden, heads) =
        (keys.required_size("hidden_size")?, size_or("num_attention_heads", defaults.heads)?);
    let head_dim = Config::head_dim(keys.size("head_dim")?.or(defaults.head_dim), hidden, heads)?;
    let rope = Rope::read(keys, head_dim, defaults.rope_theta, defaults.rotary_share)?;
    let context = keys.size("max_position_embeddings")?.unwrap_or(defaults.context);
    let kv_heads = keys.size("num_key_value_heads")?.or(defaults.kv_heads).unwrap_or(heads);
    let scale = inverse_root(head_dim as f64);
    let layer = LayerConfig {
        mixer: MixerConfig::Attention(AttentionConfig {
            heads,
            kv_heads,
            head_dim,
            rope: Some(0),
            scale,
            ..AttentionConfig::default()
        }),
        feed_forward: FeedForwardConfig::Dense(size_or("intermediate_size", defaults.intermediate)?),
    };
    Ok(Config {
        family: "llama",
        vocab: size_or("vocab_size", defaults.vocab)?,
        context: context.max(rope.stretched_context.unwrap_or(0)),
        hidden,
        norm_epsilon: keys.positive("rms_norm_eps")?.unwrap_or(defaults.norm_epsilon) as f32,
        activation: activation(keys.text("hidden_act")?.unwrap_or("silu"))?,
        embedding_scale: 1.0,
        residual_scale: 1.0,
        logit_scale: 1.0,
        logit_cap: None,
        ropes: vec![rope],
        layers: vec![layer; Config::layer_count(keys, "num_hidden_layers")?],
        per_layer: None,
        draft_layers: 0,
        parts: Parts {
            tied: keys.flag("tie_word_embeddings")?.unwrap_or(defaults.tied),
            qkv_bias: keys.flag("attention_bias")?.unwrap_or(false),
            mlp_bias: keys.flag("mlp_bias")?.unwrap_or(false),
            ..Parts::default()
        },
        safetensors: SAFETENSORS,
        gguf: GGUF,
    })
}
