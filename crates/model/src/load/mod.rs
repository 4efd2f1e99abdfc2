//! From a checkpoint to a [`Decoder`].
//!
//! Loading goes over the tensors twice. The first pass only checks and measures them, so that a model
//! that is inconsistent, or too large, is refused before any of it is read.

mod assemble;
mod cores;
mod encoder;
mod feed_forward;
mod free_memory;
mod mixers;
mod names;
mod slice;
mod tensors;

use std::num::NonZero;

use assemble::Assembler;
pub(crate) use names::{is_spare, without_root};
use pellucid_checkpoint::Checkpoint;
use pellucid_kernels::{Cpu, Isa, KvCache, KvShape, KvType, PeakRates, Quantize, SharedThreads};
use pellucid_problem::Problem;
pub(crate) use slice::Slice;
use tensors::Tensors;

pub use self::free_memory::available_memory;
use crate::boundary::Shape;
use crate::config::{Config, KvSource};
use crate::decoder::Decoder;
use crate::error::{ModelError, Result};
use crate::rope::LongRope;

/// Raised by any change that moves a logit's bits, together with the committed hashes.
const NUMERICS_VERSION: u32 = 1;
const MOST_THREADS: usize = 1024;
/// Beyond this, a small model's parallel steps have too few tasks to go round.
const MOST_DEFAULT_THREADS: usize = 64;

/// How to load a model.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// By default, one for each physical core that the process may use, up to 64.
    pub threads: Option<usize>,
    /// By default, the fastest that the CPU has.
    pub isa: Option<Isa>,
    /// By default, weights keep their stored precision.
    pub quantize: Option<Quantize>,
    /// The precision of keys and values.
    pub kv: KvType,
    /// The longest sequence that will be run, by default the model's limit. LongRoPE chooses its factors by it.
    pub context: Option<usize>,
    /// Models that are loaded with clones of this share their threads.
    pub shared_threads: SharedThreads,
    /// Whether no logits will be asked for, so that the checkpoint need have no head.
    pub headless: bool,
}

/// What was loaded, and how it runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The architecture, by its `model_type` in transformers.
    pub family: &'static str,
    /// All learned values.
    pub parameters: u64,
    /// The learned values in the layers that one token is multiplied by; the head is not among them.
    pub active_parameters: u64,
    /// The part of those that is multiplied as integers of under 7 bits.
    pub active_narrow_integers: u64,
    /// The part that is multiplied as integers of 7 or 8 bits.
    pub active_wide_integers: u64,
    /// The memory that the weights take.
    pub weight_bytes: u64,
    /// The weights that are read to decode one token, the head included.
    pub active_bytes: u64,
    /// The memory that one token's keys and values take.
    pub kv_bytes_per_token: u64,
    /// The precision of keys and values.
    pub kv: KvType,
    /// The instruction set in use.
    pub isa: Isa,
    /// The threads in use.
    pub threads: usize,
}

/// Measures the machine's bandwidth and arithmetic, with the instruction set and threads of a loaded model.
pub fn measure_peak_rates(summary: &Summary) -> Result<PeakRates> {
    Ok(start_cpu(Some(summary.isa), Some(summary.threads), &SharedThreads::default())?.measure_peak_rates())
}

impl Decoder {
    /// Reads and packs a model's weights, on all threads.
    pub fn load(checkpoint: &Checkpoint, options: &LoadOptions) -> Result<Self> {
        Self::load_within(checkpoint, options, available_memory())
    }

    /// Like [`Decoder::load`], given how much memory there is.
    pub fn load_within(checkpoint: &Checkpoint, options: &LoadOptions, memory: Option<u64>) -> Result<Self> {
        let mut config = Config::read(checkpoint)?;
        checkpoint.require_weights()?;
        config.parts.tied |= options.headless;
        let cpu = start_cpu(options.isa, options.threads, &options.shared_threads)?;
        apply_rope_factors(&mut config, options.context, Tensors::new(checkpoint, &cpu, true))?;
        let with_own_kv =
            config.attention().filter(|attention| !matches!(attention.source, KvSource::Layer(_)));
        let kv_shapes = with_own_kv.map(|layer| KvShape {
            heads: layer.kv_heads,
            head_dim: layer.head_dim,
            kv_type: options.kv,
            slides: layer.window.is_some(),
        });
        let cache = KvCache::new(&kv_shapes.collect::<Vec<_>>());

        let mut survey = Assembler::new(Tensors::new(checkpoint, &cpu, true), &config, options.quantize);
        survey.weights()?;
        check_room(survey.tensors.size.bytes + cache.page_bytes() as u64, memory, &survey, options)?;

        let mut assembler = Assembler::new(Tensors::new(checkpoint, &cpu, false), &config, options.quantize);
        let weights = assembler.weights()?;
        let Assembler { tensors: Tensors { size, mut hash, .. }, active, head, .. } = assembler;
        hash.update(&config.identity());
        hash.update(format!("{} {NUMERICS_VERSION}", options.kv).as_bytes());

        let page_bytes = cache.page_bytes();
        let summary = Summary {
            family: config.family,
            parameters: size.values,
            active_parameters: active.values,
            active_narrow_integers: active.integers[0],
            active_wide_integers: active.integers[1],
            weight_bytes: size.bytes,
            active_bytes: active.bytes + head.bytes,
            kv_bytes_per_token: (page_bytes / crate::PAGE_TOKENS) as u64,
            kv: options.kv,
            isa: cpu.isa(),
            threads: cpu.threads(),
        };
        let layers = config.layers.len();
        let shape = Shape {
            vocab: config.vocab,
            context: config.context,
            layers,
            heads: config.attention().next().map_or(0, |attention| attention.heads),
            head_dims: config
                .layers
                .iter()
                .map(|layer| layer.attention().map_or(0, |it| it.head_dim))
                .collect(),
            hidden: config.hidden,
            page_bytes,
            window_bytes: cache.window_bytes(),
            window: config.attention().filter_map(|attention| attention.window).max().unwrap_or(0),
            recurrent_layers: (0..layers)
                .filter(|&layer| config.layers[layer].attention().is_none())
                .collect(),
            state_bytes: weights.layers.iter().map(|layer| layer.mixer.body.state_bytes()).sum(),
        };
        let (states, scratch) = Default::default();
        Ok(Self { config, weights, cache, states, cpu, scratch, shape, summary, digest: hash.digest128() })
    }

