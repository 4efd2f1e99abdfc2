//! Model families. Each turns a configuration into a [`Config`], mostly by saying how it differs from Llama.

mod gemma3;
mod gemma4;
mod gpt2;
mod gpt_oss;
mod granite;
mod lfm2;
mod llama;
mod mistral;
mod phi3;
mod qwen;
mod qwen3_5;
mod smollm3;

use pellucid_checkpoint::Checkpoint;
use pellucid_kernels::Activation;
use serde_json::{Map, Value};

use crate::config::{Config, ExpertsConfig, Keys};
use crate::error::{ModelError, Result};

pub(crate) struct Family {
    /// Its name in `config.json`.
    pub model_type: &'static str,
    /// The names of multimodal models whose `text_config` describes one.
    wrappers: &'static [&'static str],
    /// Its name in GGUF, if it has one of its own.
    gguf: Option<&'static str>,
    describe: fn(Keys<'_>) -> Result<Config>,
    /// GGUF's keys that only this family has, each with transformers' key for it.
    pub gguf_keys: &'static [(&'static str, &'static str)],
    /// Fills in what GGUF does not record, and llama.cpp takes for granted.
    pub complete_gguf: fn(&mut Map<String, Value>, &Checkpoint) -> Result<()>,
}

impl Family {
    const fn new(
        model_type: &'static str,
        gguf: Option<&'static str>,
        describe: fn(Keys<'_>) -> Result<Config>,
    ) -> Self {
        Self { model_type, wrappers: &[], gguf, describe, gguf_keys: &[], complete_gguf: |_, _| Ok(()) }
    }
}

const FAMILIES: &[Family] = &[
    Family::new("llama", Some("llama"), llama::describe),
    mistral::MISTRAL,
    mistral::MINISTRAL_3,
    Family::new("qwen2", Some("qwen2"), qwen::describe_2),
    Family::new("qwen3", Some("qwen3"), qwen::describe_3),
    Family::new("qwen3_moe", Some("qwen3moe"), qwen::describe_3_moe),
    Family {
        complete_gguf: gemma3::complete_gguf,
        ..Family::new("gemma3_text", Some("gemma3"), gemma3::describe)
    },
    Family::new("gemma3", None, gemma3::describe_text_of_multimodal),
    Family { complete_gguf: phi3::complete_gguf, ..Family::new("phi3", Some("phi3"), phi3::describe) },
    Family::new("smollm3", Some("smollm3"), smollm3::describe),
    Family::new("gpt2", Some("gpt2"), gpt2::describe),
    granite::GRANITE,
    granite::GRANITE_4,
    qwen3_5::DENSE,
    qwen3_5::MOE,
    lfm2::DENSE,
    lfm2::MOE,
    gemma4::GEMMA_4,
    gpt_oss::GPT_OSS,
];

pub(crate) fn describe(keys: Keys<'_>) -> Result<Config> {
    let model_type = keys.text("model_type")?.ok_or_else(|| ModelError::config("`model_type` is missing"))?;
    if let Some(family) = FAMILIES.iter().find(|family| family.wrappers.contains(&model_type)) {
        return describe_text_model(keys, family);
    }
    let family = find(model_type, |family| Some(family.model_type))?;
    Ok(Config { family: family.model_type, ..(family.describe)(keys)? })
}

/// The text model inside a multimodal one, which is of `usual` unless it names another family.
fn describe_text_model(keys: Keys<'_>, usual: &Family) -> Result<Config> {
    let text = keys.object("text_config")?.ok_or_else(|| ModelError::config("`text_config` is missing"))?;
    let family = match text.text("model_type")? {
        Some(name) if !usual.wrappers.contains(&name.trim_end_matches("_text")) => {
            find(name, |family| Some(family.model_type))?
        }
        _ => usual,
    };
    let mut config = Config { family: family.model_type, ..(family.describe)(text)? };
    // Either level may say so. A head that is stored, and differs, is used in any case.
    config.parts.tied |= keys.flag("tie_word_embeddings")?.unwrap_or(true);
    Ok(config)
}

pub(crate) fn is_known(model_type: &str) -> bool {
    FAMILIES.iter().any(|family| family.model_type == model_type || family.wrappers.contains(&model_type))
}

pub(crate) fn of_gguf(architecture: &str) -> Result<&'static Family> {
    find(architecture, |family| family.gguf)
}

fn find(name: &str, name_of: fn(&Family) -> Option<&'static str>) -> Result<&'static Family> {
    FAMILIES.iter().find(|family| name_of(family) == Some(name)).ok_or_else(|| {
        let known: Vec<_> = FAMILIES.iter().filter_map(name_of).collect();
        ModelError::unsupported(
            format!("the architecture {name:?}"),
            format!("these are: {}", known.join(", ")),
        )
    })
}

pub(crate) fn activation(name: &str) -> Result<Activation> {
    match name {
        "silu" | "swish" => Ok(Activation::Silu),
        "gelu_new" | "gelu_pytorch_tanh" | "gelu_fast" => Ok(Activation::GeluTanh),
        _ => Err(ModelError::unsupported(
            format!("the activation {name:?}"),
            "these are: silu, and GELU by tanh",
        )),
    }
}

/// The sizes of a mixture of experts, as most families spell them.
fn experts(keys: Keys<'_>) -> Result<ExpertsConfig> {
    Ok(ExpertsConfig {
        count: keys.size("num_local_experts")?.map_or_else(|| keys.required_size("num_experts"), Ok)?,
        active: keys.required_size("num_experts_per_tok")?,
        intermediate: keys.required_size("moe_intermediate_size")?,
        ..ExpertsConfig::default()
    })
}

/// GGUF may give a size for each layer. This returns them, if so, and leaves the largest under `key`.
fn take_per_layer(keys: &mut Map<String, Value>, key: &str) -> Option<Vec<u64>> {
    let sizes: Vec<_> = keys.get(key)?.as_array()?.iter().map(Value::as_u64).collect::<Option<_>>()?;
    keys[key] = sizes.iter().max().copied().into();
    Some(sizes)
}

fn inverse_root(value: f64) -> f32 {
    (1.0 / value.sqrt()) as f32
}

/// Gives `sliding_window` to the layers that `layer_types` names; without that list, to those that `slides`.
fn apply_window(
    config: &mut Config,
    keys: Keys<'_>,
    default: Option<usize>,
    slides: impl Fn(usize) -> bool,
) -> Result<()> {
    let window = keys.size("sliding_window")?.or(default.filter(|_| !keys.is_null("sliding_window")));
    let listed = keys.per_layer("layer_types", config.layers.len(), |kind| match kind.as_str()? {
        "sliding_attention" => Some(true),
        "full_attention" => Some(false),
        _ => None,
    })?;
    for (index, attention) in config.attention_mut() {
        attention.window =
            window.filter(|_| listed.as_ref().map_or_else(|| slides(index), |listed| listed[index]));
    }
    Ok(())
}
