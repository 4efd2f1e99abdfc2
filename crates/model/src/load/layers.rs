//! Assembles a layer: its mixer and its feed-forward, each between its norms.

use pellucid_kernels::Norm;

use super::assemble::Assembler;
use super::tensors::{Order, Slice};
use crate::config::{AttentionConfig, ExpertsConfig, FeedForwardConfig, MixerConfig, MlpNames, Projections};
use crate::error::{ModelError, Result};
use crate::feed_forward::{Experts, FeedForward, Mlp};
use crate::mixers::{Attention, Mixer};
use crate::weights::{Block, Layer, Linear};

impl Assembler<'_> {
    pub fn layer(&mut self, index: usize) -> Result<Layer> {
        let (layout, config) = (self.layout, &self.config.layers[index]);
        self.prefix = format!("{}{}.{index}.", self.root, layout.layers);
        Ok(Layer {
            mixer: self.block(layout.mixer_norms, |this| match config.mixer {
                MixerConfig::Attention(config) => this.attention(index, config).map(Mixer::Attention),
            })?,
            feed_forward: self.block(layout.feed_forward_norms, |this| match config.feed_forward {
                FeedForwardConfig::Dense(width) => this.mlp(layout.mlp, width, None).map(FeedForward::Dense),
                FeedForwardConfig::Experts(config) => this.experts(config).map(FeedForward::Experts),
            })?,
        })
    }

    fn block<T>(&mut self, norms: [&str; 2], body: impl FnOnce(&mut Self) -> Result<T>) -> Result<Block<T>> {
        Ok(Block {
            input_norm: self.norm(norms[0], self.config.hidden)?,
            body: body(self)?,
            output_norm: self.norm_if(self.config.parts.output_norms, norms[1], self.config.hidden)?,
        })
    }

    fn attention(&mut self, index: usize, config: AttentionConfig) -> Result<Attention> {
        let (layout, parts, hidden) = (self.layout, self.config.parts, self.config.hidden);
        let AttentionConfig { heads, kv_heads, head_dim, .. } = config;
        let [mut query, mut key, value] =
            self.projections(layout.qkv, [heads, kv_heads, kv_heads].map(|n| n * head_dim));
        if layout.interleaved_heads {
            if self.config.ropes.iter().any(|rope| 2 * rope.frequencies.len() != head_dim) {
                let what = "a Llama GGUF whose RoPE turns only part of a head";
                return Err(ModelError::unsupported(what, "use the model's safetensors"));
            }
            (query.order, key.order) = (Order::Interleaved { head_dim }, Order::Interleaved { head_dim });
        }
        let output = self.slice(layout.attention_output, hidden, heads * head_dim);
        Ok(Attention {
            config,
            cache_layer: index,
            query: self.linear(&query, parts.qkv_bias)?,
            key: self.linear(&key, parts.qkv_bias)?,
            value: self.linear(&value, parts.qkv_bias)?,
            query_norm: self.norm_if(parts.head_norms, layout.head_norms[0], head_dim)?,
            key_norm: self.norm_if(parts.head_norms, layout.head_norms[1], head_dim)?,
            output: self.linear(&output, parts.output_bias)?,
        })
    }

    fn experts(&mut self, config: ExpertsConfig) -> Result<Experts> {
        // A near tie between experts is too easily tipped for the router to be quantized.
        let router = self.slice(self.layout.router, config.count, self.config.hidden);
        let router = Linear { matrix: self.tensors.matrix(&router, None)?, bias: None };
        let (mut experts, mut active) = (Vec::new(), self.active);
        for expert in 0..config.count {
            experts.push(self.mlp(self.layout.experts, config.intermediate, Some((expert, config.count)))?);
            if expert < config.active {
                active = self.active;
            }
        }
        self.active = active;
        Ok(Experts { config, router, experts })
    }

    /// `expert` gives its index and the number of experts, if it is one.
    fn mlp(&mut self, names: MlpNames, width: usize, expert: Option<(usize, usize)>) -> Result<Mlp> {
        let parts = self.config.parts;
        let gate_rows = if parts.ungated { 0 } else { width };
        let [gate, up] = self.projections(names.gate_up, [gate_rows, width]);
        let down = self.slice(names.down, self.config.hidden, width);
        let mut linear = |slice: Slice| match expert {
            Some((index, count)) => self.linear(&slice.of_expert(index, count), parts.mlp_bias),
            None => self.linear(&slice, parts.mlp_bias),
        };
        let gate = (!parts.ungated).then(|| linear(gate)).transpose()?;
        Ok(Mlp { gate, up: linear(up)?, down: linear(down)?, activation: self.config.activation })
    }

    /// Matrices of so many rows each, which read the residual stream.
    fn projections<const N: usize>(&self, names: Projections<N>, rows: [usize; N]) -> [Slice; N] {
        std::array::from_fn(|index| match names {
            Projections::Apart(names) => self.slice(names[index], rows[index], self.config.hidden),
            Projections::Fused(name) => {
                let first = rows[..index].iter().sum();
                Slice {
                    rows: first..first + rows[index],
                    ..self.slice(name, rows.iter().sum(), self.config.hidden)
                }
            }
        })
    }

    fn slice(&self, name: &str, rows: usize, columns: usize) -> Slice {
        let order = if self.layout.transposed { Order::Transposed } else { Order::Plain };
        Slice { order, ..Slice::whole(format!("{}{name}", self.prefix), rows, columns) }
    }

    fn norm_if(&mut self, present: bool, name: &str, len: usize) -> Result<Option<Norm>> {
        present.then(|| self.norm(name, len)).transpose()
    }
}
