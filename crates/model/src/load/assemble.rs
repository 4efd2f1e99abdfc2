//! Finds each of a model's weights among a checkpoint's tensors.

use pellucid_kernels::{Matrix, Norm, Quantize};

use super::names::{self, Names};
use super::tensors::{Order, Size, Slice, Tensors};
use crate::config::{Config, ExpertsConfig, LayerConfig};
use crate::error::{ModelError, Result};
use crate::weights::{Experts, FeedForward, Layer, Linear, Mlp, Weights};

pub(super) struct Assembler<'a, 'c> {
    pub tensors: Tensors<'a>,
    config: &'c Config,
    quantize: Option<Quantize>,
    names: Names,
    root: &'static str,
    gguf: bool,
    /// The share of the layers that one token passes through.
    pub active: Size,
    pub head: Size,
}

impl<'a, 'c> Assembler<'a, 'c> {
    pub fn new(tensors: Tensors<'a>, config: &'c Config, quantize: Option<Quantize>) -> Self {
        let names = Names::of(tensors.checkpoint, config.parts);
        let (root, gguf) = (names.root(tensors.checkpoint), tensors.checkpoint.gguf().is_some());
        Self { tensors, config, quantize, names, root, gguf, active: Size::default(), head: Size::default() }
    }

    pub fn weights(&mut self) -> Result<Weights> {
        let (config, names, root) = (self.config, self.names, self.root);
        let (tokens, head) =
            (format!("{root}{}", names.tokens), names::head(self.tensors.checkpoint).to_owned());
        let (tokens_weight, head_weight) = (format!("{tokens}.weight"), format!("{head}.weight"));
        // A tied pair may be stored under either name or both. If the two differ, transformers unties them.
        let tied = config.parts.tied && self.tensors.start_alike([&tokens_weight, &head_weight])?;
        let under_head = tied && !self.tensors.has(&tokens_weight) && self.tensors.has(&head_weight);

        let positions = Slice::whole(format!("{root}{}", names.positions), config.context, config.hidden);
        let weights = Weights {
            token_embeddings: self.vocabulary_matrix(if under_head { head.clone() } else { tokens })?,
            position_embeddings: config
                .ropes
                .is_empty()
                .then(|| self.tensors.matrix(&positions, None))
                .transpose()?,
            layers: config
                .layers
                .iter()
                .enumerate()
                .map(|(i, layer)| self.layer(i, layer))
                .collect::<Result<_>>()?,
            final_norm: self.norm(&format!("{root}{}", names.final_norm), config.hidden)?,
            untied_head: (!tied).then(|| self.vocabulary_matrix(head.clone())).transpose()?,
        };
        self.refuse_leftovers([&tokens_weight, &head_weight])?;
        Ok(weights)
    }

    /// The embeddings or the head. These lose the most from four bits, so they get eight.
    fn vocabulary_matrix(&mut self, name: String) -> Result<Matrix> {
        let before = self.tensors.size;
        let slice = Slice::whole(name, self.config.vocab, self.config.hidden);
        let matrix = self.tensors.matrix(&slice, self.quantize.map(|_| Quantize::Q8_0))?;
        self.head = self.added_since(before);
        Ok(matrix)
    }

    fn layer(&mut self, index: usize, layer: &LayerConfig) -> Result<Layer> {
        let (names, &Config { hidden, heads, kv_heads, head_dim, parts, .. }) = (self.names, self.config);
        let prefix = format!("{}{}.{index}.", self.root, names.layers);
        let at = |name: &str| format!("{prefix}{name}");

        let (query_rows, kv_rows) = (heads * head_dim, kv_heads * head_dim);
        let rows = [query_rows, kv_rows, kv_rows];
        let [mut query, mut key, value] = match parts.fused {
            true => self.fused(&at(names.fused_qkv), rows, hidden),
            false => [0, 1, 2].map(|i| self.slice(at(names.qkv[i]), rows[i], hidden)),
        };
        if self.gguf && parts.interleaved_in_gguf {
            if self.config.ropes.iter().any(|rope| 2 * rope.frequencies.len() != head_dim) {
                let remedy = "use the model's safetensors";
                return Err(ModelError::unsupported(
                    "a Llama GGUF whose RoPE turns only part of a head",
                    remedy,
                ));
            }
            (query.order, key.order) = (Order::Interleaved { head_dim }, Order::Interleaved { head_dim });
        }
        let output = self.slice(at(names.attention_output), hidden, query_rows);
        let norm_if = |this: &mut Self, present: bool, name, len| {
            present.then(|| this.norm(&at(name), len)).transpose()
        };
        Ok(Layer {
            attention_norm: self.norm(&at(names.attention_norm), hidden)?,
            query: self.linear(&query, parts.attention_bias)?,
            key: self.linear(&key, parts.attention_bias)?,
            value: self.linear(&value, parts.attention_bias)?,
            query_norm: norm_if(self, parts.head_norms, names.query_norm, head_dim)?,
            key_norm: norm_if(self, parts.head_norms, names.key_norm, head_dim)?,
            attention_output: self.linear(&output, parts.gpt2)?,
            attention_output_norm: norm_if(self, parts.output_norms, names.attention_output_norm, hidden)?,
            feed_forward_norm: self.norm(&at(names.feed_forward_norm), hidden)?,
            feed_forward: match layer.experts {
                Some(experts) => FeedForward::Experts(self.experts(&prefix, experts)?),
                None => FeedForward::Dense(self.dense(&prefix)?),
            },
            feed_forward_output_norm: norm_if(
                self,
                parts.output_norms,
                names.feed_forward_output_norm,
                hidden,
            )?,
        })
    }

