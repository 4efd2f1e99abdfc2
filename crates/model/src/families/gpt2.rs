//! GPT-2: learned positions, layer norms, biases everywhere, and no gate.

use super::{activation, inverse_root};
use crate::config::{Config, Keys, LayerConfig, Parts};
use crate::error::Result;

pub(super) fn describe(keys: Keys<'_>) -> Result<Config> {
    keys.refuse("add_cross_attention")?;
    let (hidden, heads) = (keys.required_size("n_embd")?, keys.required_size("n_head")?);
    let head_dim = Config::head_dim(None, hidden, heads)?;
    let scale =
        if keys.flag("scale_attn_weights")? == Some(false) { 1.0 } else { inverse_root(head_dim as f64) };
    let fades_with_depth = keys.flag("scale_attn_by_inverse_layer_idx")? == Some(true);
    let layer = |number: usize| LayerConfig {
        rope: None,
        window: None,
        attention_scale: if fades_with_depth { scale / number as f32 } else { scale },
        experts: None,
    };
    Ok(Config {
        family: "gpt2",
        vocab: keys.required_size("vocab_size")?,
        context: keys.size("n_positions")?.unwrap_or(1024),
        hidden,
        heads,
        kv_heads: heads,
        head_dim,
        intermediate: keys.size("n_inner")?.unwrap_or(4 * hidden),
        norm_epsilon: keys.positive("layer_norm_epsilon")?.unwrap_or(1e-5) as f32,
        activation: activation(keys.text("activation_function")?.unwrap_or("gelu_new"))?,
        embedding_scale: 1.0,
        ropes: Vec::new(),
        layers: (1..=Config::layer_count(keys, "n_layer")?).map(layer).collect(),
        parts: Parts {
            tied: keys.flag("tie_word_embeddings")?.unwrap_or(true),
            attention_bias: true,
            mlp_bias: true,
            fused: true,
            gpt2: true,
            ..Parts::default()
        },
    })
}
