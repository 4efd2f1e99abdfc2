//! Ollama's own GGUF files, which leave out what its runtime assumes.
//!
//! They are completed as they are read, so that the rest of pellucid knows only llama.cpp's conventions.

use super::{Metadata, Value};
use crate::TensorInfo;

/// Gemma's turns. The model has no system role, so a system message opens the first user's turn.
const GEMMA_TEMPLATE: &str = r"{{ bos_token }}
{%- set has_system = messages[0].role == 'system' %}
{%- for message in messages[1 if has_system else 0:] %}
    {{- '<start_of_turn>' + ('model' if message.role == 'assistant' else 'user') + '\n' }}
    {%- if loop.first and has_system %}{{ messages[0].content + '\n\n' }}{% endif %}
    {{- (message.content or '') | trim + '<end_of_turn>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<start_of_turn>model\n' }}{% endif %}";

/// Ollama's names for some of Ministral 3's settings, and llama.cpp's.
const MINISTRAL_KEYS: [(&str, &str); 4] = [
    ("rope.scaling_beta", "attention.temperature_scale"),
    ("rope.scaling.mscale_all_dim", "rope.scaling.yarn_log_multiplier"),
    ("rope.scaling.beta_fast", "rope.scaling.yarn_beta_fast"),
    ("rope.scaling.beta_slow", "rope.scaling.yarn_beta_slow"),
];

pub(super) fn complete(metadata: &mut Metadata) {
    if is_gemma3(metadata) {
        complete_gemma3(metadata);
    }
    let is = |architecture| text(metadata, "general.architecture") == Some(architecture);
    let (is_ministral, is_gemma4, model) =
        (is("mistral3"), is("gemma4"), text(metadata, "tokenizer.ggml.model"));
    let names_no_pre_tokenizer = text(metadata, "tokenizer.ggml.pre").is_none_or(|name| name == "default");
    let tokenizer = match model {
        // Llama 3's first files are older than this key.
        Some("gpt2") if names_no_pre_tokenizer && is_llama3(metadata) => Some(("pre", "llama-bpe")),
        Some("gpt2") if names_no_pre_tokenizer && is_ministral => Some(("pre", "tekken")),
        Some("llama") if is_gemma4 => Some(("model", "gemma4")),
        _ => None,
    };
    if let Some((key, name)) = tokenizer {
        metadata.0.insert(format!("tokenizer.ggml.{key}"), Value::String(name.into()));
    }
    for (ollamas, usual) in MINISTRAL_KEYS {
        if let Some(value) = metadata.0.remove(&format!("mistral3.{ollamas}")) {
            metadata.0.entry(format!("mistral3.{usual}")).or_insert(value);
        }
    }
}

/// Ollama keeps a model's encoders of images and sound, and their projector, in the same file as the text model.
pub(super) fn is_not_for_text(tensor: &TensorInfo) -> bool {
    ["v.", "a.", "mm."].iter().any(|start| tensor.name.starts_with(start))
}

fn text<'a>(metadata: &'a Metadata, key: &str) -> Option<&'a str> {
    metadata.get(key).ok().flatten()
}

fn is_llama3(metadata: &Metadata) -> bool {
    let tokens: &[String] = metadata.get("tokenizer.ggml.tokens").ok().flatten().unwrap_or_default();
    ["<|start_header_id|>", "<|eot_id|>"].iter().all(|marker| tokens.iter().any(|token| token == marker))
}

/// llama.cpp's converter always writes the first key, and never the others.
fn is_gemma3(metadata: &Metadata) -> bool {
    let has = |key: &str| metadata.value(&format!("gemma3.{key}")).is_some();
    text(metadata, "general.architecture") == Some("gemma3")
        && (!has("rope.freq_base") || has("rope.local.freq_base") || has("vision.block_count"))
}

fn complete_gemma3(metadata: &mut Metadata) {
    let number = |key: &str| metadata.get::<f64>(&format!("gemma3.{key}")).ok().flatten();
    let mut assumed = vec![
        ("gemma3.rope.freq_base", Value::Float(number("rope.global.freq_base").unwrap_or(1e6))),
        ("gemma3.rope.freq_base_swa", Value::Float(number("rope.local.freq_base").unwrap_or(1e4))),
        ("gemma3.attention.layer_norm_rms_epsilon", Value::Float(1e-6)),
        ("tokenizer.ggml.add_space_prefix", Value::Bool(false)),
        ("tokenizer.chat_template", Value::String(GEMMA_TEMPLATE.into())),
    ];
    // The sizes that have the long context reach it by scaling. The 1B has neither.
    let context = number("context_length");
    if context >= Some(131_072.0) && number("rope.scaling.factor").is_none() {
        assumed.push(("gemma3.rope.scaling.type", Value::String("linear".into())));
        assumed.push(("gemma3.rope.scaling.factor", Value::Float(8.0)));
    }
    // The 1B's file has Gemma 2's cap by mistake. Other models of this architecture have a real one, but no window.
    if number("attention.sliding_window").is_some_and(|window| window > 0.0 && Some(window) < context) {
        metadata.0.remove("gemma3.final_logit_softcapping");
    }
    for (key, value) in assumed {
        metadata.0.entry(key.into()).or_insert(value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gemma4s_tokenizer_is_not_sentencepiece() {
        let keys = [("general.architecture", "gemma4"), ("tokenizer.ggml.model", "llama")];
        let mut metadata = Metadata(keys.map(|(key, name)| (key.into(), Value::String(name.into()))).into());
        complete(&mut metadata);
        assert_eq!(text(&metadata, "tokenizer.ggml.model"), Some("gemma4"));
    }
}
