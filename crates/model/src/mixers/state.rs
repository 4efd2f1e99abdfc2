//! What recurrent layers keep of a sequence.
//!
//! A recurrence cannot be run backwards. So a state holds only the tokens up to a point that the caller
//! *commits*, and beside it lie the recurrence's inputs for the few after that. The next pass may start anywhere
//! among those: it replays the inputs that it keeps, which reads no matrix of weights.

use std::collections::BTreeMap;

use pellucid_kernels::Rows;

use crate::boundary::{MOST_UNCOMMITTED, Span, StateId};

#[derive(Clone, Default)]
struct State {
    /// The positions that are in the layers' matrices, and those that have inputs.
    committed: usize,
    end: usize,
    layers: BTreeMap<usize, LayerState>,
}

#[derive(Clone, Default)]
struct LayerState {
    /// A row for each position from `committed` on, after those that the convolution looks back to.
    inputs: Rows,
    matrices: Rows,
}

/// All states, by id.
#[derive(Default)]
pub(crate) struct States(BTreeMap<StateId, State>);

/// One span's state, while a pass has it.
pub(crate) struct StateRun {
    id: StateId,
    state: State,
    /// How many tokens the recurrence runs over: first those that are replayed, then the span's own.
    pub tokens: usize,
    replayed: usize,
    /// How many of those it commits.
    pub committing: usize,
}

impl States {
    /// Takes the batch's states out, so that a pass which fails loses them and leaves none half advanced.
    pub fn check_out(&mut self, batch: &[Span<'_>]) -> Vec<StateRun> {
        let run = |span: &Span<'_>| {
            let (id, commit, end) = (span.state.id, span.state.commit, span.start + span.tokens.len());
            let mut state = self.0.remove(&id).filter(|_| span.start > 0).unwrap_or_default();
            let first = state.committed;
            assert!((first..=state.end).contains(&span.start), "a span starts where its state cannot");
            assert!((first..=end).contains(&commit) && end - commit <= MOST_UNCOMMITTED);
            (state.committed, state.end) = (commit, end);
            StateRun {
                id,
                state,
                tokens: end - first,
                replayed: span.start - first,
                committing: commit - first,
            }
        };
        batch.iter().map(run).collect()
    }

    pub fn check_in(&mut self, runs: Vec<StateRun>) {
        self.0.extend(runs.into_iter().map(|run| (run.id, run.state)));
    }

    pub fn copy(&mut self, from: StateId, to: StateId) {
        self.0.insert(to, self.0[&from].clone());
    }

    pub fn release(&mut self, id: StateId) {
        self.0.remove(&id);
    }
}

impl StateRun {
    /// A layer's matrices, which start as zeros.
    pub fn matrices(&mut self, layer: usize, (count, width): (usize, usize)) -> &mut Rows {
        let matrices = &mut self.state.layers.entry(layer).or_default().matrices;
        matrices.reshape(count, width);
        matrices
    }
}

/// A layer's inputs for the whole batch, with what each sequence kept of its past before its own.
#[derive(Default)]
pub(crate) struct Window {
    pub inputs: Rows,
    /// The row of `inputs` for each token that the recurrence runs over.
    pub tokens: Vec<usize>,
    /// Which of `tokens` are the batch's own, and not replayed.
    pub fresh: Vec<usize>,
}

impl Window {
    /// Lays `parts` side by side, after `look_back` earlier rows and those to replay. Each state keeps what the
    /// next pass will need.
    pub fn fill(&mut self, runs: &mut [StateRun], layer: usize, look_back: usize, parts: &[&Rows]) {
        let width = parts.iter().map(|part| part.width()).sum();
        self.inputs.reshape(runs.iter().map(|run| look_back + run.tokens).sum(), width);
        self.tokens.clear();
        self.fresh.clear();
        let mut start = 0;
        for run in runs {
            let kept = &mut run.state.layers.entry(layer).or_default().inputs;
            kept.reshape(look_back + run.replayed, width);
            (0..kept.count()).for_each(|row| self.inputs.row_mut(start + row).copy_from_slice(kept.row(row)));
            for token in 0..run.tokens {
                if token >= run.replayed {
                    let mut rest = self.inputs.row_mut(start + look_back + token);
                    for values in parts.iter().map(|part| part.row(self.fresh.len())) {
                        rest.split_off_mut(..values.len())
                            .expect("the parts fill the row")
                            .copy_from_slice(values);
                    }
                    self.fresh.push(self.tokens.len());
                }
                self.tokens.push(start + look_back + token);
            }
            kept.reshape(look_back + run.tokens - run.committing, width);
            for row in 0..kept.count() {
                kept.row_mut(row).copy_from_slice(self.inputs.row(start + run.committing + row));
            }
            start += look_back + run.tokens;
        }
    }
}

/// The most memory that a layer's part of a state takes.
pub(super) fn layer_bytes(look_back: usize, input_width: usize, (count, width): (usize, usize)) -> usize {
    Rows::bytes(look_back + MOST_UNCOMMITTED, input_width) + Rows::bytes(count, width)
}
