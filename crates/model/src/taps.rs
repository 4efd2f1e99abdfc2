//! Copies what a batch's spans ask to see out of the forward pass.

use std::sync::{Mutex, PoisonError};

use pellucid_kernels::{Observer, Rows, Run};

use crate::boundary::{Span, Tapped, Taps};
use crate::intervention::Site;

/// The tapped rows of a batch, as `runs` lays it out.
pub(crate) struct TappedRows<'a> {
    /// For each row: its span, its position, and its taps if it has any. Empty when none has.
    rows: Vec<(usize, usize, Option<&'a Taps>)>,
}

impl<'a> TappedRows<'a> {
    pub fn new(batch: &[Span<'a>], runs: &[Run<'_>]) -> Self {
        let mut rows = Vec::new();
        if batch.iter().any(|span| span.taps.is_some()) {
            for (index, (span, run)) in batch.iter().zip(runs).enumerate() {
                let taps_at = |position| span.taps.filter(|taps| taps.positions.contains(&position));
                rows.extend(run.positions.clone().map(|position| (index, position, taps_at(position))));
            }
        }
        Self { rows }
    }

    pub fn hidden(&self, depth: usize, residual: &Rows, tapped: &mut Vec<(usize, Tapped)>) {
        for (row, &(span, position, taps)) in self.rows.iter().enumerate() {
            if taps.is_some_and(|taps| taps.hidden_depths.contains(&depth)) {
                tapped.push((span, Tapped::Hidden { position, depth, vector: residual.row(row).to_vec() }));
            }
        }
    }

    pub fn activations(&self, layer: usize, site: Site, rows: &Rows, tapped: &mut Vec<(usize, Tapped)>) {
        for (row, &(span, position, taps)) in self.rows.iter().enumerate() {
            if taps.is_some_and(|taps| taps.sites.contains(&(layer, site))) {
                tapped.push((
                    span,
                    Tapped::Activation { position, layer, site, vector: rows.row(row).to_vec() },
                ));
            }
        }
    }

    /// Runs `attend` with an observer if one is needed, and collects what that saw.
    pub fn attention(
        &self,
        layer: usize,
        attend: impl FnOnce(Option<&dyn Observer>),
    ) -> Vec<(usize, Tapped)> {
        if self.rows.is_empty() {
            attend(None);
            return Vec::new();
        }
        let observer = LayerObserver { batch: self, layer, seen: Mutex::default() };
        attend(Some(&observer));
        let mut seen = observer.seen.into_inner().unwrap_or_else(PoisonError::into_inner);
        // Threads report in any order.
        seen.sort_by_key(|&(row, head, _)| (row, head));
        let seen = seen.into_iter().map(|(row, head, weights)| {
            let (span, position, _) = self.rows[row];
            (span, Tapped::Attention { position, layer, head, weights })
        });
        seen.collect()
    }
}

struct LayerObserver<'a> {
    batch: &'a TappedRows<'a>,
    layer: usize,
    seen: Mutex<Vec<(usize, usize, Vec<f32>)>>,
}

impl Observer for LayerObserver<'_> {
    fn wants(&self, row: usize, head: usize) -> bool {
        let (_, _, taps) = self.batch.rows[row];
        taps.is_some_and(|taps| {
            taps.attention_layers.contains(&self.layer) && taps.attention_heads.contains(&head)
        })
    }

    fn observe(&self, row: usize, head: usize, weights: Vec<f32>) {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner).push((row, head, weights));
    }
}
