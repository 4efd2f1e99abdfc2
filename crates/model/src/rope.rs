//! Rotary position embeddings: their frequencies, with any scaling, and a batch's angles.

use std::f64::consts::TAU;

use pellucid_kernels::Rows;

use crate::config::Keys;
use crate::error::{ModelError, Result};

#[derive(Clone, Debug)]
pub(crate) struct Rope {
    /// Radians a position, for each pair of dimensions that turns.
    pub frequencies: Vec<f32>,
    /// Multiplies the cosines and sines.
    pub magnitude: f32,
    /// The context that the scaling stretches the model to, if it says.
    pub stretched_context: Option<usize>,
    /// Not yet applied to the frequencies.
    pub long_rope: Option<LongRope>,
}

/// LongRoPE divides the frequencies by one list of factors within the original context, and by another beyond.
/// Other engines change lists as a sequence grows. We choose once, by the context that is set at load, so that a
/// logit does not depend on what follows it.
#[derive(Clone, Debug)]
pub(crate) struct LongRope {
    pub original_context: usize,
    /// The short list and the long one, unless they are stored as tensors.
    pub factors: Option<[Vec<f32>; 2]>,
}

impl Rope {
    /// Reads `rope_parameters`, as transformers 5 writes them, or version 4's `rope_theta` and `rope_scaling`.
    pub fn read(keys: Keys<'_>, head_dim: usize, default_theta: f64, default_share: f64) -> Result<Self> {
        let parameters = keys.object("rope_scaling")?.or(keys.object("rope_parameters")?);
        let either = |key| -> Result<_> {
            let inner = |keys: Option<Keys<'_>>| keys.map_or(Ok(None), |keys| keys.positive(key));
            Ok(inner(parameters)?.or(inner(keys.object("rope_parameters")?)?).or(keys.positive(key)?))
        };
        let stated = either("partial_rotary_factor")?.map(|share| (head_dim as f64 * share) as usize);
        let dims = stated.or(keys.size("rotary_dim")?).unwrap_or((head_dim as f64 * default_share) as usize);
        if dims == 0 || dims > head_dim || !dims.is_multiple_of(2) {
            return Err(ModelError::config(format!(
                "RoPE cannot turn {dims} of a head's {head_dim} dimensions"
            )));
        }
        Self::scaled(either("rope_theta")?.unwrap_or(default_theta), dims, parameters, keys)
    }

    /// Turns `dims` dimensions, with the scaling that `parameters` names, in the model of `keys`.
    pub fn scaled(theta: f64, dims: usize, parameters: Option<Keys<'_>>, keys: Keys<'_>) -> Result<Self> {
        // In `f32` and in this order, as the models were trained.
        let frequency =
            |pair: usize| 1.0 / libm::pow(theta, f64::from((2 * pair) as f32 / dims as f32)) as f32;
        let frequencies = (0..dims / 2).map(frequency).collect();
        let mut rope = Self { frequencies, magnitude: 1.0, stretched_context: None, long_rope: None };
        let Some(parameters) = parameters else { return Ok(rope) };

        let original_context = || -> Result<f64> {
            const KEY: &str = "original_max_position_embeddings";
            let stated = parameters.size(KEY)?.or(keys.size(KEY)?);
            Ok(stated.map_or_else(|| keys.required_size("max_position_embeddings"), Ok)? as f64)
        };
        match parameters.text("rope_type")?.or(parameters.text("type")?).unwrap_or("default") {
            "default" | "none" => {}
            // Early Phi-3 configurations call it "yarn".
            kind if matches!(kind, "longrope" | "su") || parameters.0.contains_key("long_factor") => {
                rope.scale_as_long_rope(parameters, original_context()?, keys)?;
            }
            "proportional" => {
                let turning =
                    parameters.positive("partial_rotary_factor")?.unwrap_or(1.0) * (dims / 2) as f64;
                rope.frequencies.iter_mut().skip(turning as usize).for_each(|frequency| *frequency = 0.0);
                rope.slow_down(parameters.positive("factor")?.unwrap_or(1.0), |_, _| 1.0);
            }
            "linear" => rope.slow_down(parameters.required_positive("factor")?, |_, _| 1.0),
            "llama3" => rope.scale_as_llama3(parameters, original_context()?)?,
            "yarn" => rope.scale_as_yarn(parameters, original_context()?, theta)?,
            "dynamic" => {
                let remedy = "it changes with the sequence's length, so replies could not be reproduced; choose a variant without it";
                return Err(ModelError::unsupported("the RoPE scaling \"dynamic\"", remedy));
            }
            kind => {
                let remedy = "the supported scalings are linear, llama3, longrope, proportional and yarn";
                return Err(ModelError::unsupported(format!("the RoPE scaling {kind:?}"), remedy));
            }
        }
        Ok(rope)
    }

