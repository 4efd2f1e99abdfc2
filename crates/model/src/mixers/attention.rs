//! Attention: each token's query is matched against the keys of those up to it, and gathers their values.

use pellucid_kernels::{Norm, Observer, Rows};

use super::{Context, Scratch};
use crate::config::AttentionConfig;
use crate::weights::{Linear, normalize_if_any, project};

pub(crate) struct Attention {
    pub config: AttentionConfig,
    /// The layer of the KV cache that it uses.
    pub cache_layer: usize,
    /// `[heads · head_dim, hidden]`
    pub query: Linear,
    /// `[kv_heads · head_dim, hidden]`, both.
    pub key: Linear,
    pub value: Linear,
    pub query_norm: Option<Norm>,
    pub key_norm: Option<Norm>,
    /// `[hidden, heads · head_dim]`
    pub output: Linear,
}

impl Attention {
    /// Makes each token's query, key and value, and stores the last two for later tokens to attend to.
    pub(super) fn project_qkv(&self, Context { cpu, cache, runs, scratch }: Context<'_>, input: &Rows) {
        let Scratch { angles, carried: queries, spare: [keys, values] } = scratch;
        project(cpu, input, [(&self.query, queries), (&self.key, keys), (&self.value, values)]);
        for (rows, norm) in [(queries, &self.query_norm), (&mut *keys, &self.key_norm)] {
            normalize_if_any(cpu, norm.as_ref(), rows);
            if let Some(rope) = self.config.rope {
                cpu.rotate(rows, self.config.head_dim, &angles[rope]);
            }
        }
        cpu.store_kv(cache, self.cache_layer, runs, keys, values);
    }

    pub(super) fn attend(&self, context: Context<'_>, observer: Option<&dyn Observer>, output: &mut Rows) {
        let Context { cpu, cache, runs, scratch: Scratch { carried: queries, spare: [attended, _], .. } } =
            context;
        let AttentionConfig { heads, scale, window, .. } = self.config;
        let attention =
            pellucid_kernels::Attention { layer: self.cache_layer, heads, scale, window, sinks: None };
        cpu.attend(&attention, cache, runs, queries, attended, observer);
        project(cpu, attended, [(&self.output, output)]);
    }
}
