//! The description of a model that the decoder runs from, whatever its family or file format.

mod gguf;
mod identity;
mod keys;
mod layer;
mod layout;

pub(crate) use keys::Keys;
pub(crate) use layer::*;
pub(crate) use layout::{GGUF, Layout, MlpNames, PerFormat, Projections, SAFETENSORS};
use pellucid_checkpoint::Checkpoint;
use pellucid_kernels::{Activation, LANES};
use pellucid_problem::Problem;

use crate::error::{ModelError, Result};
use crate::families;
use crate::rope::Rope;

const MOST_LAYERS: usize = 1024;
const WIDEST_HEAD: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub family: &'static str,
    pub vocab: usize,
    pub context: usize,
    pub hidden: usize,
    pub norm_epsilon: f32,
    pub activation: Activation,
    /// Multiplies a token's embedding.
    pub embedding_scale: f32,
    /// Multiplies what a block adds to the residual stream.
    pub residual_scale: f32,
    pub logit_scale: f32,
    /// Logits are bounded by this, softly.
    pub logit_cap: Option<f32>,
    /// The rotary embeddings that layers choose from. With none, positions have a learned table.
    pub ropes: Vec<Rope>,
    pub layers: Vec<LayerConfig>,
    /// The width of each layer's own embedding of a token, where there are such.
    pub per_layer: Option<(usize, &'static PerFormat<PerLayerNames>)>,
    /// Further layers that a checkpoint may hold for drafting tokens. They are not run.
    pub draft_layers: usize,
    pub parts: Parts,
    pub safetensors: Layout,
    pub gguf: Layout,
}

/// Which weights a model has. The default is Llama's, untied.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Parts {
    /// The head is the embedding table.
    pub tied: bool,
    /// Biases that must be there; any others are used if they are.
    pub qkv_bias: bool,
    pub output_bias: bool,
    pub mlp_bias: bool,
    /// Each head's queries and keys are normalized.
    pub head_norms: bool,
    /// So are its values, without weights.
    pub value_norms: bool,
    /// A block's output is normalized as well as its input.
    pub output_norms: bool,
    /// Norms subtract the mean and have a bias.
    pub layer_norms: bool,
    /// An MLP has no gate.
    pub ungated: bool,
}

impl Config {
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let json = match checkpoint.gguf() {
            Some(metadata) => gguf::translate(metadata, checkpoint)?.into(),
            None => checkpoint.json("config.json")?.ok_or_else(|| {
                ModelError::config(format!("there is no config.json in {}", checkpoint.path().display()))
            })?,
        };
        let keys = json.as_object().map(Keys).ok_or_else(|| ModelError::config("it is not a JSON object"))?;
        let method =
            keys.object("quantization_config")?.map(|config| config.text("quant_method")).transpose()?;
        if method.is_some_and(|method| method != Some("mxfp4")) {
            let text = "a checkpoint with a `quantization_config` (such as GPTQ, AWQ, FP8 or bitsandbytes) is not supported";
            let remedy = "use the model's GGUF file, or its unquantized weights with `quantize`";
            return Err(ModelError::Model(Problem::new(text).remedy(remedy).about("quantize")));
        }
        let config = families::describe(keys)?;
        config.check()?;
        Ok(config)
    }

    /// The number of layers under `key`, checked before anything is made for each.
    pub fn layer_count(keys: Keys<'_>, key: &str) -> Result<usize> {
        match keys.required_size(key)? {
            count @ ..=MOST_LAYERS => Ok(count),
            count => Err(ModelError::config(format!("`{key}` is {count}, but the limit is {MOST_LAYERS}"))),
        }
    }

    /// The width of a head, which is the hidden size shared between the heads unless it is stated.
    pub fn head_dim(stated: Option<usize>, hidden: usize, heads: usize) -> Result<usize> {
        let head_dim = stated.unwrap_or(hidden / heads);
        if head_dim == 0 || head_dim > WIDEST_HEAD || !head_dim.is_multiple_of(LANES) {
            return Err(ModelError::unsupported(
                format!("an attention head of {head_dim} dimensions"),
                format!("heads must be a multiple of {LANES} wide, up to {WIDEST_HEAD}"),
            ));
        }
        Ok(head_dim)
    }

    /// The layers that attend.
    pub fn attention(&self) -> impl Iterator<Item = &AttentionConfig> {
        self.layers.iter().filter_map(LayerConfig::attention)
    }

    /// The layers that attend, each with its index among all layers.
    pub fn attention_mut(&mut self) -> impl Iterator<Item = (usize, &mut AttentionConfig)> {
        self.layers.iter_mut().enumerate().filter_map(|(index, layer)| match &mut layer.mixer {
            MixerConfig::Attention(attention) => Some((index, attention)),
            _ => None,
        })
    }

    fn check(&self) -> Result<()> {
        if self.attention().next().is_none() {
            return Err(ModelError::unsupported("a model in which no layer attends", "choose a hybrid one"));
        }
        self.layers.iter().find_map(LayerConfig::fault).map_or(Ok(()), |fault| Err(ModelError::config(fault)))
    }
}
