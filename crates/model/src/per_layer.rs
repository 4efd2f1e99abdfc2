//! Per-layer embeddings: a second table, which gives each token a short vector for every layer.
//!
//! The table is large, but a pass reads only its tokens' rows, so it adds knowledge at little cost in time.

use pellucid_kernels::{Activation, Cpu, Matrix, Norm, Rows};

use crate::intervention::EditedRows;
use crate::weights::Linear;

pub(crate) struct PerLayerEmbeddings {
    /// `[vocab, layers · width]`
    pub table: Matrix,
    /// `[layers · width, hidden]`: what the token's ordinary embedding adds.
    pub projection: Linear,
    /// `[width]`
    pub norm: Norm,
}

/// How a layer takes its vector in.
pub(crate) struct PerLayerInput {
    /// `[width, hidden]`
    pub gate: Linear,
    pub activation: Activation,
    /// `[hidden, width]`
    pub projection: Linear,
    pub norm: Norm,
}

impl PerLayerEmbeddings {
    /// Writes each token's vectors, one layer's after another's.
    pub fn embed(
        &self,
        cpu: &mut Cpu,
        edits: &EditedRows<'_>,
        tokens: &[u32],
        embeddings: &Rows,
        looked_up: &mut Rows,
        vectors: &mut Rows,
    ) {
        edits.project(cpu, embeddings, [(&self.projection, vectors)]);
        cpu.scale(vectors, 1.0 / (embeddings.width() as f32).sqrt());
        cpu.normalize_in_place(&self.norm, vectors);

        looked_up.reshape(tokens.len(), vectors.width());
        for (row, &token) in tokens.iter().enumerate() {
            self.table.read_row(token as usize, looked_up.row_mut(row));
        }
        cpu.scale(looked_up, (self.norm.weight.len() as f32).sqrt());
        cpu.add(vectors, looked_up);
        cpu.scale(vectors, std::f32::consts::FRAC_1_SQRT_2);
    }
}

impl PerLayerInput {
    /// Writes what `layer`'s part of `vectors` adds to the residual stream.
    pub fn apply(
        &self,
        cpu: &mut Cpu,
        edits: &EditedRows<'_>,
        layer: usize,
        vectors: &Rows,
        residual: &Rows,
        [gated, output]: [&mut Rows; 2],
    ) {
        edits.project(cpu, residual, [(&self.gate, gated)]);
        cpu.activate(self.activation, gated, None);
        cpu.multiply(gated, vectors, layer * gated.width());
        edits.project(cpu, gated, [(&self.projection, output)]);
        cpu.normalize_in_place(&self.norm, output);
    }
}