    /// A hash of all that decides a logit: the weights as loaded, the configuration, the KV type and the
    /// version of the arithmetic.
    pub fn digest(&self) -> u128 {
        self.digest
    }

    /// What was loaded, and how it runs.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }
}

/// Where each of a model's linear maps would lie, by its id, if the model were stored as `adapter` is.
pub(crate) fn linear_slices(config: &Config, adapter: &Checkpoint, cpu: &Cpu) -> Result<Vec<Slice>> {
    let mut assembler = Assembler::new(Tensors::new(adapter, cpu, true), config, None);
    assembler.tensors.names_only = true;
    assembler.weights()?;
    Ok(assembler.linears)
}

fn start_cpu(isa: Option<Isa>, threads: Option<usize>, shared: &SharedThreads) -> Result<Cpu> {
    let cores = || cores::physical_cores().min(MOST_DEFAULT_THREADS);
    let threads = threads.unwrap_or_else(cores);
    let threads = NonZero::new(threads).filter(|threads| threads.get() <= MOST_THREADS).ok_or_else(|| {
        let text = format!("`threads` is {threads}, but must be from 1 to {MOST_THREADS}");
        ModelError::Options(Problem::new(text).about("threads"))
    })?;
    Cpu::sharing(isa.unwrap_or_else(Isa::best), threads, shared)
        .map_err(|error| ModelError::Options(error.to_string().into()))
}

/// Divides the frequencies by the factors that the checkpoint has for this context, if any.
fn apply_rope_factors(config: &mut Config, context: Option<usize>, mut tensors: Tensors<'_>) -> Result<()> {
    let Some(rope) = config.ropes.first_mut() else { return Ok(()) };
    let pairs = [rope.frequencies.len()];
    let factors = match rope.long_rope.take() {
        Some(LongRope { original_context, factors }) => {
            let which = usize::from(context.unwrap_or(config.context) > original_context);
            factors.map_or_else(
                || tensors.vector(names::LONG_ROPE_FACTORS[which], &pairs),
                |both| Ok(both[which].clone()),
            )?
        }
        None if tensors.has(names::ROPE_FACTORS) => tensors.vector(names::ROPE_FACTORS, &pairs)?,
        None => return Ok(()),
    };
    rope.frequencies.iter_mut().zip(factors).for_each(|(frequency, factor)| *frequency /= factor);
    Ok(())
}

fn check_room(needed: u64, memory: Option<u64>, survey: &Assembler<'_>, options: &LoadOptions) -> Result<()> {
    let Some(available) = memory.filter(|&available| needed > available) else { return Ok(()) };
    let is_floating_point = survey.active.bytes >= 2 * survey.active.values;
    let remedy = match options.quantize {
        Some(Quantize::Q8_0) => "set `quantize` to q4_0, or choose a smaller model",
        None if is_floating_point => "set `quantize` to q8_0 or q4_0, for about 1.1 or 0.6 bytes a parameter",
        None if survey.tensors.checkpoint.gguf().is_none() => {
            "set `quantize` to q8_0, which shrinks all but the experts, or choose a smaller model"
        }
        _ => "it is already quantized, so `quantize` cannot help: choose a smaller file or model",
    };
    let [needed, available] = [needed, available].map(|bytes| bytes as f64 / 1e9);
    let text = format!("this model needs {needed:.1} GB of memory, but {available:.1} GB is available");
    Err(ModelError::Model(Problem::new(text).remedy(remedy).about("quantize")))
}
