//! Attention: each token's query is matched against the keys of those up to it, and gathers their values.

use pellucid_kernels::{Activation, Norm, Observer, Rows, Run};

use super::{Context, Scratch};
use crate::config::{AttentionConfig, Sharpening};
use crate::weights::{Linear, normalize_if_any};

pub(crate) struct Attention {
    pub config: AttentionConfig,
    /// The layer of the KV cache that it reads.
    pub cache_layer: usize,
    /// `[heads · head_dim, hidden]`, both.
    pub query: Linear,
    pub gate: Option<Linear>,
    pub query_norm: Option<Norm>,
    /// Unless it reads an earlier layer's.
    pub keys_and_values: Option<KeysAndValues>,
    /// `[heads]`
    pub sinks: Option<Vec<f32>>,
    /// `[hidden, heads · head_dim]`
    pub output: Linear,
}

pub(crate) struct KeysAndValues {
    /// `[kv_heads · head_dim, hidden]`, both. Without a matrix of their own, values start as the keys do.
    pub key: Linear,
    pub value: Option<Linear>,
    pub key_norm: Option<Norm>,
    pub value_norm: Option<Norm>,
}

impl Attention {
    /// Makes each token's query, key and value, and stores the last two for later tokens to attend to.
    pub(super) fn project_qkv(
        &self,
        Context { cpu, cache, runs, edits, scratch, .. }: Context<'_>,
        input: &Rows,
    ) {
        let Scratch { angles, carried: [queries, gates], spare: [keys, values, _], .. } = scratch;
        match &self.keys_and_values {
            Some(KeysAndValues { key, value: Some(value), .. }) => {
                edits.project(cpu, input, [(&self.query, queries), (key, keys), (value, values)]);
            }
            Some(KeysAndValues { key, .. }) => {
                edits.project(cpu, input, [(&self.query, queries), (key, keys)]);
                values.clone_from(keys);
            }
            None => edits.project(cpu, input, [(&self.query, queries)]),
        }
        if let Some(gate) = &self.gate {
            edits.project(cpu, input, [(gate, gates)]);
        }

        let normalize_and_rotate = |norm: &Option<Norm>, rows: &mut Rows| {
            normalize_if_any(cpu, norm.as_ref(), rows);
            if let Some(rope) = self.config.rope {
                cpu.rotate(rows, self.config.head_dim, &angles[rope]);
            }
        };
        normalize_and_rotate(&self.query_norm, queries);
        if let Some(sharpening) = self.config.sharpening {
            sharpen(sharpening, runs, queries);
        }
        if let Some(KeysAndValues { key_norm, value_norm, .. }) = &self.keys_and_values {
            normalize_and_rotate(key_norm, keys);
            normalize_if_any(cpu, value_norm.as_ref(), values);
            cpu.store_kv(cache, self.cache_layer, runs, keys, values);
        }
    }

    pub(super) fn attend(
        &self,
        context: Context<'_>,
        observer: Option<&dyn Observer>,
        at_heads: impl FnOnce(&mut Rows),
        output: &mut Rows,
    ) {
        let Context { cpu, cache, runs, edits, scratch, .. } = context;
        let Scratch { carried: [queries, gates], spare: [attended, ..], .. } = scratch;
        let (AttentionConfig { heads, scale, window, .. }, sinks) = (self.config, self.sinks.as_deref());
        let attention = pellucid_kernels::Attention { layer: self.cache_layer, heads, scale, window, sinks };
        cpu.attend(&attention, cache, runs, queries, attended, observer);
        if self.gate.is_some() {
            cpu.activate(Activation::Sigmoid, gates, None);
            cpu.multiply(attended, gates, 0);
        }
        at_heads(attended);
        edits.project(cpu, attended, [(&self.output, output)]);
    }
}

fn sharpen(Sharpening { strength, period }: Sharpening, runs: &[Run<'_>], queries: &mut Rows) {
    for (row, position) in runs.iter().flat_map(|run| run.positions.clone()).enumerate() {
        let factor = 1.0 + strength * libm::logf((1 + position / period) as f32);
        queries.row_mut(row).iter_mut().for_each(|value| *value *= factor);
    }
}
