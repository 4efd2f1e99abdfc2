//! The description of a model that the decoder runs from, whatever its family or file format.

mod gguf;
mod keys;
mod layout;

pub(crate) use keys::Keys;
pub(crate) use layout::{GGUF, Layout, MlpNames, Projections, SAFETENSORS};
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
    /// The rotary embeddings that layers choose from. With none, positions have a learned table.
    pub ropes: Vec<Rope>,
    pub layers: Vec<LayerConfig>,
    pub parts: Parts,
    pub safetensors: Layout,
    pub gguf: Layout,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct LayerConfig {
    pub mixer: MixerConfig,
    pub feed_forward: FeedForwardConfig,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum MixerConfig {
    Attention(AttentionConfig),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct AttentionConfig {
    pub heads: usize,
    pub kv_heads: usize,
    pub head_dim: usize,
    /// An index into [`Config::ropes`].
    pub rope: Option<usize>,
    pub window: Option<usize>,
    /// Multiplies the scores.
    pub scale: f32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum FeedForwardConfig {
    /// One MLP of this width.
    Dense(usize),
    Experts(ExpertsConfig),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ExpertsConfig {
    pub count: usize,
    /// How many a token goes to.
    pub active: usize,
    pub intermediate: usize,
    /// Whether the chosen experts' weights are scaled to sum to one.
    pub renormalize: bool,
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
        if keys.object("quantization_config")?.is_some() {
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
        self.layers.iter().map(|LayerConfig { mixer: MixerConfig::Attention(attention), .. }| attention)
    }

    /// The layers that attend, each with its index among all layers.
    pub fn attention_mut(&mut self) -> impl Iterator<Item = (usize, &mut AttentionConfig)> {
        let mixers = self.layers.iter_mut().map(|layer| &mut layer.mixer);
        mixers.map(|MixerConfig::Attention(attention)| attention).enumerate()
    }

    fn check(&self) -> Result<()> {
        for layer in &self.layers {
            let fault = match (layer.mixer, layer.feed_forward) {
                (MixerConfig::Attention(AttentionConfig { heads, kv_heads, .. }), _)
                    if heads % kv_heads != 0 =>
                {
                    format!("{heads} attention heads cannot share {kv_heads} key-value heads evenly")
                }
                (_, FeedForwardConfig::Experts(ExpertsConfig { active, count, .. })) if active > count => {
                    format!("a token goes to {active} experts, but there are {count}")
                }
                _ => continue,
            };
            return Err(ModelError::config(fault));
        }
        Ok(())
    }

    /// All that bears on a logit and is not in the weights or their shapes. Fingerprints are stored, so a
    /// new feature adds to this only where it is switched on.
    pub fn identity(&self) -> Vec<u8> {
        let bits = |value: f32| value.to_bits() as usize;
        let gelu = usize::from(self.activation == Activation::GeluTanh);
        let mut words: Vec<_> =
            self.attention().take(1).flat_map(|first| [first.heads, first.kv_heads]).collect();
        words.extend([gelu, bits(self.norm_epsilon), bits(self.embedding_scale)]);
        if [self.residual_scale, self.logit_scale] != [1.0; 2] {
            words.extend([bits(self.residual_scale), bits(self.logit_scale)]);
        }
        for layer in &self.layers {
            let MixerConfig::Attention(attention) = layer.mixer;
            words.extend([attention.window.unwrap_or(0), bits(attention.scale)]);
            if let Some(rope) = attention.rope.map(|index| &self.ropes[index]) {
                words.extend(rope.frequencies.iter().chain([&rope.magnitude]).copied().map(bits));
            }
            if let FeedForwardConfig::Experts(experts) = layer.feed_forward {
                words.extend([experts.active, usize::from(experts.renormalize)]);
            }
        }
        words.into_iter().flat_map(|word| (word as u64).to_le_bytes()).collect()
    }
}
