//! A decoder as an embedder, such as Qwen3-Embedding: its own forward pass, read at a tap after the last layer.

use pellucid_checkpoint::Checkpoint;
use pellucid_kernels::{KvType, Rows};

use super::{Pooling, Sequence};
use crate::boundary::{Cache, Forward, ForwardOutput, PAGE_TOKENS, PageId, Span, Tapped, Taps};
use crate::decoder::Decoder;
use crate::error::{ModelError, Result};
use crate::load::LoadOptions;

/// The most tokens of one text in a pass, which bounds the activations of a long one.
const CHUNK: usize = 512;
/// Pages past these give their memory back after a batch.
const PAGES_KEPT: PageId = 16;

pub(super) struct Causal {
    pub decoder: Decoder,
}

impl Causal {
    pub fn load(checkpoint: &Checkpoint, options: &LoadOptions) -> Result<Self> {
        // Keys and values last for one batch, so there is little to save by rounding them.
        let options = LoadOptions { kv: KvType::F32, headless: true, ..options.clone() };
        let decoder = Decoder::load(checkpoint, &options)?;
        if decoder.shape.state_bytes > 0 {
            return Err(ModelError::unsupported(
                "an embedder with recurrent layers",
                "choose one that only attends",
            ));
        }
        Ok(Self { decoder })
    }

    pub fn encode(&mut self, batch: &[Sequence<'_>], pooling: Pooling) -> Vec<Vec<f32>> {
        let (mut pages, mut taps, mut next_page) = (Vec::<Vec<PageId>>::new(), Vec::new(), 0);
        for Sequence { tokens, pooled_from, .. } in batch {
            let count = tokens.len().div_ceil(PAGE_TOKENS) as PageId;
            pages.push((next_page..next_page + count).collect());
            next_page += count;
            let first = if pooling == Pooling::Last { tokens.len() - 1 } else { *pooled_from };
            let hidden_depths = vec![self.decoder.shape.layers];
            taps.push(Taps { positions: first..tokens.len(), hidden_depths, ..Taps::default() });
        }

        let (mut streams, mut output) = (vec![Vec::new(); batch.len()], ForwardOutput::default());
        let longest = batch.iter().map(|sequence| sequence.tokens.len()).max().unwrap_or(0);
        for start in (0..longest).step_by(CHUNK) {
            let unfinished =
                Vec::from_iter((0..batch.len()).filter(|&text| batch[text].tokens.len() > start));
            let span = |&text: &usize| {
                let tokens = &batch[text].tokens[start..];
                let (tokens, taps) = (&tokens[..tokens.len().min(CHUNK)], &taps[text]);
                let taps = (taps.positions.start < start + tokens.len()).then_some(taps);
                Span { tokens, start, pages: &pages[text], taps, ..Span::default() }
            };
            self.decoder.forward(&Vec::from_iter(unfinished.iter().map(span)), &mut output);
            for (span, tapped) in output.tapped.drain(..) {
                if let Tapped::Hidden { vector, .. } = tapped {
                    streams[unfinished[span]].push(vector);
                }
            }
        }
        (PAGES_KEPT..next_page).for_each(|page| self.decoder.release_page(page));
        streams.iter().zip(batch).map(|(stream, text)| self.pool(stream, pooling, text.pooled_from)).collect()
    }

    fn pool(&self, stream: &[Vec<f32>], pooling: Pooling, position: usize) -> Vec<f32> {
        let mut rows = Rows::default();
        rows.reshape(stream.len(), self.decoder.shape.hidden);
        stream.iter().enumerate().for_each(|(row, vector)| rows.row_mut(row).copy_from_slice(vector));
        self.decoder.cpu.normalize_in_place(&self.decoder.weights.final_norm, &mut rows);
        pooling.pool(&Vec::from_iter((0..rows.count()).map(|row| rows.row(row))), position)
    }
}
