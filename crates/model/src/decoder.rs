//! The forward pass: embed, transform layer by layer, score every token.

use pellucid_kernels::{Attention, Cpu, KvCache, Norm, Rows, Run};

use crate::boundary::{Forward, Output, PageId, Shape, Span};
use crate::config::Config;
use crate::feed_forward;
use crate::load::Summary;
use crate::taps::Watch;
use crate::weights::{Weights, project};

/// A decoder-only transformer of any supported family, with its KV pages and its threads.
pub struct Decoder {
    pub(crate) config: Config,
    pub(crate) weights: Weights,
    pub(crate) cache: KvCache,
    pub(crate) cpu: Cpu,
    pub(crate) scratch: Scratch,
    pub(crate) shape: Shape,
    pub(crate) summary: Summary,
    pub(crate) digest: u128,
}

/// Activations, a row for each token of the batch. They outlast a pass, so that they are made once.
#[derive(Default)]
pub(crate) struct Scratch {
    /// `[hidden]`: the stream that every block reads and adds to.
    residual: Rows,
    /// `[hidden]`: a block's input, and then its output.
    normed: Rows,
    update: Rows,
    /// `[heads · head_dim]`
    queries: Rows,
    attended: Rows,
    /// `[kv_heads · head_dim]`
    keys: Rows,
    values: Rows,
    /// Cosines and sines, for each of the model's rotary embeddings.
    angles: Vec<Rows>,
    feed_forward: feed_forward::Scratch,
    /// `[vocab]`
    logits: Rows,
}

