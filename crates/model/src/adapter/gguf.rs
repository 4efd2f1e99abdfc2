//! Adapters as llama.cpp's `convert_lora_to_gguf.py` writes them.

use std::collections::BTreeMap;

use pellucid_checkpoint::{Checkpoint, Metadata};

use super::{MERGE, Pair, joined, refusal};
use crate::error::Result;

pub(super) fn pairs<'a>(adapter: &'a Checkpoint, metadata: &Metadata) -> Result<BTreeMap<String, Pair<'a>>> {
    if metadata.get::<&str>("adapter.type")? != Some("lora") {
        let remedy = "name an adapter that llama.cpp's convert_lora_to_gguf.py wrote, or a PEFT folder";
        return Err(refusal(adapter, "it is not a LoRA adapter", remedy));
    }
    if metadata.value("adapter.alora.invocation_tokens").is_some() {
        return Err(refusal(adapter, "it is an activated LoRA (aLoRA)", "choose a plain one"));
    }
    let mut halves = BTreeMap::<_, [_; 2]>::new();
    for tensor in adapter.tensors() {
        let (module, half) = match tensor.name.rsplit_once(".weight.") {
            Some((module, "lora_a")) => (module, 0),
            Some((module, "lora_b")) => (module, 1),
            _ => {
                return Err(refusal(adapter, &format!("it holds a saved module ({:?})", tensor.name), MERGE));
            }
        };
        halves.entry(module).or_default()[half] = Some(tensor);
    }
    // As in llama.cpp, no alpha means a scale of one.
    let alpha = metadata.get::<f32>("adapter.lora.alpha")?.filter(|&alpha| alpha != 0.0);
    joined(adapter, halves, |_, rank| Ok(alpha.map_or(1.0, |alpha| alpha / rank as f32)))
}
