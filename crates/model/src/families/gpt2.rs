//! GPT-2: learned positions, layer norms, biases everywhere, and no gate.

use super::{activation, inverse_root};
use crate::config::{
    AttentionConfig, Config, FeedForwardConfig, GGUF, Keys, LayerConfig, Layout, MixerConfig, MlpNames,
    Parts, Projections, SAFETENSORS,
};
use crate::error::Result;

const LAYOUT: Layout = Layout {
    tokens: "wte",
    positions: "wpe",
    final_norm: "ln_f",
    layers: "h",
    mixer_norms: ["ln_1", ""],
    feed_forward_norms: ["ln_2", ""],
    qkv: Projections::Fused("attn.c_attn"),
    attention_output: "attn.c_proj",
    mlp: MlpNames::fused("mlp.c_fc", "mlp.c_proj"),
    transposed: true,
    ..SAFETENSORS
};

pub(super) fn describe(keys: Keys<'_>) -> Result<Config> {
    keys.refuse("add_cross_attention")?;
    let (hidden, heads) = (keys.required_size("n_embd")?, keys.required_size("n_head")?);
    let head_dim = Config::head_dim(None, hidden, heads)?;
    let scale =
        if keys.flag("scale_attn_weights")? == Some(false) { 1.0 } else { inverse_root(head_dim as f64) };
    let fades_with_depth = keys.flag("scale_attn_by_inverse_layer_idx")? == Some(true);
    let feed_forward = FeedForwardConfig::Dense(keys.size("n_inner")?.unwrap_or(4 * hidden));
    let layer = |number: usize| {
        let scale = if fades_with_depth { scale / number as f32 } else { scale };
        let attention =
            AttentionConfig { heads, kv_heads: heads, head_dim, scale, ..AttentionConfig::default() };
        LayerConfig { mixer: MixerConfig::Attention(attention), feed_forward }
    };
    Ok(Config {
        family: "gpt2",
        vocab: keys.required_size("vocab_size")?,
        context: keys.size("n_positions")?.unwrap_or(1024),
        hidden,
        norm_epsilon: keys.positive("layer_norm_epsilon")?.unwrap_or(1e-5) as f32,
        activation: activation(keys.text("activation_function")?.unwrap_or("gelu_new"))?,
        embedding_scale: 1.0,
        residual_scale: 1.0,
        logit_scale: 1.0,
        logit_cap: None,
        ropes: Vec::new(),
        layers: (1..=Config::layer_count(keys, "n_layer")?).map(layer).collect(),
        per_layer: None,
        draft_layers: 0,
        parts: Parts {
            tied: keys.flag("tie_word_embeddings")?.unwrap_or(true),
            qkv_bias: true,
            output_bias: true,
            mlp_bias: true,
            layer_norms: true,
            ungated: true,
            ..Parts::default()
        },
        safetensors: LAYOUT,
        gguf: GGUF,
    })
}
