//! BERT's forward pass, which is XLM-RoBERTa's too. Unlike a decoder's, a layer normalizes after it adds.

use pellucid_kernels::{Cpu, Matrix, Norm, Rows};

use super::config::BertConfig;
use super::{Pooling, Sequence};
use crate::weights::{Linear, project};

pub(crate) struct Bert {
    pub config: BertConfig,
    pub weights: Weights,
    pub cpu: Cpu,
    pub scratch: Scratch,
    pub digest: u128,
}

pub(crate) struct Weights {
    /// `[vocab, hidden]`
    pub tokens: Matrix,
    /// `[positions, hidden]`, one row after another.
    pub positions: Vec<f32>,
    /// `[token_types, hidden]`, likewise.
    pub token_types: Vec<f32>,
    pub embedding_norm: Norm,
    pub layers: Vec<Layer>,
    /// A reranker's: `[hidden, hidden]`, and after a `tanh`, `[1, hidden]`.
    pub head: Option<[Linear; 2]>,
}

pub(crate) struct Layer {
    /// `[hidden, hidden]`, all four.
    pub query: Linear,
    pub key: Linear,
    pub value: Linear,
    pub output: Linear,
    pub attention_norm: Norm,
    /// `[intermediate, hidden]`, and back.
    pub up: Linear,
    pub down: Linear,
    pub feed_forward_norm: Norm,
}

/// Activations, a row for each token of the batch.
#[derive(Default)]
pub(crate) struct Scratch {
    /// `[hidden]`
    stream: Rows,
    queries: Rows,
    keys: Rows,
    values: Rows,
    attended: Rows,
    update: Rows,
    /// `[intermediate]`
    inner: Rows,
}

impl Bert {
    pub fn encode(&mut self, batch: &[Sequence<'_>], pooling: Pooling) -> Vec<Vec<f32>> {
        let lengths: Vec<_> = batch.iter().map(|sequence| sequence.tokens.len()).collect();
        let (mut pooled, mut end) = (Vec::new(), 0);
        for sequence in batch {
            pooled.push(end + sequence.pooled_from..end + sequence.tokens.len());
            end += sequence.tokens.len();
        }

        self.embed(batch, end);
        for layer in 0..self.config.layers {
            self.attend(layer, &lengths);
            if layer + 1 == self.config.layers && pooling == Pooling::First {
                // From here on a token affects no other, so only the one that is read goes on.
                let firsts: Vec<_> = pooled.iter().map(|rows| rows.start).collect();
                self.scratch.stream.keep(&firsts);
                self.scratch.attended.keep(&firsts);
                pooled = (0..batch.len()).map(|row| row..row + 1).collect();
            }
            self.add_attended(layer);
            self.feed_forward(layer);
        }
        let output = self.classify();
        let pool = |(rows, sequence): (std::ops::Range<usize>, &Sequence<'_>)| {
            pooling.pool(&Vec::from_iter(rows.map(|row| output.row(row))), sequence.pooled_from)
        };
        pooled.into_iter().zip(batch).map(pool).collect()
    }

    /// Starts each token from the sum of its own embedding, its type's and its position's.
    fn embed(&mut self, batch: &[Sequence<'_>], rows: usize) {
        let Self { config, weights, cpu, scratch, .. } = self;
        let hidden = config.hidden;
        scratch.stream.reshape(rows, hidden);
        let tokens =
            batch.iter().flat_map(|text| (0..text.tokens.len()).map(move |position| (text, position)));
        for (row, (text, position)) in tokens.enumerate() {
            let row = scratch.stream.row_mut(row);
            weights.tokens.read_row(text.tokens[position] as usize, row);
            let token_type = usize::from(position >= text.second && config.token_types > 1);
            let of_type = &weights.token_types[token_type * hidden..][..hidden];
            let of_position = &weights.positions[(config.first_position + position) * hidden..][..hidden];
            for ((value, of_type), of_position) in row.iter_mut().zip(of_type).zip(of_position) {
                *value = *value + of_type + of_position;
            }
        }
        cpu.normalize_in_place(&weights.embedding_norm, &mut scratch.stream);
    }

    /// Gathers, for each token, from every token of its text.
    fn attend(&mut self, layer: usize, lengths: &[usize]) {
        let (cpu, layer) = (&mut self.cpu, &self.weights.layers[layer]);
        let Scratch { stream, queries, keys, values, attended, .. } = &mut self.scratch;
        project(cpu, stream, [(&layer.query, queries), (&layer.key, keys), (&layer.value, values)]);
        cpu.attend_bidirectionally(self.config.head_dim, lengths, [queries, keys, values], attended);
    }

    fn add_attended(&mut self, layer: usize) {
        let (cpu, layer) = (&mut self.cpu, &self.weights.layers[layer]);
        let Scratch { stream, attended, update, .. } = &mut self.scratch;
        project(cpu, attended, [(&layer.output, update)]);
        cpu.add(stream, update);
        cpu.normalize_in_place(&layer.attention_norm, stream);
    }

    fn feed_forward(&mut self, layer: usize) {
        let (cpu, layer) = (&mut self.cpu, &self.weights.layers[layer]);
        let Scratch { stream, inner, update, .. } = &mut self.scratch;
        project(cpu, stream, [(&layer.up, inner)]);
        cpu.activate(self.config.activation, inner, None);
        project(cpu, inner, [(&layer.down, update)]);
        cpu.add(stream, update);
        cpu.normalize_in_place(&layer.feed_forward_norm, stream);
    }

    /// A reranker's logit for each row, and in any other model the rows themselves.
    fn classify(&mut self) -> &Rows {
        let Scratch { stream, inner, update, .. } = &mut self.scratch;
        let Some([dense, output]) = &self.weights.head else { return stream };
        project(&mut self.cpu, stream, [(dense, inner)]);
        for row in 0..inner.count() {
            inner.row_mut(row).iter_mut().for_each(|value| *value = libm::tanhf(*value));
        }
        project(&mut self.cpu, inner, [(output, update)]);
        update
    }
}
