//! From a checkpoint to a [`Bert`].

use pellucid_checkpoint::Checkpoint;
use pellucid_kernels::{Norm, Quantize};
use pellucid_problem::Problem;

use super::slice::Slice;
use super::tensors::Tensors;
use super::{LoadOptions, NUMERICS_VERSION, available_memory, start_cpu};
use crate::encoder::bert::{Bert, Layer, Weights};
use crate::encoder::config::BertConfig;
use crate::error::{ModelError, Result};
use crate::weights::Linear;

/// What may stand before every name but the classifier's.
const ROOTS: [&str; 3] = ["", "bert.", "roberta."];

impl Bert {
    pub(crate) fn load(checkpoint: &Checkpoint, config: BertConfig, options: &LoadOptions) -> Result<Self> {
        checkpoint.require_weights()?;
        let cpu = start_cpu(options.isa, options.threads, &options.shared_threads)?;
        let has_embeddings =
            |root: &&str| checkpoint.tensor(&format!("{root}embeddings.word_embeddings.weight")).is_some();
        let root = ROOTS.into_iter().find(has_embeddings).unwrap_or_default();
        let assembler = |survey| {
            let tensors = Tensors::new(checkpoint, &cpu, survey);
            Assembler { tensors, config, quantize: options.quantize, root }
        };

        let mut survey = assembler(true);
        survey.weights()?;
        let needed = survey.tensors.size.bytes;
        if let Some(available) = available_memory().filter(|&available| needed > available) {
            let [needed, available] = [needed, available].map(|bytes| bytes as f64 / 1e9);
            let text =
                format!("this model needs {needed:.1} GB of memory, but {available:.1} GB is available");
            return Err(ModelError::Model(Problem::new(text).remedy("choose a smaller model")));
        }

        let mut assembler = assembler(false);
        let weights = assembler.weights()?;
        let mut hash = assembler.tensors.hash;
        hash.update(&config.identity());
        hash.update(&NUMERICS_VERSION.to_le_bytes());
        Ok(Self { config, weights, cpu, scratch: Default::default(), digest: hash.digest128() })
    }
}

struct Assembler<'a> {
    tensors: Tensors<'a>,
    config: BertConfig,
    quantize: Option<Quantize>,
    root: &'static str,
}

impl Assembler<'_> {
    fn weights(&mut self) -> Result<Weights> {
        let BertConfig { hidden, vocab, positions, token_types, layers, .. } = self.config;
        let root = self.root;
        let name = |part: &str| format!("{root}embeddings.{part}");
        let tokens = Slice::whole(name("word_embeddings"), vocab, hidden);
        let weights = Weights {
            tokens: self.tensors.matrix(&tokens, self.quantize.map(|_| Quantize::Q8_0))?,
            positions: self.tensors.vector(&name("position_embeddings.weight"), &[positions, hidden])?,
            token_types: self
                .tensors
                .vector(&name("token_type_embeddings.weight"), &[token_types, hidden])?,
            embedding_norm: self.norm(&name("LayerNorm"))?,
            layers: (0..layers).map(|index| self.layer(index)).collect::<Result<_>>()?,
            head: self.config.is_reranker.then(|| self.head()).transpose()?,
        };
        // Heads for other tasks may lie beside the layers, but an unused weight among them means another model.
        let (in_layers, tensors) = (format!("{root}encoder."), &self.tensors);
        let mut names = tensors.checkpoint.tensors().map(|tensor| tensor.name.as_str());
        match names.find(|name| name.starts_with(&in_layers) && !tensors.used.contains(name)) {
            Some(name) => Err(ModelError::mismatch(format!("{name:?} has no place in the model"))),
            None => Ok(weights),
        }
    }

    fn layer(&mut self, index: usize) -> Result<Layer> {
        let (BertConfig { hidden, intermediate, .. }, root, quantize) =
            (self.config, self.root, self.quantize);
        let name = |part: &str| format!("{root}encoder.layer.{index}.{part}");
        Ok(Layer {
            query: self.linear(name("attention.self.query"), [hidden, hidden], quantize)?,
            key: self.linear(name("attention.self.key"), [hidden, hidden], quantize)?,
            value: self.linear(name("attention.self.value"), [hidden, hidden], quantize)?,
            output: self.linear(name("attention.output.dense"), [hidden, hidden], quantize)?,
            attention_norm: self.norm(&name("attention.output.LayerNorm"))?,
            up: self.linear(name("intermediate.dense"), [intermediate, hidden], quantize)?,
            down: self.linear(name("output.dense"), [hidden, intermediate], quantize)?,
            feed_forward_norm: self.norm(&name("output.LayerNorm"))?,
        })
    }

    fn head(&mut self) -> Result<[Linear; 2]> {
        let hidden = self.config.hidden;
        let (dense, output) = match self.config.family {
            "bert" => (format!("{}pooler.dense", self.root), "classifier"),
            _ => ("classifier.dense".into(), "classifier.out_proj"),
        };
        Ok([self.linear(dense, [hidden, hidden], None)?, self.linear(output.into(), [1, hidden], None)?])
    }

    fn linear(
        &mut self,
        name: String,
        [rows, columns]: [usize; 2],
        quantize: Option<Quantize>,
    ) -> Result<Linear> {
        let slice = Slice::whole(name, rows, columns);
        Ok(Linear {
            id: 0,
            matrix: self.tensors.matrix(&slice, quantize)?,
            bias: Some(self.tensors.bias(&slice)?),
        })
    }

    /// The first BERTs kept TensorFlow's names.
    fn norm(&mut self, name: &str) -> Result<Norm> {
        let is_old = self.tensors.has(&format!("{name}.gamma"));
        let [weight, bias] = if is_old { ["gamma", "beta"] } else { ["weight", "bias"] };
        let mut vector = |part| self.tensors.vector(&format!("{name}.{part}"), &[self.config.hidden]);
        Ok(Norm { weight: vector(weight)?, bias: Some(vector(bias)?), epsilon: self.config.norm_epsilon })
    }
}
