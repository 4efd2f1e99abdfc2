//! The sampling settings that a model's files recommend.

use pellucid_checkpoint::{Checkpoint, Metadata};
use serde_json::{Map, Value};

use crate::Result;

const GGUF_PREFIX: &str = "general.sampling.";

/// GGUF's keys after that prefix, with their names in `generation_config.json`.
const GGUF_FRACTIONS: [(&str, &str); 6] = [
    ("temp", "temperature"),
    ("top_p", "top_p"),
    ("min_p", "min_p"),
    ("xtc_probability", "xtc_probability"),
    ("xtc_threshold", "xtc_threshold"),
    ("penalty_repeat", "repetition_penalty"),
];

/// The model's `generation_config.json`, or what a GGUF file keeps of it.
pub(crate) fn read(checkpoint: &Checkpoint) -> Result<Map<String, Value>> {
    if let Some(metadata) = checkpoint.gguf() {
        return read_gguf(metadata);
    }
    let mut defaults = match checkpoint.json("generation_config.json")? {
        Some(Value::Object(fields)) => fields,
        _ => Map::new(),
    };
    if defaults.get("eos_token_id").is_none_or(Value::is_null)
        && let Some(config) = checkpoint.json("config.json")?
    {
        defaults.insert("eos_token_id".into(), config["eos_token_id"].clone());
    }
    Ok(defaults)
}

fn read_gguf(metadata: &Metadata) -> Result<Map<String, Value>> {
    let mut defaults = Map::new();
    if let Some(top_k) = metadata.get::<i64>(&format!("{GGUF_PREFIX}top_k"))? {
        defaults.insert("top_k".into(), top_k.into());
    }
    for (key, name) in GGUF_FRACTIONS {
        // By way of its decimal form, so that 0.6 is the folder's 0.6 and not 0.60000002.
        let value = metadata.get::<f32>(&format!("{GGUF_PREFIX}{key}"))?;
        defaults.extend(value.and_then(|it| Some((name.into(), it.to_string().parse::<f64>().ok()?.into()))));
    }
    Ok(defaults)
}

/// A warning that names a GGUF file's sampling keys for which the sampler has no setting.
pub(crate) fn unused(checkpoint: &Checkpoint) -> Option<String> {
    let metadata = checkpoint.gguf()?;
    let is_set = |key: &String| metadata.value(key).is_some() && metadata.get(key).ok() != Some(Some(0_i64));
    let keys = ["sequence", "penalty_last_n", "mirostat"].map(|key| format!("{GGUF_PREFIX}{key}"));
    let keys: Vec<String> = keys.into_iter().filter(is_set).collect();
    (!keys.is_empty()).then(|| format!("this GGUF file's {} will not be applied", keys.join(" and ")))
}
