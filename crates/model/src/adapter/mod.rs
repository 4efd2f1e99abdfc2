//! LoRA adapters, from a PEFT folder or a GGUF file. They stay beside the packed weights, and are never merged.

mod gguf;
mod peft;

use std::collections::BTreeMap;
use std::fmt;

use pellucid_checkpoint::{Checkpoint, TensorInfo};
use pellucid_kernels::{Arena, LowRank, Precision};
use pellucid_problem::Problem;
use xxhash_rust::xxh3::Xxh3;

use crate::decoder::Decoder;
use crate::error::{ModelError, Result};
use crate::load::{self, Slice};
use crate::mixers::Mixer;
use crate::weights::Linear;

const MERGE: &str = "merge it into its base model, with PEFT's `merge_and_unload`";

/// A LoRA, packed for one model.
pub struct Adapter {
    /// By [`Linear::id`].
    pairs: Vec<Option<LowRank>>,
    digest: u128,
}

/// One module's part of an adapter's file. `a` is `[rank, inputs]`, and `b` is `[outputs, rank]`.
struct Pair<'a> {
    a: &'a TensorInfo,
    b: &'a TensorInfo,
    scale: f32,
}

impl Adapter {
    /// A hash of its values, and of the places where they apply.
    pub fn digest(&self) -> u128 {
        self.digest
    }

    pub(crate) fn beside(&self, linear: &Linear) -> Option<&LowRank> {
        self.pairs[linear.id].as_ref()
    }
}

impl fmt::Debug for Adapter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Adapter").field("digest", &self.digest).finish_non_exhaustive()
    }
}

impl Decoder {
    /// Reads an adapter for this model, which was loaded from `base`. The two may differ in format.
    pub fn load_adapter(&self, adapter: &Checkpoint, base: &Checkpoint) -> Result<Adapter> {
        let modules = match adapter.gguf() {
            Some(metadata) => gguf::pairs(adapter, metadata)?,
            None => peft::pairs(adapter)?,
        };
        if modules.is_empty() {
            return Err(refusal(adapter, "it has no LoRA matrices for a text model", "check the file"));
        }
        let slices = load::linear_slices(&self.config, adapter, &self.cpu)?;
        let is_routed = |slice: &Slice| slice.stack.is_some() || slice.name.contains("experts.");
        let pair_of =
            |slice: &Slice| modules.get(load::without_root(&slice.name)).filter(|_| !is_routed(slice));
        let has_place = |module: &&String| {
            slices.iter().any(|slice| load::without_root(&slice.name) == *module && !is_routed(slice))
        };
        if let Some(module) = modules.keys().find(|module| !has_place(module)) {
            return Err(misplaced(adapter, module));
        }
        if adapter.gguf().is_some() != base.gguf().is_some()
            && let Some(id) = self.reordered_by_gguf().find(|&id| pair_of(&slices[id]).is_some())
        {
            let fault = format!("GGUF and safetensors order the heads of {:?} differently", slices[id].name);
            return Err(refusal(adapter, &fault, "give the model and the adapter in the same format"));
        }

        // Quantized weights meet 8-bit activations, whose rounding is far coarser than this.
        let is_quantized = self.summary.active_narrow_integers + self.summary.active_wide_integers > 0;
        let precision = if is_quantized { Precision::Half } else { Precision::Exact };
        let (mut pairs, mut arena, mut hash) = (Vec::new(), Arena::default(), Xxh3::new());
        for (id, slice) in slices.iter().enumerate() {
            let Some(pair) = pair_of(slice) else {
                pairs.push(None);
                continue;
            };
            let (a, b, rank) = pair.read(adapter, slice)?;
            hash.update(format!("{id} {rank}").as_bytes());
            a.iter().chain(&b).chain([&pair.scale]).for_each(|value| hash.update(&value.to_le_bytes()));
            pairs.push(Some(LowRank::pack(&mut arena, &a, &b, rank, pair.scale, precision)));
        }
        Ok(Adapter { pairs, digest: hash.digest128() })
    }

