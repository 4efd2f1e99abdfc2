//! Mixers: the half of a layer in which a token draws on those before it.
//!
//! A mixer works in two steps. First it caches what later tokens will need of each token. Then it makes the
//! tokens' own outputs, which the decoder may skip for tokens that nobody reads.

mod attention;
mod delta_net;
mod short_convolution;
mod state;

pub(crate) use attention::{Attention, KeysAndValues};
pub(crate) use delta_net::DeltaNet;
use pellucid_kernels::{Cpu, KvCache, Observer, Rows, Run};
pub(crate) use short_convolution::ShortConvolution;
use state::Window;
pub(crate) use state::{StateRun, States};

use crate::intervention::EditedRows;

pub(crate) enum Mixer {
    Attention(Attention),
    DeltaNet(DeltaNet),
    ShortConvolution(ShortConvolution),
}

/// Buffers that outlast a pass, with a row for each token of the batch.
#[derive(Default)]
pub(crate) struct Scratch {
    /// Cosines and sines, for each of the model's rotary embeddings.
    pub angles: Vec<Rows>,
    /// What a mixer's first step leaves for its second: its queries or its results, and its gate.
    pub carried: [Rows; 2],
    /// Whatever else a step needs.
    spare: [Rows; 3],
    window: Window,
}

/// What a mixer works with.
pub(crate) struct Context<'a> {
    pub cpu: &'a mut Cpu,
    pub cache: &'a mut KvCache,
    pub runs: &'a [Run<'a>],
    /// One for each run, if the model has recurrent layers.
    pub states: &'a mut [StateRun],
    pub edits: &'a EditedRows<'a>,
    pub scratch: &'a mut Scratch,
}

impl Mixer {
    pub fn extend_cache(&self, context: Context<'_>, input: &Rows) {
        match self {
            Self::Attention(attention) => attention.project_qkv(context, input),
            Self::DeltaNet(delta_net) => delta_net.recur(context, input),
            Self::ShortConvolution(convolution) => convolution.convolve(context, input),
        }
    }

    /// `at_heads` is given the outputs of attention's heads, before they are projected.
    pub fn mix(
        &self,
        context: Context<'_>,
        observer: Option<&dyn Observer>,
        at_heads: impl FnOnce(&mut Rows),
        output: &mut Rows,
    ) {
        match self {
            Self::Attention(attention) => attention.attend(context, observer, at_heads, output),
            Self::DeltaNet(delta_net) => delta_net.gate(context, output),
            Self::ShortConvolution(convolution) => convolution.gate(context, output),
        }
    }

    /// Whether later tokens depend on this layer, which they do not if it reads another layer's keys and values.
    pub fn writes_cache(&self) -> bool {
        !matches!(self, Self::Attention(Attention { keys_and_values: None, .. }))
    }

    /// The most memory that it adds to a sequence's state.
    pub fn state_bytes(&self) -> usize {
        match self {
            Self::Attention(_) => 0,
            Self::DeltaNet(delta_net) => delta_net.state_bytes(),
            Self::ShortConvolution(convolution) => convolution.state_bytes(),
        }
    }
}
