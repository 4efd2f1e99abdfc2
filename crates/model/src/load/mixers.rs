//! Assembles a layer's mixer.

use pellucid_kernels::{DeltaRule, Norm, Rows};

use super::assemble::Assembler;
use super::slice::Order;
use crate::config::{
    AttentionConfig, DeltaNetNames, KvSource, MixerConfig, Projections, ShortConvolutionNames,
};
use crate::error::{ModelError, Result};
use crate::mixers::{Attention, DeltaNet, KeysAndValues, Mixer, ShortConvolution};

impl Assembler<'_> {
    pub fn mixer(&mut self, layer: usize) -> Result<Mixer> {
        Ok(match self.config.layers[layer].mixer {
            MixerConfig::Attention(config) => Mixer::Attention(self.attention(layer, config)?),
            MixerConfig::DeltaNet { rule, taps, names } => {
                Mixer::DeltaNet(self.delta_net(layer, rule, taps, self.pick(names))?)
            }
            MixerConfig::ShortConvolution { taps, has_bias, names } => {
                Mixer::ShortConvolution(self.short_convolution(layer, taps, has_bias, self.pick(names))?)
            }
        })
    }

    fn attention(&mut self, layer: usize, config: AttentionConfig) -> Result<Attention> {
        let (layout, parts, hidden) = (self.layout, self.config.parts, self.config.hidden);
        let AttentionConfig { heads, kv_heads, head_dim, gated, source, .. } = config;
        let query_heads = if gated { 2 * heads } else { heads };
        let [mut query, mut key, value] =
            self.projections(layout.qkv, [query_heads, kv_heads, kv_heads].map(|n| n * head_dim));
        if layout.interleaved_heads {
            if self.config.ropes.iter().any(|rope| 2 * rope.frequencies.len() != head_dim) {
                let what = "a Llama GGUF whose RoPE turns only part of a head";
                return Err(ModelError::unsupported(what, "use the model's safetensors"));
            }
            (query.order, key.order) = (Order::Interleaved { head_dim }, Order::Interleaved { head_dim });
        }
        let mut gate = None;
        if gated {
            let [queries, gates] = query.alternating(head_dim);
            (query, gate) = (queries, Some(gates));
        }
        let source_layer = if let KvSource::Layer(earlier) = source { earlier } else { layer };
        let has_own = source_layer == layer;
        if !has_own {
            // Some checkpoints hold them all the same.
            self.spare.extend(
                [key.name.clone(), value.name.clone(), self.prefix.clone() + layout.head_norms[1]]
                    .map(|part| part + "."),
            );
        }

        let query = self.linear(&query, parts.qkv_bias)?;
        let key = has_own.then(|| self.linear(&key, parts.qkv_bias)).transpose()?;
        let value =
            (source == KvSource::TwoMatrices).then(|| self.linear(&value, parts.qkv_bias)).transpose()?;
        let gate = gate.map(|gate| self.linear(&gate, parts.qkv_bias)).transpose()?;
        let query_norm = self.norm_if(parts.head_norms, layout.head_norms[0], head_dim)?;
        let key_norm = self.norm_if(parts.head_norms && has_own, layout.head_norms[1], head_dim)?;
        let value_norm = parts.value_norms.then(|| self.plain_norm(vec![1.0; head_dim]));
        let earlier = self.config.layers[..source_layer].iter().filter_map(|layer| layer.attention());
        Ok(Attention {
            config,
            cache_layer: earlier.filter(|attention| !matches!(attention.source, KvSource::Layer(_))).count(),
            query,
            gate,
            query_norm,
            keys_and_values: key.map(|key| KeysAndValues { key, value, key_norm, value_norm }),
            sinks: config.sinks.map(|name| self.vector(self.pick::<&str>(name), &[heads])).transpose()?,
            output: self
                .linear(&self.slice(layout.attention_output, hidden, heads * head_dim), parts.output_bias)?,
        })
    }

    fn delta_net(
        &mut self,
        layer: usize,
        rule: DeltaRule,
        taps: usize,
        names: &DeltaNetNames,
    ) -> Result<DeltaNet> {
        let (heads, width) = (rule.value_heads, rule.value_heads * rule.value_dim);
        let [qkv, gate] = self.projections(names.qkv_gate, [rule.channels(), width]);
        let [rate, decay] = self.projections(names.rate_decay, [heads; 2]);
        let mut decay_scale = self.vector(names.decay_scale, &[heads])?;
        if names.logarithmic_scale {
            decay_scale.iter_mut().for_each(|scale| *scale = -libm::expf(*scale));
        }
        let norm_weight = self.vector(names.norm, &[rule.value_dim])?;
        Ok(DeltaNet {
            rule: DeltaRule { heads_take_turns: names.heads_take_turns, ..rule },
            layer,
            qkv: self.linear(&qkv, false)?,
            gate: self.linear(&gate, false)?,
            // An error in these would build up in the state.
            rate: self.unquantized(&rate)?,
            decay: self.unquantized(&decay)?,
            decay_bias: self.vector(names.decay_bias, &[heads])?,
            decay_scale,
            convolution: self.convolution(names.convolution, rule.channels(), taps)?,
            norm: self.plain_norm(norm_weight),
            output: self.linear(&self.slice(names.output, self.config.hidden, width), false)?,
        })
    }

    fn short_convolution(
        &mut self,
        layer: usize,
        taps: usize,
        has_bias: bool,
        names: &ShortConvolutionNames,
    ) -> Result<ShortConvolution> {
        let hidden = self.config.hidden;
        let [input_gate, output_gate, value] = self.projections(Projections::Fused(names.input), [hidden; 3]);
        Ok(ShortConvolution {
            layer,
            input_gate: self.linear(&input_gate, has_bias)?,
            output_gate: self.linear(&output_gate, has_bias)?,
            value: self.linear(&value, has_bias)?,
            output: self.linear(&self.slice(names.output, hidden, hidden), has_bias)?,
            convolution: self.convolution(names.convolution, hidden, taps)?,
            bias: has_bias
                .then(|| self.vector(&format!("{}.bias", names.convolution), &[hidden]))
                .transpose()?,
        })
    }

    /// Stored as `[channels, taps]`, and turned so that a lane owns a channel.
    fn convolution(&mut self, name: &str, channels: usize, taps: usize) -> Result<Rows> {
        let (stored, mut rows) = (self.vector(name, &[channels, taps])?, Rows::default());
        rows.reshape(taps, channels);
        for (index, &weight) in stored.iter().enumerate() {
            rows.row_mut(index % taps)[index / taps] = weight;
        }
        Ok(rows)
    }

    pub fn plain_norm(&self, weight: Vec<f32>) -> Norm {
        Norm { weight, bias: None, epsilon: self.config.norm_epsilon }
    }
}
