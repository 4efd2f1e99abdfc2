//! The names that depend on the class that saved a model, not on its family.

use pellucid_checkpoint::Checkpoint;

/// What may stand before every name but the head's.
const ROOTS: [&str; 5] = ["model.", "transformer.", "language_model.model.", "model.language_model.", ""];
const HEADS: [&str; 3] = ["lm_head", "language_model.lm_head", "output"];

pub(super) fn root(checkpoint: &Checkpoint, final_norm: &str) -> &'static str {
    let has_final_norm = |root: &&str| checkpoint.tensor(&format!("{root}{final_norm}.weight")).is_some();
    ROOTS.into_iter().find(has_final_norm).unwrap_or(if checkpoint.gguf().is_some() { "" } else { ROOTS[0] })
}

/// A name without what stands before all of them, which an adapter may spell otherwise than its model.
pub(crate) fn without_root(name: &str) -> &str {
    ROOTS.into_iter().filter_map(|root| name.strip_prefix(root)).min_by_key(|rest| rest.len()).unwrap_or(name)
}

pub(super) fn head(checkpoint: &Checkpoint) -> &'static str {
    HEADS.into_iter().find(|head| checkpoint.tensor(&format!("{head}.weight")).is_some()).unwrap_or(HEADS[0])
}

/// GGUF's record of Llama 3's RoPE scaling: a divisor for each frequency.
pub(super) const ROPE_FACTORS: &str = "rope_freqs.weight";

/// LongRoPE's, for a short context and for a long one.
pub(super) const LONG_ROPE_FACTORS: [&str; 2] = ["rope_factors_short.weight", "rope_factors_long.weight"];

/// The parts of a checkpoint that read images or sound, or draft tokens.
const OTHER_PARTS: [&str; 8] = [
    "vision_tower.",
    "multi_modal_projector.",
    "visual.",
    "audio_tower.",
    "vision_embedder.",
    "embed_vision.",
    "embed_audio.",
    "mtp.",
];

/// Whether a tensor is none of the text model's weights: a buffer that follows from the configuration, or
/// one of the other parts.
pub(crate) fn is_spare(name: &str) -> bool {
    let name = name.strip_prefix("model.").unwrap_or(name);
    [".attn.bias", ".attn.masked_bias", "rotary_emb.inv_freq", ROPE_FACTORS]
        .iter()
        .chain(&LONG_ROPE_FACTORS)
        .any(|end| name.ends_with(end))
        || OTHER_PARTS.iter().any(|start| name.starts_with(start))
}
