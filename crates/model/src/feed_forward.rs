//! The feed-forward half of a layer: one MLP for every token, or a few experts chosen for each.

use pellucid_kernels::{Activation, Cpu, Rows, exp_shifted, max};

use crate::config::ExpertsConfig;
use crate::weights::{Linear, project};

pub(crate) enum FeedForward {
    Dense(Mlp),
    Experts(Experts),
}

pub(crate) struct Mlp {
    /// `[intermediate, hidden]`, both.
    pub gate: Option<Linear>,
    pub up: Linear,
    /// `[hidden, intermediate]`
    pub down: Linear,
    pub activation: Activation,
}

pub(crate) struct Experts {
    pub config: ExpertsConfig,
    /// `[experts, hidden]`
    pub router: Linear,
    pub experts: Vec<Mlp>,
}

/// Buffers that outlast a pass.
#[derive(Default)]
pub(crate) struct Scratch {
    inner: [Rows; 2],
    router_logits: Rows,
    expert_input: Rows,
    expert_output: Rows,
}

impl FeedForward {
    pub fn apply(&self, cpu: &mut Cpu, input: &Rows, scratch: &mut Scratch, output: &mut Rows) {
        match self {
            Self::Dense(mlp) => mlp.apply(cpu, input, &mut scratch.inner, output),
            Self::Experts(experts) => experts.apply(cpu, input, scratch, output),
        }
    }
}

impl Mlp {
    fn apply(&self, cpu: &mut Cpu, input: &Rows, inner: &mut [Rows; 2], output: &mut Rows) {
        let [activated, up] = inner;
        if let Some(gate) = &self.gate {
            project(cpu, input, [(gate, activated), (&self.up, up)]);
            cpu.activate(self.activation, activated, Some(up));
        } else {
            project(cpu, input, [(&self.up, activated)]);
            cpu.activate(self.activation, activated, None);
        }
        project(cpu, activated, [(&self.down, output)]);
    }
}

impl Experts {
    /// Each expert runs once, on the tokens that chose it; a token's results are summed in ascending id.
    fn apply(&self, cpu: &mut Cpu, input: &Rows, scratch: &mut Scratch, output: &mut Rows) {
        let Scratch { inner, router_logits, expert_input, expert_output } = scratch;
        project(cpu, input, [(&self.router, router_logits)]);
        output.reshape(input.count(), input.width());
        let mut tokens_of = vec![Vec::new(); self.experts.len()];
        for token in 0..input.count() {
            output.row_mut(token).fill(0.0);
            for (expert, weight) in
                choose(router_logits.row(token), self.config.active, self.config.renormalize)
            {
                tokens_of[expert].push((token, weight));
            }
        }

        for (expert, tokens) in self.experts.iter().zip(&tokens_of).filter(|(_, tokens)| !tokens.is_empty()) {
            expert_input.reshape(tokens.len(), input.width());
            for (row, &(token, _)) in tokens.iter().enumerate() {
                expert_input.row_mut(row).copy_from_slice(input.row(token));
            }
            expert.apply(cpu, expert_input, inner, expert_output);
            for (row, &(token, weight)) in tokens.iter().enumerate() {
                output
                    .row_mut(token)
                    .iter_mut()
                    .zip(expert_output.row(row))
                    .for_each(|(sum, x)| *sum += weight * x);
            }
        }
    }
}

/// The `active` likeliest experts with their weights. A tie goes to the lowest id.
fn choose(logits: &[f32], active: usize, renormalize: bool) -> Vec<(usize, f32)> {
    let mut weights = vec![0.0; logits.len()];
    let total = exp_shifted(logits, max(logits), &mut weights).total;
    let mut chosen: Vec<_> = weights.into_iter().enumerate().collect();
    chosen.sort_by(|a, b| b.1.total_cmp(&a.1));
    chosen.truncate(active);
    let total = if renormalize { chosen.iter().map(|&(_, weight)| f64::from(weight)).sum() } else { total };
    chosen.into_iter().map(|(expert, weight)| (expert, (f64::from(weight) / total) as f32)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_router_tie_goes_to_the_lowest_id() {
        assert_eq!(super::choose(&[-200.0, 1.0, 1.0, 1.0, 1.0], 2, false), [(1, 0.25), (2, 0.25)]);
        assert_eq!(super::choose(&[-200.0, 1.0, 1.0, 1.0, 1.0], 2, true), [(1, 0.5), (2, 0.5)]);
    }
}
