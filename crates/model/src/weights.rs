//! A model's learned values, in the order in which the decoder uses them.

use std::ops::Range;

use pellucid_kernels::{Cpu, Matrix, Norm, Rows};

use crate::feed_forward::FeedForward;
use crate::mixers::Mixer;
use crate::per_layer::{PerLayerEmbeddings, PerLayerInput};

pub(crate) struct Weights {
    /// `[vocab, hidden]`
    pub token_embeddings: Matrix,
    /// `[context, hidden]`, in a model without rotary positions.
    pub position_embeddings: Option<Matrix>,
    pub per_layer_embeddings: Option<PerLayerEmbeddings>,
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
    pub mixer: Block<Mixer>,
    pub feed_forward: Block<FeedForward>,
    pub per_layer_input: Option<PerLayerInput>,
    /// Multiplies the residual stream as it leaves.
    pub output_scale: f32,
}

/// Half a layer: it reads the residual stream through a norm, and adds its output to the stream.
pub(crate) struct Block<T> {
    pub input_norm: Norm,
    pub body: T,
    pub output_norm: Option<Norm>,
}

pub(crate) struct Linear {
    /// Its place in the order of loading, by which an adapter knows it. An encoder takes none, so its are 0.
    pub id: usize,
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

/// The same, where each range of rows has maps of its own.
pub(crate) fn project_routed<'a, const N: usize>(
    cpu: &mut Cpu,
    input: &Rows,
    routes: impl Iterator<Item = (Range<usize>, [&'a Linear; N])> + Clone,
    mut outputs: [&mut Rows; N],
) {
    let matrices: Vec<_> =
        routes.clone().map(|(rows, linears)| (rows, linears.map(|it| &it.matrix))).collect();
    cpu.project_routed(input, &matrices, outputs.each_mut().map(|output| &mut **output));
    for (index, output) in outputs.into_iter().enumerate() {
        if routes.clone().any(|(_, linears)| linears[index].bias.is_some()) {
            let biases: Vec<_> =
                routes.clone().flat_map(|(rows, linears)| rows.map(move |_| &linears[index].bias)).collect();
            cpu.update_rows(output, |row, values| {
                values.iter_mut().zip(biases[row].iter().flatten()).for_each(|(value, bias)| *value += bias);
            });
        }
    }
}

pub(crate) fn normalize_if_any(cpu: &Cpu, norm: Option<&Norm>, rows: &mut Rows) {
    if let Some(norm) = norm {
        cpu.normalize_in_place(norm, rows);
    }
}
