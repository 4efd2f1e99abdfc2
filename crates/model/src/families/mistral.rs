//! Mistral: Llama with a sliding window. Ministral 3: without one, and with sharper attention far into a text.

use super::llama::{DEFAULTS, Defaults, like_llama};
use super::{Family, apply_window};
use crate::config::{Config, Keys, Sharpening};
use crate::error::Result;

pub(super) const MISTRAL: Family = Family::new("mistral", None, describe);

pub(super) const MINISTRAL_3: Family = Family {
    wrappers: &["mistral3"],
    gguf_keys: &[
        ("attention.temperature_scale", "llama_4_scaling_beta"),
        ("rope.scaling.yarn_log_multiplier", "mscale_all_dim"),
    ],
    // The converter drops `mscale`, which is 1 in every release.
    complete_gguf: |keys, _| {
        keys["rope_scaling"]["mscale"] = 1.into();
        for key in ["llama_4_scaling_beta", "mscale_all_dim"] {
            keys["rope_scaling"][key] = keys.remove(key).filter(|value| *value != 0.0).into();
        }
        Ok(())
    },
    ..Family::new("ministral3", Some("mistral3"), describe_3)
};

fn describe(keys: Keys<'_>) -> Result<Config> {
    let mut config = like_llama(keys, Defaults { context: 131_072, kv_heads: Some(8), ..DEFAULTS })?;
    apply_window(&mut config, keys, Some(4096), |_| true)?;
    Ok(config)
}

fn describe_3(keys: Keys<'_>) -> Result<Config> {
    let defaults =
        Defaults { context: 262_144, kv_heads: Some(8), norm_epsilon: 1e-5, rope_theta: 1e6, ..DEFAULTS };
    let mut config = like_llama(keys, defaults)?;
    config.gguf.interleaved_heads = true;
    apply_window(&mut config, keys, None, |_| true)?;
    if let Some(rope) = keys.object("rope_scaling")?.or(keys.object("rope_parameters")?)
        && let Some(strength) = rope.positive("llama_4_scaling_beta")?
    {
        let sharpening = Sharpening {
            strength: strength as f32,
            period: rope.required_size("original_max_position_embeddings")?,
        };
        config.attention_mut().for_each(|(_, attention)| attention.sharpening = Some(sharpening));
    }
    Ok(config)
}
