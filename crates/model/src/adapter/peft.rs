//! Adapters as PEFT's `save_pretrained` writes them.

use std::collections::BTreeMap;

use pellucid_checkpoint::Checkpoint;
use regex::Regex;
use serde_json::{Value, json};

use super::{MERGE, Pair, joined, refusal};
use crate::error::Result;
use crate::load::is_spare;

/// The keys that make an adapter more than `B · A` beside unchanged weights, and what each is called.
const VARIANTS: [(&str, &str); 10] = [
    ("use_dora", "DoRA"),
    ("use_qalora", "QA-LoRA"),
    ("use_bdlora", "block-diagonal LoRA"),
    ("arrow_config", "Arrow routing"),
    ("kasa_config", "KaSA"),
    ("alora_invocation_tokens", "activated LoRA"),
    ("layer_replication", "replicated layers"),
    ("lora_bias", "a bias of its own"),
    ("target_parameters", "LoRA on parameters, such as stacked experts"),
    ("trainable_token_indices", "trained token embeddings"),
];

/// The initializations that take their start out of the base weights.
const CHANGES_THE_BASE: [&str; 6] = ["pissa", "corda", "olora", "loftq", "lora_ga", "astra"];

pub(super) fn pairs(adapter: &Checkpoint) -> Result<BTreeMap<String, Pair<'_>>> {
    let config = adapter.json("adapter_config.json")?.unwrap_or_default();
    check(adapter, &config)?;
    let mut halves = BTreeMap::<_, [_; 2]>::new();
    for tensor in adapter.tensors() {
        let name = tensor.name.strip_prefix("base_model.model.").unwrap_or(&tensor.name);
        let (module, half) = match name.rsplit_once(".lora_") {
            _ if is_spare(name) => continue,
            Some((module, "A.weight" | "A.default.weight" | "embedding_A")) => (module, 0),
            Some((module, "B.weight" | "B.default.weight" | "embedding_B")) => (module, 1),
            _ => {
                let fault =
                    format!("it holds a saved module ({name:?}), as `modules_to_save` and `bias` make it");
                return Err(refusal(adapter, &fault, MERGE));
            }
        };
        halves.entry(module).or_default()[half] = Some(tensor);
    }

    // A rank pattern needs no reading, since each module's rank is in its shape.
    let mut alphas = Vec::new();
    for (pattern, alpha) in config["alpha_pattern"].as_object().into_iter().flatten() {
        let regex = Regex::new(&format!(r"^(.*\.)?({pattern})$")).map_err(|_| {
            refusal(
                adapter,
                &format!("{pattern:?} in its `alpha_pattern` is not a plain regex"),
                "simplify it",
            )
        })?;
        alphas.push((regex, alpha));
    }
    let usual = config.get("lora_alpha").cloned().unwrap_or(json!(8));
    joined(adapter, halves, |module, rank| {
        let alpha =
            alphas.iter().find(|(regex, _)| regex.is_match(module)).map_or(&usual, |(_, alpha)| alpha);
        let alpha = alpha.as_f64().ok_or_else(|| {
            refusal(adapter, &format!("its alpha is {alpha}, and not a number"), "mend adapter_config.json")
        })?;
        Ok((alpha / if config["use_rslora"] == true { (rank as f64).sqrt() } else { rank as f64 }) as f32)
    })
}

fn check(adapter: &Checkpoint, config: &Value) -> Result<()> {
    if config["peft_type"] != "LORA" {
        let fault = format!("its `peft_type` is {}, and only \"LORA\" is supported", config["peft_type"]);
        return Err(refusal(adapter, &fault, MERGE));
    }
    let is_set = |key: &str| ![Value::Null, json!(false), json!([]), json!({})].contains(&config[key]);
    if let Some((key, name)) = VARIANTS.into_iter().find(|(key, _)| is_set(key)) {
        return Err(refusal(adapter, &format!("it uses {name} (`{key}`)"), MERGE));
    }
    let start = config["init_lora_weights"].as_str().unwrap_or_default().to_lowercase();
    if CHANGES_THE_BASE.iter().any(|method| start.starts_with(method)) {
        let fault = format!("its `init_lora_weights` is {start:?}, which changes the base model's weights");
        return Err(refusal(
            adapter,
            &fault,
            "save it as a plain LoRA, with `path_initial_model_for_weight_conversion`",
        ));
    }
    Ok(())
}
