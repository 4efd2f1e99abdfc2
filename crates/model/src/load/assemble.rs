//! Finds each of a model's weights among a checkpoint's tensors.

use pellucid_kernels::{Matrix, Norm, Quantize};

use super::names;
use super::slice::Slice;
use super::tensors::{Size, Tensors};
use crate::config::{Config, Layout, PerFormat, PerLayerNames, Projections};
use crate::error::{ModelError, Result};
use crate::per_layer::{PerLayerEmbeddings, PerLayerInput};
use crate::weights::{Block, Layer, Linear, Weights};

pub(super) struct Assembler<'a> {
    pub tensors: Tensors<'a>,
    pub config: &'a Config,
    quantize: Option<Quantize>,
    pub layout: &'a Layout,
    root: &'static str,
    /// What stands before the names of the part in hand: the root, and within a layer its name too.
    pub prefix: String,
    /// How the names of tensors start that may be there, though nothing uses them.
    pub spare: Vec<String>,
    /// The share of the layers that one token passes through.
    pub active: Size,
    pub head: Size,
    /// Where each [`Linear`] was found, by its id.
    pub linears: Vec<Slice>,
}

impl<'a> Assembler<'a> {
    pub fn new(tensors: Tensors<'a>, config: &'a Config, quantize: Option<Quantize>) -> Self {
        let layout = if tensors.checkpoint.gguf().is_some() { &config.gguf } else { &config.safetensors };
        let root = names::root(tensors.checkpoint, layout.final_norm);
        let draft_layers = config.layers.len()..config.layers.len() + config.draft_layers;
        let spare = draft_layers.map(|index| format!("{root}{}.{index}.", layout.layers)).collect();
        let (active, head) = Default::default();
        Self {
            tensors,
            config,
            quantize,
            layout,
            root,
            prefix: root.into(),
            spare,
            active,
            head,
            linears: Vec::new(),
        }
    }

    pub fn weights(&mut self) -> Result<Weights> {
        let (config, layout, root) = (self.config, self.layout, self.root);
        let (tokens, head) =
            (format!("{root}{}", layout.tokens), names::head(self.tensors.checkpoint).to_owned());
        let (tokens_weight, head_weight) = (format!("{tokens}.weight"), format!("{head}.weight"));
        // A tied pair may be stored under either name or both. If the two differ, transformers unties them.
        let tied = config.parts.tied && self.tensors.start_alike([&tokens_weight, &head_weight])?;
        let under_head = tied && !self.tensors.has(&tokens_weight) && self.tensors.has(&head_weight);

        let per_layer_embeddings = config
            .per_layer
            .map(|(width, names)| self.per_layer_embeddings(width, self.pick(names)))
            .transpose()?;
        let positions = Slice::whole(format!("{root}{}", layout.positions), config.context, config.hidden);
        let token_embeddings =
            self.vocabulary_matrix(if under_head { head.clone() } else { tokens }, config.hidden)?;
        let position_embeddings =
            config.ropes.is_empty().then(|| self.tensors.matrix(&positions, None)).transpose()?;
        let layers = (0..config.layers.len()).map(|index| self.layer(index)).collect::<Result<_>>()?;
        self.prefix = root.into();
        let final_norm = self.norm(layout.final_norm, config.hidden)?;
        let untied_head = (!tied).then(|| self.vocabulary_matrix(head, config.hidden)).transpose()?;
        if !self.tensors.names_only {
            self.refuse_leftovers([&tokens_weight, &head_weight])?;
        }
        Ok(Weights {
            token_embeddings,
            position_embeddings,
            per_layer_embeddings,
            layers,
            final_norm,
            untied_head,
        })
    }

    /// An embedding table or the head, which comes last. These lose the most from four bits, so they get eight.
    fn vocabulary_matrix(&mut self, name: String, width: usize) -> Result<Matrix> {
        let before = self.tensors.size;
        let slice = Slice::whole(name, self.config.vocab, width);
        let matrix = self.tensors.matrix(&slice, self.quantize.map(|_| Quantize::Q8_0))?;
        self.head = self.added_since(before);
        Ok(matrix)
    }

    fn layer(&mut self, index: usize) -> Result<Layer> {
        let layout = self.layout;
        self.prefix = format!("{}{}.{index}.", self.root, layout.layers);
        let per_layer = self.config.per_layer.map(|(width, names)| (width, self.pick(names)));
        let output_scale = layout.output_scale.filter(|name| self.has(name));
        Ok(Layer {
            mixer: self.block(layout.mixer_norms, |this| this.mixer(index))?,
            feed_forward: self.block(layout.feed_forward_norms, |this| this.feed_forward(index))?,
            per_layer_input: per_layer
                .map(|(width, names)| self.per_layer_input(width, names))
                .transpose()?,
            output_scale: output_scale
                .map(|name| self.vector(name, &[1]))
                .transpose()?
                .map_or(1.0, |scale| scale[0]),
        })
    }

    fn block<T>(&mut self, norms: [&str; 2], body: impl FnOnce(&mut Self) -> Result<T>) -> Result<Block<T>> {
        Ok(Block {
            input_norm: self.norm(norms[0], self.config.hidden)?,
            body: body(self)?,
            output_norm: self.norm_if(self.config.parts.output_norms, norms[1], self.config.hidden)?,
        })
    }

