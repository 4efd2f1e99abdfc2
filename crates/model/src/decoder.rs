//! The forward pass: embed, transform layer by layer, score every token.

use pellucid_kernels::{Activation, Cpu, KvCache, Rows, Run};

use crate::boundary::{Cache, Forward, ForwardOutput, Inspect, PageId, Shape, Span, StateId, Tapped};
use crate::config::Config;
use crate::intervention::{EditedRows, Site};
use crate::load::Summary;
use crate::mixers::{Context, StateRun, States};
use crate::taps::TappedRows;
use crate::weights::{Weights, normalize_if_any};
use crate::{feed_forward, mixers};

/// A decoder-only transformer of any supported family, with its KV pages, its states and its threads.
pub struct Decoder {
    pub(crate) config: Config,
    pub(crate) weights: Weights,
    pub(crate) cache: KvCache,
    pub(crate) states: States,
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
    /// `[layers · width]`: each layer's own embedding of the token, in a model that has those.
    per_layer: Rows,
    mixer: mixers::Scratch,
    feed_forward: feed_forward::Scratch,
    /// `[vocab]`
    logits: Rows,
}

/// Where a batch's spans reach into the pass: to change what is computed, and to copy it out.
struct Hooks<'a> {
    edits: EditedRows<'a>,
    taps: TappedRows<'a>,
    tapped: &'a mut Vec<(usize, Tapped)>,
}

impl<'a> Hooks<'a> {
    fn new(batch: &[Span<'a>], runs: &[Run<'_>], tapped: &'a mut Vec<(usize, Tapped)>) -> Self {
        Self { edits: EditedRows::new(batch, runs), taps: TappedRows::new(batch, runs), tapped }
    }

    /// Edits come first, so that a tap shows what the rest of the pass is given.
    fn visit(&mut self, layer: usize, site: Site, rows: &mut Rows) {
        self.edits.edit(layer, site, rows);
        self.taps.activations(layer, site, rows, self.tapped);
    }
}

impl Forward for Decoder {
    fn forward(&mut self, batch: &[Span<'_>], output: &mut ForwardOutput) {
        output.tapped.clear();
        let mut runs: Vec<_> =
            batch.iter().map(|span| Run { positions: positions(span), pages: span.pages }).collect();
        let mut hooks = Hooks::new(batch, &runs, &mut output.tapped);
        let mut states = if self.shape.state_bytes > 0 { self.states.check_out(batch) } else { Vec::new() };

        self.embed(batch, &hooks.edits);
        let last_to_cache = self.weights.layers.iter().rposition(|layer| layer.mixer.body.writes_cache());
        let layers = self.config.layers.len();
        for layer in 0..layers {
            hooks.taps.hidden(layer, &self.scratch.residual, hooks.tapped);
            self.extend_cache(layer, &runs, &mut states, &hooks.edits);
            if Some(layer) == last_to_cache {
                // From here on a token affects no other, so only those that somebody reads go on.
                self.keep_from(&mut runs, batch.iter().map(first_position_read));
                hooks = Hooks::new(batch, &runs, hooks.tapped);
            }
            self.mix(layer, &runs, &mut hooks);
            self.feed_forward(layer, &mut hooks);
            self.finish_layer(layer, &mut hooks);
        }
        self.states.check_in(states);
        hooks.taps.hidden(layers, &self.scratch.residual, hooks.tapped);

        self.keep_from(&mut runs, batch.iter().map(|span| positions(span).end - span.logit_rows));
        self.score(&mut output.logits);
    }

    fn shape(&self) -> &Shape {
        &self.shape
    }

    fn cache(&mut self) -> Option<&mut dyn Cache> {
        Some(self)
    }

    fn cpu(&self) -> Option<&Cpu> {
        Some(&self.cpu)
    }

    fn inspect(&mut self) -> Option<&mut dyn Inspect> {
        Some(self)
    }
}

impl Cache for Decoder {
    fn copy_page(&mut self, from: PageId, to: PageId) {
        self.cache.copy_page(from, to);
    }

    fn release_page(&mut self, page: PageId) {
        self.cache.release_page(page);
    }

    fn release_window(&mut self, page: PageId) {
        self.cache.release_window(page);
    }

    fn copy_state(&mut self, from: StateId, to: StateId) {
        self.states.copy(from, to);
    }

