//! What a model's headers say of it, before any weight is read.

use pellucid_checkpoint::Checkpoint;

use crate::config::Config;
use crate::error::Result;

/// A model's family and main sizes.
#[derive(Clone, Copy, Debug)]
pub struct Outline {
    /// The architecture, by its `model_type` in transformers.
    pub family: &'static str,
    /// How many layers it has.
    pub layers: usize,
    /// The length of a token's vector.
    pub hidden: usize,
    /// How many tokens it has logits for.
    pub vocab: usize,
    /// The most tokens in a sequence.
    pub context: usize,
}

impl Outline {
    /// Reads and checks a model's configuration.
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let Config { family, layers, hidden, vocab, context, .. } = Config::read(checkpoint)?;
        Ok(Self { family, layers: layers.len(), hidden, vocab, context })
    }
}

/// Checks a model's configuration, and the types of a GGUF file's tensors. It reads none of them.
pub fn check_supported(checkpoint: &Checkpoint) -> Result<()> {
    Outline::read(checkpoint)?;
    // Safetensors hold unused buffers of other types, which GGUF's converters drop.
    if checkpoint.gguf().is_some() {
        checkpoint.tensors().try_for_each(|tensor| tensor.format().map(drop))?;
    }
    Ok(())
}
