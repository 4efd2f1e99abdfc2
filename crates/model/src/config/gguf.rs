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
    ("attention.head_count", &["num_attention_heads", "n_head", "num_key_value_heads"]),
];

const OPTIONAL: &[(&str, &str)] = &[
    ("feed_forward_length", "intermediate_size"),
    ("feed_forward_length", "n_inner"),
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

/// `yarn_attn_factor` is left out, as llama.cpp leaves it: its converter writes two different things there.
const ROPE_SCALING: &[(&str, &str)] = &[
    ("rope.scale_linear", "factor"),
    ("rope.scaling.type", "rope_type"),
    ("rope.scaling.factor", "factor"),
    ("rope.scaling.original_context_length", "original_max_position_embeddings"),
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
    keys.insert("norm_topk_prob".into(), true.into());
    copy(OPTIONAL, &mut keys);
    copy(family.gguf_keys, &mut keys);
    if metadata.get::<bool>(&full("attention.causal"))? == Some(false) {
        return Err(ModelError::unsupported(
            "a model whose attention is not causal",
            "choose one that generates text",
        ));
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
        copy(&[("rope.scaling.attn_factor", "attention_factor")], &mut scaling);
    }
    keys.insert("rope_scaling".into(), scaling.into());

    let vocab = match checkpoint.tensor("token_embd.weight").and_then(|tensor| tensor.shape.first()) {
        Some(&rows) => rows,
        None => metadata.require::<&[String]>("tokenizer.ggml.tokens")?.len(),
    };
    keys.insert("vocab_size".into(), vocab.into());
    keys.insert("tie_word_embeddings".into(), checkpoint.tensor("output.weight").is_none().into());
    keys.insert("model_type".into(), family.model_type.into());
    (family.complete_gguf)(&mut keys, checkpoint)?;
    if keys["sliding_window"] == 0 {
        keys["sliding_window"] = Value::Null;
    }

    match metadata.get::<usize>(&full("attention.value_length"))? {
        Some(width)
            if metadata.get(&full("attention.key_length"))?.is_some_and(|keys: usize| keys != width) =>
        {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Config, Keys};

    /// A family's fixture, with some of its metadata replaced or removed.
    fn describe(family: &str, edits: &[(&str, Option<GgufValue>)]) -> Result<Config> {
        let path = format!("{}/../../fixtures/gguf/{family}.gguf", env!("CARGO_MANIFEST_DIR"));
        let checkpoint = Checkpoint::open(path)?;
        let kept =
            checkpoint.gguf().unwrap().iter().filter(|(key, _)| edits.iter().all(|edit| edit.0 != *key));
        let added = edits.iter().filter_map(|(key, value)| Some((*key, value.as_ref()?)));
        let metadata = kept.chain(added).map(|(key, value)| (key, value.clone())).collect();
        families::describe(Keys(&translate(&metadata, &checkpoint)?))
    }

    #[test]
    fn an_early_phi3_file_gets_the_window_of_the_released_configuration() {
        let window = |recorded| {
            let edits = [
                ("phi3.block_count", Some(GgufValue::Int(32))),
                ("phi3.context_length", Some(GgufValue::Int(4096))),
                ("phi3.attention.sliding_window", recorded),
            ];
            describe("phi3", &edits).unwrap().attention().next().unwrap().window
        };
        assert_eq!((window(None), window(Some(GgufValue::Int(0)))), (Some(2047), None));
    }

    #[test]
    fn yarn_keeps_its_own_magnitude_as_in_llama_cpp() {
        let config =
            describe("yarn", &[("qwen2.rope.scaling.yarn_attn_factor", Some(GgufValue::Float(0.88)))]);
        assert_eq!(config.unwrap().ropes[0].magnitude, (1.0 + 0.1 * 8f64.ln()) as f32);
    }

    #[test]
    fn what_cannot_run_is_refused_by_name() {
        let cases = [
            ("gemma3", "gemma3.rope.freq_base", None, "without `gemma3.rope.freq_base`"),
            ("gemma3", "gemma3.attention.causal", Some(GgufValue::Bool(false)), "not causal"),
            ("llama3", "llama.expert_count", Some(GgufValue::Int(8)), "Mixtral"),
            ("llama3", "general.architecture", Some(GgufValue::String("rwkv7".into())), "\"rwkv7\""),
        ];
        for (family, key, value, cause) in cases {
            let message = describe(family, &[(key, value)]).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