    fn release_state(&mut self, state: StateId) {
        self.states.release(state);
    }
}

impl Inspect for Decoder {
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
    fn embed(&mut self, batch: &[Span<'_>], edits: &EditedRows<'_>) {
        let Self { config, weights, scratch, .. } = self;
        let tokens: Vec<_> = batch.iter().flat_map(|span| span.tokens).copied().collect();
        let positions: Vec<_> = batch.iter().flat_map(positions).collect();

        scratch.residual.reshape(positions.len(), config.hidden);
        self.cpu.update_rows(&mut scratch.residual, |index, row| {
            weights.token_embeddings.read_row(tokens[index] as usize, row)
        });
        self.cpu.scale(&mut scratch.residual, config.embedding_scale);
        if let Some(embeddings) = &weights.per_layer_embeddings {
            embeddings.embed(
                &mut self.cpu,
                edits,
                &tokens,
                &scratch.residual,
                &mut scratch.update,
                &mut scratch.per_layer,
            );
        }
        if let Some(table) = &weights.position_embeddings {
            scratch.update.reshape(positions.len(), config.hidden);
            for (row, &position) in positions.iter().enumerate() {
                table.read_row(position, scratch.update.row_mut(row));
            }
            self.cpu.add(&mut scratch.residual, &scratch.update);
        }
        scratch.mixer.angles.resize_with(config.ropes.len(), Rows::default);
        for (rope, angles) in config.ropes.iter().zip(&mut scratch.mixer.angles) {
            rope.angles(&positions, angles);
        }
    }

    /// Caches what later tokens will need of each token in this layer.
    fn extend_cache(
        &mut self,
        layer: usize,
        runs: &[Run<'_>],
        states: &mut [StateRun],
        edits: &EditedRows<'_>,
    ) {
        let (cpu, block) = (&mut self.cpu, &self.weights.layers[layer].mixer);
        let Scratch { residual, normed, mixer: scratch, .. } = &mut self.scratch;

        cpu.normalize(&block.input_norm, residual, normed);
        block
            .body
            .extend_cache(Context { cpu, cache: &mut self.cache, runs, states, edits, scratch }, normed);
    }

    /// Adds to each token what it gathers from those up to it.
    fn mix(&mut self, layer: usize, runs: &[Run<'_>], hooks: &mut Hooks<'_>) {
        let (cpu, block) = (&mut self.cpu, &self.weights.layers[layer].mixer);
        let Scratch { residual, update, mixer: scratch, .. } = &mut self.scratch;

        let Hooks { edits, taps, tapped } = hooks;
        let at_heads = |heads: &mut Rows| {
            edits.edit(layer, Site::Heads, heads);
            taps.activations(layer, Site::Heads, heads, tapped);
        };
        let context = Context { cpu, cache: &mut self.cache, runs, states: &mut [], edits, scratch };
        let weights = taps.attention(layer, |observer| block.body.mix(context, observer, at_heads, update));
        tapped.extend(weights);
        normalize_if_any(cpu, block.output_norm.as_ref(), update);
        cpu.scale(update, self.config.residual_scale);
        hooks.visit(layer, Site::Mixer, update);
        cpu.add(residual, update);
    }

    /// Adds to each token what the layer makes of it alone.
    fn feed_forward(&mut self, layer: usize, hooks: &mut Hooks<'_>) {
        let (cpu, block) = (&mut self.cpu, &self.weights.layers[layer].feed_forward);
        let Scratch { residual, normed, update, feed_forward: scratch, .. } = &mut self.scratch;

        cpu.normalize(&block.input_norm, residual, normed);
        block.body.apply(cpu, &hooks.edits, residual, normed, scratch, update);
        normalize_if_any(cpu, block.output_norm.as_ref(), update);
        cpu.scale(update, self.config.residual_scale);
        hooks.visit(layer, Site::FeedForward, update);
        cpu.add(residual, update);
    }

    /// Adds the layer's own embedding of each token and scales the stream, in the families that do.
    fn finish_layer(&mut self, index: usize, hooks: &mut Hooks<'_>) {
        let (cpu, layer) = (&mut self.cpu, &self.weights.layers[index]);
        let Scratch { residual, normed, update, per_layer, .. } = &mut self.scratch;

        if let Some(input) = &layer.per_layer_input {
            input.apply(cpu, &hooks.edits, index, per_layer, residual, [normed, update]);
            cpu.add(residual, update);
        }
        cpu.scale(residual, layer.output_scale);
        hooks.visit(index, Site::Residual, residual);
    }

    /// Writes a logit for each token of the vocabulary, for each row of the residual stream.
    fn score(&mut self, output: &mut Vec<f32>) {
        let Scratch { residual, normed, logits, .. } = &mut self.scratch;
        self.cpu.normalize(&self.weights.final_norm, residual, normed);
        self.cpu.project(normed, [(self.weights.head(), logits)]);
        self.cpu.scale(logits, self.config.logit_scale);
        if let Some(cap) = self.config.logit_cap {
            self.cpu.activate(Activation::SoftCap(cap), logits, None);
        }
        self.cpu.flatten(logits, output);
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
        let Scratch { residual, per_layer, mixer, .. } = &mut self.scratch;
        let all = [residual, per_layer].into_iter().chain(&mut mixer.carried).chain(&mut mixer.angles);
        // Any that has another number of rows is not in use.
        all.filter(|rows| rows.count() == end).for_each(|rows| rows.keep(&kept));
    }
}

fn positions(span: &Span<'_>) -> std::ops::Range<usize> {
    span.start..span.start + span.tokens.len()
}

/// The first position of a span whose logits or taps are wanted.
fn first_position_read(span: &Span<'_>) -> usize {
    let first_scored = positions(span).end - span.logit_rows;
    let tapped = span.taps.filter(|taps| taps.positions.end > span.start);
    tapped.map_or(first_scored, |taps| first_scored.min(taps.positions.start.max(span.start)))
}
