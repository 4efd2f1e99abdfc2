//! What a request changes in the forward pass: a LoRA beside the weights, and edits to activations.
//!
//! Both act on one span's rows alone, so requests that change different things share a pass.

use std::ops::Range;
use std::sync::Arc;

use pellucid_kernels::{Correction, Cpu, Rows, Run};

use crate::adapter::Adapter;
use crate::boundary::Span;
use crate::weights::{Linear, project};

/// A place in a layer where activations can be read and edited, in the order in which a token reaches them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Site {
    /// The attention heads' outputs, side by side, before the output projection.
    Heads,
    /// What the mixer adds to the residual stream.
    Mixer,
    /// What the feed-forward adds to it.
    FeedForward,
    /// The stream as it leaves the layer.
    Residual,
}

/// Replaces `x` by `scale · x + add`.
#[derive(Clone, Debug)]
pub struct Edit {
    /// The layer, from 0.
    pub layer: usize,
    /// The place in it.
    pub site: Site,
    /// Which of the site's values: all, or one head's.
    pub columns: Range<usize>,
    /// The tokens, by position.
    pub positions: Range<usize>,
    /// 0 discards `x`, whatever it is.
    pub scale: f32,
    /// A value for each of `columns`.
    pub add: Option<Arc<[f32]>>,
}

/// An adapter and edits.
#[derive(Clone, Debug)]
pub struct Intervention {
    adapter: Option<Arc<Adapter>>,
    /// By layer and site.
    edits: Vec<Edit>,
    first_position: usize,
    digest: u128,
}

impl Intervention {
    /// Edits at one site apply in the order given. `digest` must differ for any that could give other bits.
    pub fn new(adapter: Option<Arc<Adapter>>, mut edits: Vec<Edit>, digest: u128) -> Self {
        edits.sort_by_key(|edit| (edit.layer, edit.site));
        let starts = edits.iter().map(|edit| edit.positions.start);
        let first_position = if adapter.is_some() { 0 } else { starts.min().unwrap_or(usize::MAX) };
        Self { adapter, edits, first_position, digest }
    }

    /// Its adapter.
    pub fn adapter(&self) -> Option<&Arc<Adapter>> {
        self.adapter.as_ref()
    }

    /// Its edits.
    pub fn edits(&self) -> &[Edit] {
        &self.edits
    }

    /// Earlier positions get the bits that they would get without it.
    pub fn first_position(&self) -> usize {
        self.first_position
    }

    /// What tells it from others in a cache.
    pub fn digest(&self) -> u128 {
        self.digest
    }

    fn edits_at(&self, layer: usize, site: Site) -> impl Iterator<Item = &Edit> {
        let first = self.edits.partition_point(|edit| (edit.layer, edit.site) < (layer, site));
        self.edits[first..].iter().take_while(move |edit| (edit.layer, edit.site) == (layer, site))
    }
}

impl Edit {
    fn apply(&self, row: &mut [f32]) {
        let values = &mut row[self.columns.clone()];
        match self.scale {
            0.0 => values.fill(0.0),
            1.0 => {}
            scale => values.iter_mut().for_each(|value| *value *= scale),
        }
        if let Some(add) = &self.add {
            values.iter_mut().zip(add.iter()).for_each(|(value, add)| *value += add);
        }
    }
}

/// The rows of a batch that have an intervention, as `runs` lays it out. The default has none.
#[derive(Default)]
pub(crate) struct EditedRows<'a> {
    /// A span's first row, its positions and its intervention.
    edited: Vec<(usize, Range<usize>, &'a Intervention)>,
    /// Neighbouring spans with the same adapter are one run of rows.
    adapted: Vec<(Range<usize>, &'a Adapter)>,
}

impl<'a> EditedRows<'a> {
    pub fn new(batch: &[Span<'a>], runs: &[Run<'_>]) -> Self {
        let (mut all, mut end) = (Self::default(), 0);
        for (span, run) in batch.iter().zip(runs) {
            let rows = end..end + run.positions.len();
            end = rows.end;
            let Some(intervention) = span.intervention else { continue };
            all.edited.push((rows.start, run.positions.clone(), intervention));
            match (intervention.adapter.as_deref(), all.adapted.last_mut()) {
                (Some(adapter), Some((before, same)))
                    if before.end == rows.start && std::ptr::eq(adapter, *same) =>
                {
                    before.end = rows.end;
                }
                (Some(adapter), _) => all.adapted.push((rows, adapter)),
                (None, _) => {}
            }
        }
        all
    }

    /// Applies the edits of one site to its activations.
    pub fn edit(&self, layer: usize, site: Site, rows: &mut Rows) {
        for (first_row, positions, intervention) in &self.edited {
            for edit in intervention.edits_at(layer, site) {
                for position in
                    positions.start.max(edit.positions.start)..positions.end.min(edit.positions.end)
                {
                    edit.apply(rows.row_mut(first_row + position - positions.start));
                }
            }
        }
    }

    /// Applies several linear maps to the same input, and then each row's adapter.
    pub fn project<const N: usize>(&self, cpu: &mut Cpu, input: &Rows, targets: [(&Linear, &mut Rows); N]) {
        let mut corrections = Vec::new();
        for (rows, adapter) in &self.adapted {
            for (output, (linear, _)) in targets.iter().enumerate() {
                let weights = adapter.beside(linear);
                corrections.extend(weights.map(|weights| Correction { weights, rows: rows.clone(), output }));
            }
        }
        if corrections.is_empty() {
            return project(cpu, input, targets);
        }
        let biases = targets.each_ref().map(|(linear, _)| linear.bias.as_deref());
        let targets = targets.map(|(linear, output)| (&linear.matrix, output));
        cpu.project_corrected(input, targets, biases, &corrections);
    }
}
