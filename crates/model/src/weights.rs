//! A model's learned values, in the order in which the decoder uses them.

use pellucid_kernels::{Cpu, Matrix, Norm, Rows};

use crate::config::ExpertsConfig;

pub(crate) struct Weights {
    /// `[vocab, hidden]`
    pub token_embeddings: Matrix,
    /// `[context, hidden]`, in a model without rotary positions.
    pub position_embeddings: Option<Matrix>,
    pub layers: Vec<Layer>,
    pub final_norm: Norm,
    /// `[vocab, hidden]`, unless the token embeddings serve.
    pub untied_head: Option<Matrix>,
}

impl Weights {
    pub fn head(&self) -> &Matrix {
        self.untied_head.as_ref().unwrap_or(&self.token_embeddings)
    }
}

pub(crate) struct Layer {
    pub attention_norm: Norm,
    /// `[heads · head_dim, hidden]`
    pub query: Linear,
    /// `[kv_heads · head_dim, hidden]`, both.
    pub key: Linear,
    pub value: Linear,
    pub query_norm: Option<Norm>,
    pub key_norm: Option<Norm>,
    /// `[hidden, heads · head_dim]`
    pub attention_output: Linear,
    pub attention_output_norm: Option<Norm>,
    pub feed_forward_norm: Norm,
    pub feed_forward: FeedForward,
    pub feed_forward_output_norm: Option<Norm>,
}

pub(crate) enum FeedForward {
    Dense(Mlp),
    Experts(Experts),
}

pub(crate) struct Mlp {
    /// `[intermediate, hidden]`, both.
    pub gate: Option<Linear>,
    pub up: Linear,
    /// `[hidden, intermediate]`
    pub down: Linear,
}

pub(crate) struct Experts {
    pub config: ExpertsConfig,
    /// `[experts, hidden]`
    pub router: Linear,
    pub experts: Vec<Mlp>,
}

pub(crate) struct Linear {
    pub matrix: Matrix,
    pub bias: Option<Vec<f32>>,
}

/// Applies several linear maps to the same input.
pub(crate) fn project<const N: usize>(cpu: &mut Cpu, input: &Rows, mut targets: [(&Linear, &mut Rows); N]) {
    cpu.project(input, targets.each_mut().map(|(linear, output)| (&linear.matrix, &mut **output)));
    for (linear, output) in targets {
        if let Some(bias) = &linear.bias {
            cpu.add_bias(output, bias);
        }
    }
}
