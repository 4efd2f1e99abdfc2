//! A control vector from contrasting texts: the difference between their mean residual streams.

use std::collections::{BTreeMap, BTreeSet};

use pellucid_model::{Site, Tapped, Taps};
use pellucid_sampler::Scratch;

use super::Report;
use crate::request::{refusal, within};
use crate::runtime::{Observation, observing_bytes};
use crate::{Engine, Error, Result};

/// What to add to the residual stream to move a model from one kind of text towards another.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ControlVector {
    /// What is added at a scale of 1, by the layer that the stream is leaving.
    pub directions: BTreeMap<usize, Vec<f32>>,
    family: &'static str,
}

impl ControlVector {
    /// Its file, in llama.cpp's GGUF format.
    pub fn to_gguf(&self) -> Vec<u8> {
        pellucid_model::write_control_vector(&self.directions, self.family)
    }
}

impl Engine {
    /// The vector that leads from the `negative` texts to the `positive` ones, in `layers`. With no layers, the
    /// middle third is taken.
    ///
    /// Each layer's direction is its difference of means, divided by the number of layers. What one layer adds stays
    /// in the stream, so a scale of 1 moves the stream by about one such difference in all.
    ///
    /// # Errors
    /// If a side has no texts, a text is empty or too long, or a layer is 0 (which llama.cpp cannot steer) or
    /// does not exist.
    pub fn control_vector(
        &self,
        positive: &[impl AsRef<str>],
        negative: &[impl AsRef<str>],
        layers: &[usize],
    ) -> Result<ControlVector> {
        self.control_vector_with_progress(positive, negative, layers, |_, _| {})
    }

    /// As [`control_vector`](Self::control_vector), and tells `report` how many texts are read, of how many.
    ///
    /// # Errors
    /// As for `control_vector`.
    pub fn control_vector_with_progress(
        &self,
        positive: &[impl AsRef<str>],
        negative: &[impl AsRef<str>],
        layers: &[usize],
        mut report: impl FnMut(usize, usize),
    ) -> Result<ControlVector> {
        let count = self.layers();
        let layers: BTreeSet<usize> = match layers {
            [] => ((count / 3).max(1)..(2 * count / 3).max(2)).collect(),
            given => given.iter().copied().collect(),
        };
        layers.iter().try_for_each(|&layer| within("layer", layer, 1, count.saturating_sub(1)))?;
        let (towards, away) =
            (self.sample_ids("positive", positive)?, self.sample_ids("negative", negative)?);

        let total = towards.len() + away.len();
        let mut sums = self.mean_streams(towards, &layers, &mut |done, _| report(done, total))?;
        let away = self.mean_streams(away, &layers, &mut |done, _| report(positive.len() + done, total))?;
        for (sum, away) in sums.values_mut().zip(away.values()) {
            sum.iter_mut().zip(away).for_each(|(sum, away)| *sum = (*sum - away) / layers.len() as f64);
        }
        if sums.values().flatten().all(|&value| value == 0.0) {
            return Err(refusal(
                "negative",
                "has the same texts as the positive side, so there is no direction",
            ));
        }
        let narrowed =
            |(layer, sum): (usize, Vec<f64>)| (layer, sum.into_iter().map(|value| value as f32).collect());
        let family = self.summary().map_or("", |summary| summary.family);
        Ok(ControlVector { directions: sums.into_iter().map(narrowed).collect(), family })
    }

    /// Each text's tokens after a line end, and where they start. The first position's stream is many times
    /// larger than any other's, whatever its token, so no text may have it.
    fn sample_ids(&self, side: &str, texts: &[impl AsRef<str>]) -> Result<Vec<(Vec<u32>, usize)>> {
        if texts.is_empty() {
            return Err(refusal(side, "has no texts\n  give some, one a line"));
        }
        let lead_in = self.tokenize("\n")?;
        let sample = |(index, text): (usize, &str)| {
            let of_text =
                |fault: &str| Error::invalid(side, format!("text {} of `{side}`: {fault}", index + 1));
            self.tokenizer()
                .text()
                .refuse_far_past(text, self.context())
                .map_err(|_| of_text("it is too long"))?;
            let ids = [&lead_in[..], &self.tokenizer().tokenize_fragment(text)].concat();
            self.check_tokens(&ids).map_err(|error| of_text(error.problem()))?;
            if ids.len() == lead_in.len() { Err(of_text("it is empty")) } else { Ok((ids, lead_in.len())) }
        };
        texts.iter().map(AsRef::as_ref).enumerate().map(sample).collect()
    }

    /// The mean over the texts of each one's mean over its tokens, so that a long text counts as a short one does.
    fn mean_streams(
        &self,
        texts: Vec<(Vec<u32>, usize)>,
        layers: &BTreeSet<usize>,
        report: Report<'_>,
    ) -> Result<BTreeMap<usize, Vec<f64>>> {
        let mut means: BTreeMap<_, _> =
            layers.iter().map(|&layer| (layer, vec![0.0; self.hidden_size()])).collect();
        let (count, mut done) = (texts.len(), 0);
        let lengths = || texts.iter().map(|(tokens, _)| tokens.len());
        let longest = lengths().max().unwrap_or(0);
        let tapped = longest * layers.len() * (self.hidden_size() * size_of::<f32>() + size_of::<Tapped>());
        let account =
            self.reserve(lengths().sum::<usize>() * size_of::<u32>(), observing_bytes(longest, tapped))?;
        let observe = |(tokens, first): (Vec<u32>, usize)| {
            let sites = layers.iter().map(|&layer| (layer, Site::Residual)).collect();
            let taps = Some(Taps { positions: first..tokens.len(), sites, ..Taps::default() });
            let intervention = self.intervention();
            let no_logits = |_: usize, _: &[f32], _: &mut Scratch| Ok(());
            Ok((Observation { logits_from: tokens.len(), tokens, taps, intervention }, no_logits))
        };
        self.shared.runtime.observe_each(
            &account,
            texts.into_iter().map(observe),
            &self.cancelled,
            |seen| {
                let weight = 1.0 / (seen.tapped.len() / layers.len() * count) as f64;
                for tapped in seen.tapped {
                    if let Tapped::Activation { layer, vector, .. } = tapped
                        && let Some(mean) = means.get_mut(&layer)
                    {
                        mean.iter_mut()
                            .zip(vector)
                            .for_each(|(mean, value)| *mean += weight * f64::from(value));
                    }
                }
                done += 1;
                report(done, count);
            },
        )?;
        Ok(means)
    }
}
