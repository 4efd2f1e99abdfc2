//! Gated DeltaNet: attention without a growing cache. Each head folds every key and value into one matrix of
//! fixed size, which forgets at a pace that the token chooses, and reads that with its query.

use pellucid_kernels::{Activation, DeltaRule, DeltaRun, Norm, Rows};

use super::{Context, Scratch, state};
use crate::weights::Linear;

/// A decay below the exponential of this is zero. What it would leave cannot be seen, and subnormal numbers are slow.
const LOWEST_LOG_DECAY: f32 = -30.0;

pub(crate) struct DeltaNet {
    pub rule: DeltaRule,
    /// Names its part of a state.
    pub layer: usize,
    /// `[channels, hidden]`
    pub qkv: Linear,
    /// `[value_heads · value_dim, hidden]`
    pub gate: Linear,
    /// `[value_heads, hidden]`, both.
    pub rate: Linear,
    pub decay: Linear,
    /// For each value head: `ln decay = decay_scale · softplus(x + decay_bias)`, where the scale is negative.
    pub decay_bias: Vec<f32>,
    pub decay_scale: Vec<f32>,
    /// `[taps, channels]`
    pub convolution: Rows,
    /// `[value_dim]`
    pub norm: Norm,
    /// `[hidden, value_heads · value_dim]`
    pub output: Linear,
}

impl DeltaNet {
    pub(super) fn state_bytes(&self) -> usize {
        let input_width = self.rule.channels() + 2 * self.rule.value_heads;
        state::layer_bytes(self.convolution.count() - 1, input_width, self.rule.state_shape())
    }

    /// Runs the recurrence, which gives each token's result as it updates the state.
    pub(super) fn recur(&self, Context { cpu, states, edits, scratch, .. }: Context<'_>, input: &Rows) {
        let Scratch { carried: [mixed, gate], spare: [qkv, rates, decays], window, .. } = scratch;
        edits.project(
            cpu,
            input,
            [(&self.qkv, qkv), (&self.gate, gate), (&self.rate, rates), (&self.decay, decays)],
        );
        cpu.activate(Activation::Sigmoid, rates, None);
        (0..decays.count()).for_each(|row| self.to_decays(decays.row_mut(row)));
        window.fill(states, self.layer, self.convolution.count() - 1, &[qkv, decays, rates]);

        cpu.convolve(&self.convolution, &window.inputs, &window.tokens, qkv);
        cpu.activate(Activation::Silu, qkv, None);
        let decays_and_rates = decays;
        decays_and_rates.reshape(window.tokens.len(), 2 * self.rule.value_heads);
        for (token, &row) in window.tokens.iter().enumerate() {
            decays_and_rates.row_mut(token).copy_from_slice(&window.inputs.row(row)[self.rule.channels()..]);
        }
        let runs = states.iter_mut().map(|run| DeltaRun {
            tokens: run.tokens,
            committed: run.committing,
            state: run.matrices(self.layer, self.rule.state_shape()),
        });
        cpu.delta_rule(&self.rule, runs.collect(), qkv, decays_and_rates, mixed);
        mixed.keep(&window.fresh);
    }

    pub(super) fn gate(&self, Context { cpu, edits, scratch, .. }: Context<'_>, output: &mut Rows) {
        let [mixed, gate] = &mut scratch.carried;
        cpu.normalize_in_place(&self.norm, mixed);
        cpu.activate(Activation::Silu, gate, Some(mixed));
        edits.project(cpu, gate, [(&self.output, output)]);
    }

    fn to_decays(&self, values: &mut [f32]) {
        let softplus = |x: f32| x.max(0.0) + libm::log1pf(libm::expf(-x.abs()));
        for ((value, bias), scale) in values.iter_mut().zip(&self.decay_bias).zip(&self.decay_scale) {
            let logarithm = scale * softplus(*value + bias);
            *value = if logarithm < LOWEST_LOG_DECAY { 0.0 } else { libm::expf(logarithm) };
        }
    }
}