    fn dense(&mut self, prefix: &str) -> Result<Mlp> {
        let Config { hidden, intermediate, parts, .. } = *self.config;
        let [mut gate, mut up, down] =
            self.mlp_slices(intermediate, |i| format!("{prefix}{}", self.names.gate_up_down[i]));
        if parts.fused && !parts.gpt2 {
            [gate, up] =
                self.fused(&format!("{prefix}{}", self.names.fused_gate_up), [intermediate; 2], hidden);
        }
        self.mlp([gate, up, down])
    }

    fn experts(&mut self, prefix: &str, config: ExpertsConfig) -> Result<Experts> {
        // A near tie between experts is too easily tipped for the router to be quantized.
        let router = Slice::whole(format!("{prefix}{}", self.names.router), config.count, self.config.hidden);
        let router = Linear { matrix: self.tensors.matrix(&router, None)?, bias: None };
        let mut experts = Vec::new();
        let mut active = self.active;
        for expert in 0..config.count {
            let slices = if self.gguf {
                // GGUF stacks all experts' matrices in one tensor.
                let name = |i: usize| format!("{prefix}{}_exps", self.names.gate_up_down[i]);
                self.mlp_slices(config.intermediate, name).map(|mut slice| {
                    slice.rows = expert * slice.shape[0]..(expert + 1) * slice.shape[0];
                    slice.shape.insert(0, config.count);
                    slice
                })
            } else {
                let name =
                    |i: usize| format!("{prefix}mlp.experts.{expert}.{}_proj", ["gate", "up", "down"][i]);
                self.mlp_slices(config.intermediate, name)
            };
            experts.push(self.mlp(slices)?);
            if expert < config.active {
                active = self.active;
            }
        }
        self.active = active;
        Ok(Experts { config, router, experts })
    }

    fn mlp_slices(&self, intermediate: usize, name: impl Fn(usize) -> String) -> [Slice; 3] {
        let hidden = self.config.hidden;
        let widening = |i| self.slice(name(i), intermediate, hidden);
        [widening(0), widening(1), self.slice(name(2), hidden, intermediate)]
    }

    fn mlp(&mut self, [gate, up, down]: [Slice; 3]) -> Result<Mlp> {
        let parts = self.config.parts;
        Ok(Mlp {
            gate: (!parts.gpt2).then(|| self.linear(&gate, parts.mlp_bias)).transpose()?,
            up: self.linear(&up, parts.mlp_bias)?,
            down: self.linear(&down, parts.mlp_bias)?,
        })
    }

    fn slice(&self, name: String, rows: usize, columns: usize) -> Slice {
        let order = if self.config.parts.gpt2 && !self.gguf { Order::Transposed } else { Order::Plain };
        Slice { order, ..Slice::whole(name, rows, columns) }
    }

    /// The matrices that lie one after another in a tensor.
    fn fused<const N: usize>(&self, name: &str, rows: [usize; N], columns: usize) -> [Slice; N] {
        let whole = self.slice(name.to_owned(), rows.iter().sum(), columns);
        let mut end = 0;
        rows.map(|rows| {
            end += rows;
            Slice { rows: end - rows..end, ..whole.clone() }
        })
    }

    fn linear(&mut self, slice: &Slice, needs_bias: bool) -> Result<Linear> {
        let before = self.tensors.size;
        let matrix = self.tensors.matrix(slice, self.quantize)?;
        let has_bias = slice.shape.len() == 2 && self.tensors.has(&format!("{}.bias", slice.name));
        let bias = (needs_bias || has_bias).then(|| self.tensors.bias(slice)).transpose()?;
        self.count_vectors(&bias);
        let added = self.added_since(before);
        self.active =
            Size { values: self.active.values + added.values, bytes: self.active.bytes + added.bytes };
        Ok(Linear { matrix, bias })
    }

    fn norm(&mut self, name: &str, len: usize) -> Result<Norm> {
        let parts = self.config.parts;
        let mut weight = self.tensors.vector(&format!("{name}.weight"), len)?;
        if parts.norms_less_one && !self.gguf {
            weight.iter_mut().for_each(|weight| *weight += 1.0);
        }
        let bias = parts.gpt2.then(|| self.tensors.vector(&format!("{name}.bias"), len)).transpose()?;
        self.count_vectors(bias.iter().chain([&weight]));
        Ok(Norm { weight, bias, epsilon: self.config.norm_epsilon })
    }

    fn count_vectors<'v>(&mut self, vectors: impl IntoIterator<Item = &'v Vec<f32>>) {
        vectors.into_iter().for_each(|vector| self.tensors.count(vector.len(), size_of_val(&vector[..])));
    }

    fn added_since(&self, before: Size) -> Size {
        Size {
            values: self.tensors.size.values - before.values,
            bytes: self.tensors.size.bytes - before.bytes,
        }
    }

    /// A weight that nothing uses means that we would be running some other model than the file's.
    fn refuse_leftovers(&self, tied_copies: [&str; 2]) -> Result<()> {
        let mut names = self.tensors.checkpoint.tensors().map(|tensor| tensor.name.as_str());
        let is_leftover = |name: &&str| {
            !self.tensors.used.contains(name) && !tied_copies.contains(name) && !names::is_spare(name)
        };
        let leftover = names.find(is_leftover);
        leftover
            .map_or(Ok(()), |name| Err(ModelError::Mismatch(format!("{name:?} has no place in the model"))))
    }
}
