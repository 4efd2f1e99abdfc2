//! Mixers: the half of a layer in which a token draws on those before it.
//!
//! A mixer works in two steps. First it caches what later tokens will need of each token. Then it makes the
//! tokens' own outputs, which the decoder may skip for tokens that nobody reads.

mod attention;

pub(crate) use attention::Attention;
use pellucid_kernels::{Cpu, KvCache, Observer, Rows, Run};

pub(crate) enum Mixer {
    Attention(Attention),
}

/// Buffers that outlast a pass, with a row for each token of the batch.
#[derive(Default)]
pub(crate) struct Scratch {
    /// Cosines and sines, for each of the model's rotary embeddings.
    pub angles: Vec<Rows>,
    /// What a mixer's first step leaves for its second.
    pub carried: Rows,
    /// Whatever else a step needs.
    spare: [Rows; 2],
}

/// What a mixer works with.
pub(crate) struct Context<'a> {
    pub cpu: &'a mut Cpu,
    pub cache: &'a mut KvCache,
    pub runs: &'a [Run<'a>],
    pub scratch: &'a mut Scratch,
}

impl Mixer {
    pub fn extend_cache(&self, context: Context<'_>, input: &Rows) {
        match self {
            Self::Attention(attention) => attention.project_qkv(context, input),
        }
    }

    pub fn mix(&self, context: Context<'_>, observer: Option<&dyn Observer>, output: &mut Rows) {
        match self {
            Self::Attention(attention) => attention.attend(context, observer, output),
        }
    }
}
