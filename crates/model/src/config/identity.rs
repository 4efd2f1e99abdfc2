//! All that bears on a logit and is not in the weights or their shapes.
//!
//! Fingerprints are stored, so a new feature adds to this only where it is switched on.

use pellucid_kernels::Activation;

use super::{AttentionConfig, Config, KvSource, MixerConfig, Scoring, Sharpening};

impl Config {
    pub fn identity(&self) -> Vec<u8> {
        let mut words: Vec<_> =
            self.attention().take(1).flat_map(|first| [first.heads, first.kv_heads]).collect();
        words.extend([
            usize::from(self.activation == Activation::GeluTanh),
            bits(self.norm_epsilon),
            bits(self.embedding_scale),
        ]);
        if [self.residual_scale, self.logit_scale] != [1.0; 2] {
            words.extend([bits(self.residual_scale), bits(self.logit_scale)]);
        }
        if let Activation::Clamped { slope, limit } = self.activation {
            words.extend([bits(slope), bits(limit)]);
        }
        words.extend(self.logit_cap.map(bits));
        words.extend(self.parts.value_norms.then_some(1));
        for layer in &self.layers {
            match layer.mixer {
                MixerConfig::Attention(attention) => self.add_attention(attention, &mut words),
                MixerConfig::DeltaNet { rule, .. } => words.extend([rule.key_heads, rule.value_heads]),
                MixerConfig::ShortConvolution { taps, .. } => words.push(taps),
            }
            if let Some(experts) = layer.experts() {
                words.extend([experts.active, usize::from(experts.renormalize)]);
                if let Scoring::Sigmoid { scale } = experts.scoring {
                    words.push(bits(scale));
                }
            }
        }
        words.into_iter().flat_map(|word| (word as u64).to_le_bytes()).collect()
    }

    fn add_attention(&self, attention: AttentionConfig, words: &mut Vec<usize>) {
        words.extend([attention.window.unwrap_or(0), bits(attention.scale)]);
        if let Some(rope) = attention.rope.map(|index| &self.ropes[index]) {
            words.extend(rope.frequencies.iter().chain([&rope.magnitude]).copied().map(bits));
        }
        if let Some(Sharpening { strength, period }) = attention.sharpening {
            words.extend([bits(strength), period]);
        }
        if let KvSource::Layer(layer) = attention.source {
            words.push(layer);
        }
    }
}

fn bits(value: f32) -> usize {
    value.to_bits() as usize
}
