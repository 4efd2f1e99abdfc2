//! The description of one layer. A part that only some families have carries their names for its tensors.

use pellucid_kernels::DeltaRule;

use super::layout::{MlpNames, PerFormat, Projections};

#[derive(Clone, Copy, Debug)]
pub(crate) struct LayerConfig {
    pub mixer: MixerConfig,
    pub feed_forward: FeedForwardConfig,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum MixerConfig {
    Attention(AttentionConfig),
    /// `taps` is the length of its convolution.
    DeltaNet {
        rule: DeltaRule,
        taps: usize,
        names: &'static PerFormat<DeltaNetNames>,
    },
    ShortConvolution {
        taps: usize,
        has_bias: bool,
        names: &'static PerFormat<ShortConvolutionNames>,
    },
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct AttentionConfig {
    pub heads: usize,
    pub kv_heads: usize,
    pub head_dim: usize,
    /// An index into [`Config::ropes`](super::Config::ropes).
    pub rope: Option<usize>,
    pub window: Option<usize>,
    /// Multiplies the scores.
    pub scale: f32,
    pub sharpening: Option<Sharpening>,
    pub source: KvSource,
    /// A gate scales each output. Its rows lie in the queries' tensor, after each head's own.
    pub gated: bool,
    /// Each head has a learned score that takes weight away from the tokens.
    pub sinks: Option<&'static PerFormat<&'static str>>,
}

/// Multiplies a query by `1 + strength · ln(1 + ⌊position / period⌋)`, so that attention stays sharp in a long text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sharpening {
    pub strength: f32,
    pub period: usize,
}

/// Where a layer's keys and values come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum KvSource {
    #[default]
    TwoMatrices,
    /// The keys' matrix makes the values too.
    OneMatrix,
    /// They are this earlier layer's, which has the same shape.
    Layer(usize),
}

#[derive(Debug)]
pub(crate) struct DeltaNetNames {
    pub qkv_gate: Projections<2>,
    pub rate_decay: Projections<2>,
    pub decay_bias: &'static str,
    pub decay_scale: &'static str,
    /// Whether the scale is stored as the logarithm of its magnitude.
    pub logarithmic_scale: bool,
    /// See [`DeltaRule::heads_take_turns`].
    pub heads_take_turns: bool,
    pub convolution: &'static str,
    pub norm: &'static str,
    pub output: &'static str,
}

#[derive(Debug)]
pub(crate) struct ShortConvolutionNames {
    /// The input's gate, the output's gate and the value, one after another.
    pub input: &'static str,
    pub convolution: &'static str,
    pub output: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum FeedForwardConfig {
    /// One MLP of this width.
    Dense(usize),
    Experts(ExpertsConfig),
    /// An MLP of this width, and experts beside it.
    SideBySide(usize, ExpertsConfig, &'static PerFormat<SideBySideNames>),
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ExpertsConfig {
    pub count: usize,
    /// How many a token goes to.
    pub active: usize,
    pub intermediate: usize,
    /// Whether the chosen experts' weights are scaled to sum to one.
    pub renormalize: bool,
    pub scoring: Scoring,
    /// A vector that is added to the scores for choosing, but not for weighing.
    pub preferences: Option<&'static PerFormat<&'static str>>,
    /// The width of an expert that every token goes to.
    pub shared: Option<(usize, &'static PerFormat<SharedExpertNames>)>,
}

/// How a router's logits become scores.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Scoring {
    #[default]
    Softmax,
    /// `scale` multiplies the final weights.
    Sigmoid { scale: f32 },
}

#[derive(Debug)]
pub(crate) struct SharedExpertNames {
    pub mlp: MlpNames,
    pub gate: &'static str,
}

#[derive(Debug)]
pub(crate) struct SideBySideNames {
    pub mlp_output_norm: &'static str,
    pub router_norm: &'static str,
    pub experts_input_norm: &'static str,
    pub expert_scales: &'static str,
    pub experts_output_norm: &'static str,
}

/// The names of per-layer embeddings' tensors.
#[derive(Debug)]
pub(crate) struct PerLayerNames {
    pub table: &'static str,
    pub projection: &'static str,
    pub norm: &'static str,
    /// Within a layer.
    pub layer_gate: &'static str,
    pub layer_projection: &'static str,
    pub layer_norm: &'static str,
}

impl LayerConfig {
    pub fn attention(&self) -> Option<&AttentionConfig> {
        if let MixerConfig::Attention(attention) = &self.mixer { Some(attention) } else { None }
    }

    pub fn experts(&self) -> Option<&ExpertsConfig> {
        match &self.feed_forward {
            FeedForwardConfig::Dense(_) => None,
            FeedForwardConfig::Experts(experts) | FeedForwardConfig::SideBySide(_, experts, _) => {
                Some(experts)
            }
        }
    }

    /// What is wrong with it, if anything.
    pub(super) fn fault(&self) -> Option<String> {
        match (self.mixer, self.experts()) {
            (MixerConfig::Attention(AttentionConfig { heads, kv_heads, .. }), _) if heads % kv_heads != 0 => {
                Some(format!("{heads} attention heads cannot share {kv_heads} key-value heads evenly"))
            }
            (MixerConfig::DeltaNet { rule: DeltaRule { value_heads, key_heads, .. }, .. }, _)
                if value_heads % key_heads != 0 =>
            {
                Some(format!("{value_heads} value heads cannot share {key_heads} key heads evenly"))
            }
            (_, Some(ExpertsConfig { active, count, .. })) if active > count => {
                Some(format!("a token goes to {active} experts, but there are {count}"))
            }
            _ => None,
        }
    }
}
