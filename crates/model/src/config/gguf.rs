//! GGUF metadata in transformers' spelling, so that a family is described once for both formats.

use pellucid_checkpoint::{Checkpoint, Metadata, Value as GgufValue};
use serde_json::{Map, Value, json};

use crate::error::{ModelError, Result};
use crate::families;

/// GGUF's key after the architecture's name, and transformers' keys for it.
const REQUIRED: &[(&str, &[&str])] = &[
    ("block_count", &["num_hidden_layers", "n_layer"]),
    ("context_length", &["max_position_embeddings", "n_positions"]),
    ("embedding_length", &["hidden_size", "n_embd"]),
    ("feed_forward_length", &["intermediate_size", "n_inner"]),
    ("attention.head_count", &["num_attention_heads", "n_head", "num_key_value_heads"]),
];

const OPTIONAL: &[(&str, &str)] = &[
    ("attention.head_count_kv", "num_key_value_heads"),
    ("attention.key_length", "head_dim"),
    ("attention.layer_norm_rms_epsilon", "rms_norm_eps"),
    ("attention.layer_norm_epsilon", "layer_norm_epsilon"),
    ("attention.sliding_window", "sliding_window"),
    ("attention.sliding_window_pattern", "sliding_window_pattern"),
    ("attention.rope_pattern", "no_rope_layers"),
    ("rope.freq_base", "rope_theta"),
    ("rope.freq_base_swa", "rope_local_base_freq"),
    ("rope.dimension_count", "rotary_dim"),
    ("expert_count", "num_local_experts"),
    ("expert_used_count", "num_experts_per_tok"),
    ("expert_feed_forward_length", "moe_intermediate_size"),
    ("expert_weights_norm", "norm_topk_prob"),
    ("attn_logit_softcapping", "attn_logit_softcapping"),
    ("final_logit_softcapping", "final_logit_softcapping"),
];

const ROPE_SCALING: &[(&str, &str)] = &[
    ("rope.scale_linear", "factor"),
    ("rope.scaling.type", "rope_type"),
    ("rope.scaling.factor", "factor"),
    ("rope.scaling.original_context_length", "original_max_position_embeddings"),
    ("rope.scaling.yarn_attn_factor", "attention_factor"),
    ("rope.scaling.yarn_beta_fast", "beta_fast"),
    ("rope.scaling.yarn_beta_slow", "beta_slow"),
    ("rope.scaling.yarn_truncate", "truncate"),
];

pub(super) fn translate(metadata: &Metadata, checkpoint: &Checkpoint) -> Result<Map<String, Value>> {
    let architecture: &str = metadata.require("general.architecture")?;
    let family = families::of_gguf(architecture)?;
    let full = |key: &str| format!("{architecture}.{key}");
    let copy = |table: &[(&str, &str)], into: &mut Map<String, Value>| {
        for (key, name) in table {
            into.extend(metadata.value(&full(key)).map(|value| ((*name).to_owned(), to_json(value))));
        }
    };

    let mut keys = Map::new();
    for (key, names) in REQUIRED {
        let size: usize = metadata.require(&full(key))?;
        keys.extend(names.iter().map(|&name| (name.to_owned(), size.into())));
    }
    // What GGUF leaves out is off, where transformers might have a default.
    keys.insert("sliding_window".into(), Value::Null);
    keys.insert("rope_theta".into(), json!(10_000.0));
    keys.insert("norm_topk_prob".into(), true.into());
    copy(OPTIONAL, &mut keys);
    if keys["sliding_window"] == 0 {
        keys["sliding_window"] = Value::Null;
    }
    if let Some(GgufValue::Bools(sliding)) = metadata.value(&full("attention.sliding_window_pattern")) {
        let name = |&sliding| if sliding { "sliding_attention" } else { "full_attention" };
        keys.insert("layer_types".into(), sliding.iter().map(name).collect());
    }

    let mut scaling = Map::new();
    copy(ROPE_SCALING, &mut scaling);
    if scaling.get("factor").is_some_and(|factor| factor != 0.0) {
        scaling.entry("rope_type").or_insert("linear".into());
    }
    // LongRoPE goes by no name in GGUF; an attention factor and two tensors give it away.
    if checkpoint.tensor("rope_factors_long.weight").is_some()
        || metadata.get::<f32>(&full("rope.scaling.attn_factor"))?.is_some_and(|factor| factor != 1.0)
    {
        scaling.insert("rope_type".into(), "longrope".into());
    }
    keys.insert("rope_scaling".into(), scaling.into());

    let vocab = match checkpoint.tensor("token_embd.weight").and_then(|tensor| tensor.shape.first()) {
        Some(&rows) => rows,
        None => metadata.require::<&[String]>("tokenizer.ggml.tokens")?.len(),
    };
    keys.insert("vocab_size".into(), vocab.into());
    keys.insert("tie_word_embeddings".into(), checkpoint.tensor("output.weight").is_none().into());
    keys.insert("model_type".into(), family.model_type.into());
    (family.complete_gguf)(&mut keys);

    match metadata.get::<usize>(&full("attention.value_length"))? {
        Some(width) if keys.get("head_dim").is_some_and(|head_dim| head_dim != width) => {
            Err(ModelError::unsupported(
                "a model whose keys and values differ in width",
                "choose a model in which they are equal",
            ))
        }
        _ => Ok(keys),
    }
}

fn to_json(value: &GgufValue) -> Value {
    match value {
        GgufValue::Int(int) => i64::try_from(*int).map_or_else(|_| int.to_string().into(), Value::from),
        GgufValue::Float(float) if float.is_finite() => json!(float),
        GgufValue::Float(float) => float.to_string().into(),
        GgufValue::Bool(flag) => json!(flag),
        GgufValue::String(text) => json!(text),
        GgufValue::Ints(ints) => json!(ints),
        GgufValue::Floats(floats) => json!(floats),
        GgufValue::Bools(flags) => json!(flags),
        GgufValue::Strings(texts) => json!(texts),
        GgufValue::Other(description) => json!(description),
    }
}