    /// The matrices of DeltaNet layers in which several value heads share a key head.
    fn reordered_by_gguf(&self) -> impl Iterator<Item = usize> {
        let of_layer = |layer: &crate::weights::Layer| match &layer.mixer.body {
            Mixer::DeltaNet(net) if net.rule.value_heads != net.rule.key_heads => {
                Some([&net.qkv, &net.gate, &net.rate, &net.decay, &net.output].map(|linear| linear.id))
            }
            _ => None,
        };
        self.weights.layers.iter().filter_map(of_layer).flatten()
    }
}

impl Pair<'_> {
    /// `A`, the rows of `B` that belong to `slice`, and the rank.
    fn read(&self, adapter: &Checkpoint, slice: &Slice) -> Result<(Vec<f32>, Vec<f32>, usize)> {
        let ([outputs, inputs], rank) = (slice.shape, rank(self.a));
        for (tensor, shape) in [(self.a, [rank, inputs]), (self.b, [outputs, rank])] {
            if rank == 0
                || tensor.shape.iter().filter(|&&len| len != 1).ne(shape.iter().filter(|&&len| len != 1))
            {
                let TensorInfo { name, shape: stored, .. } = tensor;
                let fault = format!("{name:?} has the shape {stored:?}, but this model needs {shape:?}");
                return Err(refusal(adapter, &fault, "it was trained on another model; load that one"));
            }
        }
        let stored = read_floats(adapter, self.b)?;
        let rows = (0..slice.count).flat_map(|row| &stored[slice.stored_row(row) * rank..][..rank]);
        Ok((read_floats(adapter, self.a)?, rows.copied().collect(), rank))
    }
}

/// GGUF may drop a dimension of one.
fn rank(a: &TensorInfo) -> usize {
    if a.shape.len() > 1 { a.shape[0] } else { 1 }
}

/// Joins the halves that a file holds for each module. `scale` is given a module's name and its rank.
fn joined<'a>(
    adapter: &Checkpoint,
    halves: BTreeMap<&str, [Option<&'a TensorInfo>; 2]>,
    scale: impl Fn(&str, usize) -> Result<f32>,
) -> Result<BTreeMap<String, Pair<'a>>> {
    let pair = |(module, halves): (&str, [Option<&'a TensorInfo>; 2])| match halves {
        [Some(a), Some(b)] => {
            Ok((load::without_root(module).to_owned(), Pair { a, b, scale: scale(module, rank(a))? }))
        }
        _ => Err(refusal(adapter, &format!("{module:?} has only one of its two matrices"), "check the file")),
    };
    halves.into_iter().map(pair).collect()
}

/// All of a tensor's values, which must be finite.
pub(crate) fn read_floats(file: &Checkpoint, tensor: &TensorInfo) -> Result<Vec<f32>> {
    let (name, format) = (&tensor.name, tensor.format()?);
    if format.is_quantized() {
        return Err(refusal(file, &format!("{name:?} is {format:?}"), "convert it again, as f16 or f32"));
    }
    let (mut stored, mut values) = (vec![0; tensor.byte_len], vec![0.0; tensor.shape.iter().product()]);
    file.read(tensor, 0, &mut stored)?;
    format.widen(&stored, &mut values);
    match values.iter().find(|value| !value.is_finite()) {
        Some(value) => {
            Err(refusal(file, &format!("{name:?} holds {value}"), "its training may have diverged"))
        }
        None => Ok(values),
    }
}

fn misplaced(adapter: &Checkpoint, module: &str) -> ModelError {
    let is_one_of = |words: &[&str]| words.iter().any(|word| module.contains(word));
    if is_one_of(&["experts", "_exps"]) {
        refusal(adapter, &format!("it adapts routed experts ({module:?})"), MERGE)
    } else if is_one_of(&["lm_head", "embed_tokens", "token_embd"]) || module == "output" {
        refusal(adapter, &format!("it adapts the embeddings or the head ({module:?})"), MERGE)
    } else {
        let fault = format!("it adapts {module:?}, which this model lacks");
        refusal(adapter, &fault, "it was trained on another model; load that one")
    }
}

pub(crate) fn refusal(file: &Checkpoint, fault: &str, remedy: &str) -> ModelError {
    let text = format!("{} cannot be applied: {fault}", file.path().display());
    ModelError::Model(Problem::new(text).remedy(remedy))
}
