//! Models that turn a whole text into one vector, or a pair of texts into one score.
//!
//! Texts are packed into a pass with no padding, and no token sees another text. The kernels are the decoder's,
//! so a vector has the same bits in any batch.

pub(crate) mod bert;
mod causal;
pub(crate) mod config;
mod pooling;

use pellucid_checkpoint::Checkpoint;
use pellucid_kernels::Cpu;

use self::bert::Bert;
use self::causal::Causal;
pub use self::config::{EncoderOutline, ModelKind};
pub use self::pooling::Pooling;
use crate::error::Result;
use crate::load::LoadOptions;

/// One text, or one pair, with its special tokens.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sequence<'a> {
    /// At least one, within the context and the vocabulary of the model's [`EncoderOutline`].
    pub tokens: &'a [u32],
    /// Where the tokens of the second type start: a pair's second text.
    pub second: usize,
    /// The first token that is pooled, which is before the end.
    pub pooled_from: usize,
}

/// BERT, XLM-RoBERTa or a decoder, with its threads.
pub struct Encoder(Body);

enum Body {
    Bert(Box<Bert>),
    Causal(Box<Causal>),
}

impl Encoder {
    /// Reads and packs the weights, on all threads.
    pub fn load(checkpoint: &Checkpoint, options: &LoadOptions) -> Result<Self> {
        Ok(Self(match config::BertConfig::read(checkpoint)? {
            Some(config) => Body::Bert(Box::new(Bert::load(checkpoint, config, options)?)),
            None => Body::Causal(Box::new(Causal::load(checkpoint, options)?)),
        }))
    }

    /// One vector for each sequence, from one pass. A reranker's vector is its one logit.
    ///
    /// # Panics
    /// If a sequence breaks the rules on its fields.
    pub fn encode(&mut self, batch: &[Sequence<'_>], pooling: Pooling) -> Vec<Vec<f32>> {
        match &mut self.0 {
            Body::Bert(bert) => bert.encode(batch, pooling),
            Body::Causal(causal) => causal.encode(batch, pooling),
        }
    }

    /// A hash of the weights as loaded, the configuration and the version of the arithmetic.
    pub fn digest(&self) -> u128 {
        match &self.0 {
            Body::Bert(bert) => bert.digest,
            Body::Causal(causal) => causal.decoder.digest(),
        }
    }

    /// The number of threads in use.
    pub fn threads(&self) -> usize {
        self.cpu().threads()
    }

    /// Calls `work` with each index below `count`, on the model's threads.
    pub fn for_each(&self, count: usize, work: &(dyn Fn(usize) + Sync)) {
        self.cpu().for_each(count, work);
    }

    fn cpu(&self) -> &Cpu {
        match &self.0 {
            Body::Bert(bert) => &bert.cpu,
            Body::Causal(causal) => &causal.decoder.cpu,
        }
    }
}
