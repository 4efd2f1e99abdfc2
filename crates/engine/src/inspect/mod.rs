//! Looking inside the model, and two stand-ins for one.
//!
//! Attention and hidden states are tapped from the forward pass that serves requests. A tap names its
//! layers, heads and positions, and earlier positions come from the prefix cache, so a second look at a long
//! text costs one token's pass.

mod activations;
mod attention;
mod corpus;
mod embeddings;
mod expression;
mod lens;
mod logits;
mod merges;
mod neighbors;
mod pca;
mod query;

use pellucid_model::{Tapped, Taps};
use pellucid_problem::{Problem, grouped};

pub use activations::{ActivationQuery, Activations};
pub use attention::{Attention, AttentionQuery};
pub use corpus::Corpus;
pub use embeddings::{EmbeddingQuery, Embeddings, word_vectors};
pub use expression::Term;
pub use lens::{Lens, LensLayer, LensQuery, Prediction};
pub use logits::Logits;
pub use merges::Merge;
pub use neighbors::{Neighbor, NeighborQuery, Neighbors};
pub use pca::Projection;
pub use query::Query;

use crate::account::Account;
use crate::request::{refusal, within};
use crate::runtime::Observation;
use crate::{Engine, Error, Result, Token};

/// The most numbers in one answer.
const MAX_VALUES: usize = 1 << 23;
/// The longest list of likeliest or nearest tokens.
const MAX_TOP: usize = 1000;

impl Engine {
    /// How many transformer layers the model has.
    pub fn layers(&self) -> usize {
        self.shared.shape.layers
    }

    /// The layers that keep a state instead of attending, and so have no attention weights.
    pub fn recurrent_layers(&self) -> &[usize] {
        &self.shared.shape.recurrent_layers
    }

    /// How many attention heads a layer has.
    pub fn heads(&self) -> usize {
        self.shared.shape.heads
    }

    /// How many numbers a token's vector has.
    pub fn hidden_size(&self) -> usize {
        self.shared.shape.hidden
    }

    /// How many tokens the model chooses among.
    pub fn vocab_size(&self) -> usize {
        self.shared.defaults.vocab
    }

    /// Runs the tokens as far as the last position that `taps` names.
    fn tap(&self, tokens: &[u32], taps: Taps) -> Result<Vec<Tapped>> {
        self.tap_for(&self.shared.runtime.request_memory().open_empty(), tokens, taps)
    }

    fn tap_for(&self, account: &Account, tokens: &[u32], taps: Taps) -> Result<Vec<Tapped>> {
        let tokens = tokens[..taps.positions.end].to_vec();
        let observation = Observation {
            logits_from: tokens.len(),
            tokens,
            taps: Some(taps),
            intervention: self.intervention(),
        };
        Ok(self.shared.runtime.observe_for(account, observation, &self.cancelled, |_, _, _| Ok(()))?.tapped)
    }

    fn named(&self, ids: &[u32]) -> Vec<Token> {
        ids.iter().map(|&id| self.tokenizer().token(id)).collect()
    }
}

/// The position that `token` names among `length`. A negative one counts from the end.
fn position(token: isize, length: usize) -> Result<usize> {
    let position = usize::try_from(token).ok().or_else(|| length.checked_add_signed(token));
    position.filter(|&position| position < length).ok_or_else(|| {
        let last = length - 1;
        let way_out =
            format!("give a position from 0 to {last}, or from -1 to -{length} to count from the end");
        refusal("token", &format!("is {token}, which is outside the text\n  {way_out}"))
    })
}

fn check_size(param: &str, values: usize, way_out: &str) -> Result<()> {
    if values <= MAX_VALUES {
        return Ok(());
    }
    let (values, limit) = (grouped(values), grouped(MAX_VALUES));
    let problem = Problem::new(format!("the answer needs {values} numbers, but the limit is {limit}"));
    Err(Error::invalid(param, problem.remedy(way_out)))
}

/// Sums in a fixed order, so the result is the same on every machine, and in lanes, so it vectorises.
fn dot<A: Copy + Into<f64>>(a: &[A], b: &[f64]) -> f64 {
    let mut lanes = [0.0; 8];
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            lanes[lane] += a[lane].into() * b[lane];
        }
    }
    lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(|(&a, b)| a.into() * b)).sum()
}

/// `sum += scale * vector`.
fn add_scaled<A: Copy + Into<f64>>(sum: &mut [f64], scale: f64, vector: &[A]) {
    sum.iter_mut().zip(vector).for_each(|(sum, &value)| *sum += scale * value.into());
}

/// The mean of some vectors of equal length, of which there is at least one.
fn mean(vectors: &[Vec<f32>]) -> Vec<f64> {
    let mut sum = vec![0.0; vectors[0].len()];
    vectors.iter().for_each(|vector| add_scaled(&mut sum, 1.0, vector));
    sum.iter().map(|sum| sum / vectors.len() as f64).collect()
}

fn narrowed(values: Vec<f64>) -> Vec<f32> {
    values.into_iter().map(|value| value as f32).collect()
}
