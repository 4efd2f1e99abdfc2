//! The description of a model that the decoder runs from, whatever its family or file format.

mod gguf;
mod keys;

pub(crate) use keys::Keys;
use pellucid_checkpoint::Checkpoint;
use pellucid_kernels::{Activation, LANES};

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
    pub heads: usize,
    pub kv_heads: usize,
    pub head_dim: usize,
    /// The width inside a feed-forward block.
    pub intermediate: usize,
    pub norm_epsilon: f32,
    pub activation: Activation,
    /// Multiplies a token's embedding.
    pub embedding_scale: f32,
    /// The rotary embeddings that layers choose from. With none, positions have a learned table.
    pub ropes: Vec<Rope>,
    pub layers: Vec<LayerConfig>,
    pub parts: Parts,
}

#[derive(Clone, Debug)]
pub(crate) struct LayerConfig {
    /// An index into [`Config::ropes`].
    pub rope: Option<usize>,
    pub window: Option<usize>,
    pub attention_scale: f32,
    pub experts: Option<ExpertsConfig>,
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

/// Which tensors a checkpoint has, and how it stores them. The default is Llama's, untied.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Parts {
    /// The head is the embedding table.
    pub tied: bool,
    /// Biases that must be there; any others are used if they are.
    pub attention_bias: bool,
    pub mlp_bias: bool,
    /// Each head's queries and keys are normalized.
    pub head_norms: bool,
    /// A block's output is normalized as well as its input.
    pub output_norms: bool,
    /// Safetensors hold a norm's weights less one.
    pub norms_less_one: bool,
    /// Q, K and V are one tensor, and so are gate and up.
    pub fused: bool,
    /// GGUF interleaves the two halves of each head of Q and K.
    pub interleaved_in_gguf: bool,
    /// GPT-2's ways: layer norms, no gate, and its own names and transposed matrices in safetensors.
    pub gpt2: bool,
}

impl Config {
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let json = match checkpoint.gguf() {
            Some(metadata) => gguf::translate(metadata, checkpoint)?.into(),
            None => checkpoint.json("config.json")?.ok_or_else(|| {
                ModelError::Config(format!("there is no config.json in {}", checkpoint.path().display()))
            })?,
        };
        let keys =
            json.as_object().map(Keys).ok_or_else(|| ModelError::Config("it is not a JSON object".into()))?;
        if keys.object("quantization_config")?.is_some() {
            return Err(ModelError::unsupported(
                "a checkpoint with a `quantization_config` (such as GPTQ, AWQ, FP8 or bitsandbytes)",
                "use the model's GGUF file, or its unquantized weights with --quantize",
            ));
        }
        let config = families::describe(keys)?;
        config.check()?;
        Ok(config)
    }

    /// The number of layers under `key`, checked before anything is made for each.
    pub fn layer_count(keys: Keys<'_>, key: &str) -> Result<usize> {
        match keys.required_size(key)? {
            count @ ..=MOST_LAYERS => Ok(count),
            count => Err(ModelError::Config(format!("`{key}` is {count}, but the limit is {MOST_LAYERS}"))),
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

    fn check(&self) -> Result<()> {
        let Self { heads, kv_heads, .. } = self;
        if !heads.is_multiple_of(*kv_heads) {
            let problem = format!("{heads} attention heads cannot share {kv_heads} key-value heads evenly");
            return Err(ModelError::Config(problem));
        }
        match self
            .layers
            .iter()
            .filter_map(|layer| layer.experts)
            .find(|experts| experts.active > experts.count)
        {
            Some(ExpertsConfig { active, count, .. }) => {
                Err(ModelError::Config(format!("a token goes to {active} experts, but there are {count}")))
            }
            None => Ok(()),
        }
    }

    /// All that bears on a logit and is not in the weights or their shapes. Fingerprints are stored, so a
    /// new feature adds to this only where it is switched on.
    pub fn identity(&self) -> Vec<u8> {
        let bits = |value: f32| value.to_bits() as usize;
        let gelu = usize::from(self.activation == Activation::GeluTanh);
        let mut words =
            vec![self.heads, self.kv_heads, gelu, bits(self.norm_epsilon), bits(self.embedding_scale)];
        for layer in &self.layers {
            words.extend([layer.window.unwrap_or(0), bits(layer.attention_scale)]);
            if let Some(rope) = layer.rope.map(|index| &self.ropes[index]) {
                words.extend(rope.frequencies.iter().chain([&rope.magnitude]).copied().map(bits));
            }
            if let Some(experts) = layer.experts {
                words.extend([experts.active, usize::from(experts.renormalize)]);
            }
        }
        words.into_iter().flat_map(|word| (word as u64).to_le_bytes()).collect()
    }
}
