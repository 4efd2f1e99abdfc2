//! Finds each of a model's weights among a checkpoint's tensors.

use pellucid_kernels::{Matrix, Norm, Quantize};

use super::names;
use super::tensors::{Size, Slice, Tensors};
use crate::config::{Config, Layout};
use crate::error::{ModelError, Result};
use crate::weights::{Linear, Weights};

pub(super) struct Assembler<'a> {
    pub tensors: Tensors<'a>,
    pub config: &'a Config,
    quantize: Option<Quantize>,
    pub layout: &'a Layout,
    pub root: &'static str,
    /// What stands before the names of the part in hand: the root, and within a layer its name too.
    pub prefix: String,
    /// The share of the layers that one token passes through.
    pub active: Size,
    pub head: Size,
}

impl<'a> Assembler<'a> {
    pub fn new(tensors: Tensors<'a>, config: &'a Config, quantize: Option<Quantize>) -> Self {
        let layout = if tensors.checkpoint.gguf().is_some() { &config.gguf } else { &config.safetensors };
        let root = names::root(tensors.checkpoint, layout.final_norm);
        let (prefix, active, head) = Default::default();
        Self { tensors, config, quantize, layout, root, prefix, active, head }
    }

    pub fn weights(&mut self) -> Result<Weights> {
        let (config, layout, root) = (self.config, self.layout, self.root);
        let (tokens, head) =
            (format!("{root}{}", layout.tokens), names::head(self.tensors.checkpoint).to_owned());
        let (tokens_weight, head_weight) = (format!("{tokens}.weight"), format!("{head}.weight"));
        // A tied pair may be stored under either name or both. If the two differ, transformers unties them.
        let tied = config.parts.tied && self.tensors.start_alike([&tokens_weight, &head_weight])?;
        let under_head = tied && !self.tensors.has(&tokens_weight) && self.tensors.has(&head_weight);

        let positions = Slice::whole(format!("{root}{}", layout.positions), config.context, config.hidden);
        let token_embeddings = self.vocabulary_matrix(if under_head { head.clone() } else { tokens })?;
        let position_embeddings =
            config.ropes.is_empty().then(|| self.tensors.matrix(&positions, None)).transpose()?;
        let layers = (0..config.layers.len()).map(|index| self.layer(index)).collect::<Result<_>>()?;
        self.prefix = root.into();
        let final_norm = self.norm(layout.final_norm, config.hidden)?;
        let untied_head = (!tied).then(|| self.vocabulary_matrix(head)).transpose()?;
        self.refuse_leftovers([&tokens_weight, &head_weight])?;
        Ok(Weights { token_embeddings, position_embeddings, layers, final_norm, untied_head })
    }

    /// The embeddings or the head. These lose the most from four bits, so they get eight.
    fn vocabulary_matrix(&mut self, name: String) -> Result<Matrix> {
        let before = self.tensors.size;
        let slice = Slice::whole(name, self.config.vocab, self.config.hidden);
        let matrix = self.tensors.matrix(&slice, self.quantize.map(|_| Quantize::Q8_0))?;
        self.head = self.added_since(before);
        Ok(matrix)
    }

    pub fn linear(&mut self, slice: &Slice, needs_bias: bool) -> Result<Linear> {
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

    pub fn norm(&mut self, name: &str, len: usize) -> Result<Norm> {
        let (name, centred) = (format!("{}{name}", self.prefix), self.config.parts.layer_norms);
        let mut weight = self.tensors.vector(&format!("{name}.weight"), len)?;
        if self.layout.norms_less_one {
            weight.iter_mut().for_each(|weight| *weight += 1.0);
        }
        let bias = centred.then(|| self.tensors.vector(&format!("{name}.bias"), len)).transpose()?;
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
            .map_or(Ok(()), |name| Err(ModelError::mismatch(format!("{name:?} has no place in the model"))))
    }
}
