//! What the engine sees of a model: a batch of tokens goes in, logits come out.

use std::ops::Range;

use pellucid_kernels::Cpu;
pub use pellucid_kernels::PAGE_TOKENS;

use crate::intervention::{Intervention, Site};

/// Names a KV page. The engine hands out small, dense ids; a page takes memory from its first write.
pub type PageId = u32;

/// Names what a model's recurrent layers keep of one sequence. A state takes memory from its first pass.
pub type StateId = u32;

/// How many of its last positions a state can leave open to being taken back.
pub const MOST_UNCOMMITTED: usize = 16;

/// The sizes of a model that matter from outside.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// Logits in a row. This can exceed the tokenizer's vocabulary, when the matrix is padded.
    pub vocab: usize,
    /// The most positions that the model supports.
    pub context: usize,
    /// Transformer layers.
    pub layers: usize,
    /// Query heads in a layer.
    pub heads: usize,
    /// The width of a head in each layer; 0 in one that does not attend.
    pub head_dims: Vec<usize>,
    /// The width of the residual stream.
    pub hidden: usize,
    /// The memory that one page takes, over all layers.
    pub page_bytes: usize,
    /// The part of that which layers with a sliding window take.
    pub window_bytes: usize,
    /// The most positions that any of those sees, counting the token's own.
    pub window: usize,
    /// The layers that keep a state instead of attending, and so have no attention weights.
    pub recurrent_layers: Vec<usize>,
    /// The most memory that one state takes; 0 if the model keeps none.
    pub state_bytes: usize,
}

/// One sequence's share of a batch: consecutive tokens, and the pages that hold its past.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span<'a> {
    /// At least one token, each below [`Shape::vocab`].
    pub tokens: &'a [u32],
    /// The position of the first token. Earlier positions must already be in `pages`.
    pub start: usize,
    /// Position `p` lives in `pages[p / PAGE_TOKENS]`. No other span of the batch may write a page that
    /// this one writes.
    pub pages: &'a [PageId],
    /// Ignored by a model that keeps no state.
    pub state: StateSpan,
    /// How many of the last tokens get a row of logits.
    pub logit_rows: usize,
    /// What to observe on the way.
    pub taps: Option<&'a Taps>,
    /// What to change on the way. Earlier positions must have been computed under the same.
    pub intervention: Option<&'a Intervention>,
}

/// The state that a span goes on from. The span starts at position 0, which clears the state, or anywhere
/// from the state's last commit to the end of its last span. A pass that fails loses its states.
#[derive(Clone, Copy, Debug, Default)]
pub struct StateSpan {
    /// No other span of the batch may have it.
    pub id: StateId,
    /// Positions before this one become final. It never falls, and lies at most [`MOST_UNCOMMITTED`] before the span's end.
    pub commit: usize,
}

/// Values to copy out of a forward pass. Tapping changes no result.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Taps {
    /// The positions to observe; each span reports those that fall inside it.
    pub positions: Range<usize>,
    /// The layers whose attention weights are wanted.
    pub attention_layers: Vec<usize>,
    /// The heads wanted in each of those layers.
    pub attention_heads: Vec<usize>,
    /// The depths at which the residual stream is wanted: 0 enters the first layer, `n` leaves the `n`th.
    pub hidden_depths: Vec<usize>,
    /// The layers and sites whose activations are wanted, as they are after any edits.
    pub sites: Vec<(usize, Site)>,
}

/// One observation.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the fields are those of `Taps`")]
pub enum Tapped {
    /// A head's weights over positions `0..=position`; zero behind a sliding window.
    Attention { position: usize, layer: usize, head: usize, weights: Vec<f32> },
    /// The residual stream.
    Hidden { position: usize, depth: usize, vector: Vec<f32> },
    /// A site's activations.
    Activation { position: usize, layer: usize, site: Site, vector: Vec<f32> },
}

/// What a forward pass gives back. Reused between passes, so that its buffers are made once.
#[derive(Debug, Default)]
pub struct ForwardOutput {
    /// Rows of [`Shape::vocab`] logits: each span's `logit_rows`, in the order of the batch.
    pub logits: Vec<f32>,
    /// Observations, each with the index of its span.
    pub tapped: Vec<(usize, Tapped)>,
}

/// A model that can be run. The decoder is the real one; tests of the engine supply fakes.
pub trait Forward: Send {
    /// The model's sizes.
    fn shape(&self) -> &Shape;

    /// Runs all spans in one pass, writes their keys and values, and replaces the contents of `output`.
    ///
    /// # Panics
    /// If a span breaks the rules on its fields.
    fn forward(&mut self, batch: &[Span<'_>], output: &mut ForwardOutput);

    /// Where it keeps the past, unless it needs none of it.
    fn cache(&mut self) -> Option<&mut dyn Cache> {
        None
    }

    /// Its threads, if it has any, for work between passes.
    fn cpu(&self) -> Option<&Cpu> {
        None
    }

    /// Its vectors, if it has any.
    fn inspect(&mut self) -> Option<&mut dyn Inspect> {
        None
    }
}

/// The memory that passes write, and the engine manages.
pub trait Cache {
    /// Makes `to` a copy of `from`, so that two sequences can part ways inside a page.
    fn copy_page(&mut self, from: PageId, to: PageId);

    /// Gives a page's memory back. Its id may be used again.
    fn release_page(&mut self, page: PageId);

    /// Gives back only its [`Shape::window_bytes`]. No span may then have the page within its window.
    fn release_window(&mut self, page: PageId);

    /// Makes `to` a copy of `from`.
    fn copy_state(&mut self, from: StateId, to: StateId);

    /// Gives a state's memory back. Its id may be used again.
    fn release_state(&mut self, state: StateId);
}

/// What can be read of a model without running a pass.
pub trait Inspect {
    /// Writes a token's row of the embedding table, [`Shape::hidden`] values, without position or scaling.
    fn embedding(&self, token: u32, vector: &mut [f32]);

    /// The logits that the final norm and the head make of a residual stream: the logit lens.
    fn unembed(&mut self, hidden: &[f32]) -> Vec<f32>;
}