    /// Divides each frequency by `factor`, to the extent from 0 to 1 that `share` gives for it and its pair.
    fn slow_down(&mut self, factor: f64, share: impl Fn(f64, f64) -> f64) {
        for (pair, frequency) in self.frequencies.iter_mut().enumerate() {
            let original = f64::from(*frequency);
            let share = share(original, pair as f64).clamp(0.0, 1.0);
            *frequency = (original * (1.0 - share) + original / factor * share) as f32;
        }
    }

    /// Slows the pairs that turn only a few times in the original context.
    fn scale_as_llama3(&mut self, parameters: Keys<'_>, context: f64) -> Result<()> {
        let few = parameters.required_positive("low_freq_factor")?;
        let many = parameters.required_positive("high_freq_factor")?;
        if many < few {
            return Err(ModelError::config("`high_freq_factor` is below `low_freq_factor`"));
        }
        let factor = parameters.required_positive("factor")?;
        self.slow_down(factor, |frequency, _| (many - context * frequency / TAU) / (many - few));
        Ok(())
    }

    /// Like Llama 3's, but ramped over the pairs' indices, and with sharper attention.
    fn scale_as_yarn(&mut self, parameters: Keys<'_>, context: f64, theta: f64) -> Result<()> {
        let (factor, pairs) = (parameters.required_positive("factor")?, self.frequencies.len() as f64);
        let pair_that_turns = |times: f64| pairs * libm::log(context / (times * TAU)) / libm::log(theta);
        let mut first = pair_that_turns(parameters.positive("beta_fast")?.unwrap_or(32.0));
        let mut last = pair_that_turns(parameters.positive("beta_slow")?.unwrap_or(1.0));
        if parameters.flag("truncate")?.unwrap_or(true) {
            (first, last) = (first.floor(), last.ceil());
        }
        let (first, last) = (first.max(0.0), last.min(2.0 * pairs - 1.0));
        self.slow_down(factor, |_, pair| (pair - first) / if last == first { 0.001 } else { last - first });

        let sharpening = |strength: f64| 1.0 + 0.1 * strength * libm::log(factor.max(1.0));
        let derived = match (parameters.positive("mscale")?, parameters.positive("mscale_all_dim")?) {
            (Some(rotary), Some(all)) => sharpening(rotary) / sharpening(all),
            _ => sharpening(1.0),
        };
        self.magnitude = parameters.positive("attention_factor")?.unwrap_or(derived) as f32;
        self.stretched_context = Some((context * factor).min(f64::from(1 << 24)) as usize);
        Ok(())
    }

    fn scale_as_long_rope(&mut self, parameters: Keys<'_>, original: f64, keys: Keys<'_>) -> Result<()> {
        let stretch = keys.required_size("max_position_embeddings")? as f64 / original;
        let stretch = parameters.positive("factor")?.unwrap_or(stretch).max(1.0);
        let derived = (1.0 + libm::log(stretch) / libm::log(original.max(2.0))).sqrt();
        self.magnitude = parameters.positive("attention_factor")?.unwrap_or(derived) as f32;
        let list = |key| parameters.factors(key, self.frequencies.len());
        let factors = list("short_factor")?.zip(list("long_factor")?).map(Into::into);
        self.long_rope = Some(LongRope { original_context: original as usize, factors });
        Ok(())
    }

    /// Writes the cosines and then the sines for each position.
    pub fn angles(&self, positions: &[usize], angles: &mut Rows) {
        let pairs = self.frequencies.len();
        angles.reshape(positions.len(), 2 * pairs);
        for (row, &position) in positions.iter().enumerate() {
            let row = angles.row_mut(row);
            for (pair, frequency) in self.frequencies.iter().enumerate() {
                let (sin, cos) = libm::sincosf(position as f32 * frequency);
                (row[pair], row[pairs + pair]) = (cos * self.magnitude, sin * self.magnitude);
            }
        }
    }
}