    fn per_layer_embeddings(&mut self, width: usize, names: &PerLayerNames) -> Result<PerLayerEmbeddings> {
        let all_layers = self.config.layers.len() * width;
        Ok(PerLayerEmbeddings {
            table: self.vocabulary_matrix(self.prefix.clone() + names.table, all_layers)?,
            projection: self.linear(&self.slice(names.projection, all_layers, self.config.hidden), false)?,
            norm: self.norm(names.norm, width)?,
        })
    }

    fn per_layer_input(&mut self, width: usize, names: &PerLayerNames) -> Result<PerLayerInput> {
        let hidden = self.config.hidden;
        Ok(PerLayerInput {
            gate: self.linear(&self.slice(names.layer_gate, width, hidden), false)?,
            activation: self.config.activation,
            projection: self.linear(&self.slice(names.layer_projection, hidden, width), false)?,
            norm: self.norm(names.layer_norm, hidden)?,
        })
    }

    pub fn pick<T>(&self, names: &'static PerFormat<T>) -> &'static T {
        if self.tensors.checkpoint.gguf().is_some() { &names.gguf } else { &names.safetensors }
    }

    /// Whether the part in hand has weights of this name.
    pub fn has(&self, name: &str) -> bool {
        self.tensors.has(&self.tensors.weight_of(&format!("{}{name}", self.prefix)))
    }

    /// Matrices of so many rows each, which read the residual stream.
    pub fn projections<const N: usize>(&self, names: Projections<N>, rows: [usize; N]) -> [Slice; N] {
        let whole = |name| self.slice(name, rows.iter().sum(), self.config.hidden);
        let part = |name, index: usize| Slice {
            first: rows[..index].iter().sum(),
            count: rows[index],
            ..whole(name)
        };
        std::array::from_fn(|index| match names {
            Projections::Fused(name) => part(name, index),
            Projections::Either(_, name) if self.has(name) => part(name, index),
            Projections::Apart(names) | Projections::Either(names, _) => {
                self.slice(names[index], rows[index], self.config.hidden)
            }
            Projections::Alternating(name) => whole(name).alternating(1)[index].clone(),
        })
    }

    pub fn slice(&self, name: &str, rows: usize, columns: usize) -> Slice {
        Slice {
            transposed: self.layout.transposed,
            ..Slice::whole(format!("{}{name}", self.prefix), rows, columns)
        }
    }

    pub fn linear(&mut self, slice: &Slice, needs_bias: bool) -> Result<Linear> {
        let before = self.tensors.size;
        let linear = self.linear_as(self.quantize, slice, needs_bias)?;
        let added = self.added_since(before);
        self.active = self.active.zip(added, |a, b| a + b);
        Ok(linear)
    }

    /// A small matrix, which stays as it is stored.
    pub fn unquantized(&mut self, slice: &Slice) -> Result<Linear> {
        self.linear_as(None, slice, false)
    }

    fn linear_as(&mut self, quantize: Option<Quantize>, slice: &Slice, needs_bias: bool) -> Result<Linear> {
        let matrix = self.tensors.matrix(slice, quantize)?;
        let has_bias = self.tensors.has(&self.tensors.bias_of(&slice.name));
        let bias = (needs_bias || has_bias).then(|| self.tensors.bias(slice)).transpose()?;
        self.linears.push(slice.clone());
        Ok(Linear { id: self.linears.len() - 1, matrix, bias: bias.map(|bias| self.counted(bias)) })
    }

    pub fn vector(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let name = format!("{}{name}", self.prefix);
        let name = if name.ends_with(".bias") { name } else { self.tensors.weight_of(&name) };
        self.tensors.vector(&name, shape).map(|vector| self.counted(vector))
    }

    pub fn norm(&mut self, name: &str, len: usize) -> Result<Norm> {
        let mut weight = self.vector(name, &[len])?;
        if self.layout.norms_less_one {
            weight.iter_mut().for_each(|weight| *weight += 1.0);
        }
        let bias = self
            .config
            .parts
            .layer_norms
            .then(|| self.vector(&format!("{name}.bias"), &[len]))
            .transpose()?;
        Ok(Norm { weight, bias, epsilon: self.config.norm_epsilon })
    }

    pub fn norm_if(&mut self, present: bool, name: &str, len: usize) -> Result<Option<Norm>> {
        present.then(|| self.norm(name, len)).transpose()
    }

    fn counted(&mut self, vector: Vec<f32>) -> Vec<f32> {
        self.tensors.count(vector.len(), size_of_val(&vector[..]));
        vector
    }

    fn added_since(&self, before: Size) -> Size {
        self.tensors.size.zip(before, |a, b| a - b)
    }

    /// A weight that nothing uses means that we would be running some other model than the file's.
    fn refuse_leftovers(&self, tied_copies: [&str; 2]) -> Result<()> {
        let mut names = self.tensors.checkpoint.tensors().map(|tensor| tensor.name.as_str());
        let is_spare =
            |name: &str| names::is_spare(name) || self.spare.iter().any(|start| name.starts_with(start));
        match names
            .find(|name| !self.tensors.used.contains(name) && !tied_copies.contains(name) && !is_spare(name))
        {
            Some(name) => Err(ModelError::mismatch(format!("{name:?} has no place in the model"))),
            None => Ok(()),
        }
    }
}