impl Forward for Decoder {
    fn forward(&mut self, batch: &[Span<'_>], output: &mut Output) {
        output.logits.clear();
        output.tapped.clear();
        let mut runs: Vec<_> =
            batch.iter().map(|span| Run { positions: positions(span), pages: span.pages }).collect();
        let mut watch = Watch::new(batch, &runs);

        self.embed(batch);
        let layers = self.config.layers.len();
        for layer in 0..layers {
            watch.hidden(layer, &self.scratch.residual, &mut output.tapped);
            self.remember(layer, &runs);
            if layer + 1 == layers {
                // From here on a token affects no other, so only those that somebody reads go on.
                self.keep_from(&mut runs, batch.iter().map(first_position_read));
                watch = Watch::new(batch, &runs);
            }
            self.attend(layer, &runs, &watch, output);
            self.feed_forward(layer);
        }
        watch.hidden(layers, &self.scratch.residual, &mut output.tapped);

        self.keep_from(&mut runs, batch.iter().map(|span| positions(span).end - span.logit_rows));
        self.score(&mut output.logits);
    }

    fn shape(&self) -> &Shape {
        &self.shape
    }

    fn copy_page(&mut self, from: PageId, to: PageId) {
        self.cache.copy_page(from, to);
    }

    fn release_page(&mut self, page: PageId) {
        self.cache.release_page(page);
    }

    fn embedding(&self, token: u32, vector: &mut [f32]) {
        self.weights.token_embeddings.read_row(token as usize, vector);
    }

    fn unembed(&mut self, hidden: &[f32]) -> Vec<f32> {
        self.scratch.residual.reshape(1, self.config.hidden);
        self.scratch.residual.row_mut(0).copy_from_slice(hidden);
        let mut logits = Vec::new();
        self.score(&mut logits);
        logits
    }
}

impl Decoder {
    /// Starts the residual stream from each token's embedding, and works out what its position does.
    fn embed(&mut self, batch: &[Span<'_>]) {
        let Self { config, weights, scratch, .. } = self;
        let positions: Vec<_> = batch.iter().flat_map(positions).collect();

        scratch.residual.reshape(positions.len(), config.hidden);
        for (row, &token) in batch.iter().flat_map(|span| span.tokens).enumerate() {
            let vector = scratch.residual.row_mut(row);
            weights.token_embeddings.read_row(token as usize, vector);
            vector.iter_mut().for_each(|value| *value *= config.embedding_scale);
        }
        if let Some(table) = &weights.position_embeddings {
            scratch.update.reshape(positions.len(), config.hidden);
            for (row, &position) in positions.iter().enumerate() {
                table.read_row(position, scratch.update.row_mut(row));
            }
            self.cpu.add(&mut scratch.residual, &scratch.update);
        }
        scratch.angles.resize_with(config.ropes.len(), Rows::default);
        for (rope, angles) in config.ropes.iter().zip(&mut scratch.angles) {
            rope.angles(&positions, angles);
        }
    }

    /// Makes each token's query, key and value, and stores the last two for later tokens to attend to.
    fn remember(&mut self, index: usize, runs: &[Run<'_>]) {
        let (cpu, layer) = (&mut self.cpu, &self.weights.layers[index]);
        let Scratch { residual, normed, queries, keys, values, angles, .. } = &mut self.scratch;

        cpu.normalize(&layer.attention_norm, residual, normed);
        project(cpu, normed, [(&layer.query, queries), (&layer.key, keys), (&layer.value, values)]);
        for (rows, norm) in [(queries, &layer.query_norm), (&mut *keys, &layer.key_norm)] {
            normalize_if_any(cpu, norm.as_ref(), rows);
            if let Some(rope) = self.config.layers[index].rope {
                cpu.rotate(rows, self.config.head_dim, &angles[rope]);
            }
        }
        cpu.store_kv(&mut self.cache, index, runs, keys, values);
    }

    /// Adds to each token what it gathers from those up to it.
    fn attend(&mut self, index: usize, runs: &[Run<'_>], watch: &Watch<'_>, output: &mut Output) {
        let (cpu, layer, config) = (&mut self.cpu, &self.weights.layers[index], &self.config.layers[index]);
        let Scratch { residual, queries, attended, update, .. } = &mut self.scratch;
        let (heads, scale, window) = (self.config.heads, config.attention_scale, config.window);

        watch.attention(index, &mut output.tapped, |observer| {
            let attention = Attention { layer: index, heads, scale, window };
            cpu.attend(&attention, &self.cache, runs, queries, attended, observer);
        });
        project(cpu, attended, [(&layer.attention_output, update)]);
        normalize_if_any(cpu, layer.attention_output_norm.as_ref(), update);
        cpu.add(residual, update);
    }

    /// Adds to each token what the layer makes of it alone.
    fn feed_forward(&mut self, index: usize) {
        let (cpu, layer) = (&mut self.cpu, &self.weights.layers[index]);
        let Scratch { residual, normed, update, feed_forward, .. } = &mut self.scratch;

        cpu.normalize(&layer.feed_forward_norm, residual, normed);
        layer.feed_forward.apply(cpu, self.config.activation, normed, feed_forward, update);
        normalize_if_any(cpu, layer.feed_forward_output_norm.as_ref(), update);
        cpu.add(residual, update);
    }

    /// Appends a logit for each token of the vocabulary, for each row of the residual stream.
    fn score(&mut self, output: &mut Vec<f32>) {
        let Scratch { residual, normed, logits, .. } = &mut self.scratch;
        self.cpu.normalize(&self.weights.final_norm, residual, normed);
        self.cpu.project(normed, [(self.weights.head(), logits)]);
        (0..logits.count()).for_each(|row| output.extend_from_slice(logits.row(row)));
    }

    /// Drops the rows that lie before each run's new first position.
    fn keep_from(&mut self, runs: &mut [Run<'_>], firsts: impl Iterator<Item = usize>) {
        let (mut kept, mut end) = (Vec::new(), 0);
        for (run, first) in runs.iter_mut().zip(firsts) {
            assert!(first >= run.positions.start, "a span asks for more logits than it has tokens");
            end += run.positions.len();
            run.positions.start = first;
            kept.extend(end - run.positions.len()..end);
        }
        self.scratch.residual.keep(&kept);
        self.scratch.queries.keep(&kept);
    }
}

fn positions(span: &Span<'_>) -> std::ops::Range<usize> {
    span.start..span.start + span.tokens.len()
}

/// The first position of a span whose logits or taps are wanted.
fn first_position_read(span: &Span<'_>) -> usize {
    let first_scored = positions(span).end - span.logit_rows;
    let watched = span.taps.filter(|taps| taps.positions.end > span.start);
    watched.map_or(first_scored, |taps| first_scored.min(taps.positions.start.max(span.start)))
}

fn normalize_if_any(cpu: &Cpu, norm: Option<&Norm>, rows: &mut Rows) {
    if let Some(norm) = norm {
        cpu.normalize_in_place(norm, rows);
    }
}
