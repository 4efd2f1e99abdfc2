//! LFM2's mixer: each dimension is a weighted sum over the last few tokens, with a gate before it and one after.

use pellucid_kernels::Rows;

use super::{Context, Scratch, state};
use crate::weights::Linear;

pub(crate) struct ShortConvolution {
    /// Names its part of a state.
    pub layer: usize,
    /// `[hidden, hidden]`, all four.
    pub input_gate: Linear,
    pub output_gate: Linear,
    pub value: Linear,
    pub output: Linear,
    /// `[taps, hidden]`
    pub convolution: Rows,
    pub bias: Option<Vec<f32>>,
}

impl ShortConvolution {
    pub(super) fn state_bytes(&self) -> usize {
        state::layer_bytes(self.convolution.count() - 1, self.convolution.width(), (0, 0))
    }

    pub(super) fn convolve(&self, Context { cpu, states, edits, scratch, .. }: Context<'_>, input: &Rows) {
        let Scratch { carried: [mixed, output_gate], spare: [input_gate, values, _], window, .. } = scratch;
        edits.project(
            cpu,
            input,
            [(&self.input_gate, input_gate), (&self.output_gate, output_gate), (&self.value, values)],
        );
        cpu.multiply(values, input_gate, 0);
        window.fill(states, self.layer, self.convolution.count() - 1, &[values]);

        let rows: Vec<_> = window.fresh.iter().map(|&token| window.tokens[token]).collect();
        cpu.convolve(&self.convolution, &window.inputs, &rows, mixed);
    }

    pub(super) fn gate(&self, Context { cpu, edits, scratch, .. }: Context<'_>, output: &mut Rows) {
        let [mixed, output_gate] = &mut scratch.carried;
        if let Some(bias) = &self.bias {
            cpu.add_bias(mixed, bias);
        }
        cpu.multiply(mixed, output_gate, 0);
        edits.project(cpu, mixed, [(&self.output, output)]);
    }
}
