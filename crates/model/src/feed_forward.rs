//! The feed-forward half of a layer: one MLP for every token, or a few experts chosen for each.

use pellucid_kernels::{Activation, Cpu, Norm, Rows, exp_shifted, max};

use crate::config::{ExpertsConfig, Scoring};
use crate::intervention::EditedRows;
use crate::weights::Linear;

#[expect(clippy::large_enum_variant, reason = "there is one for each layer")]
pub(crate) enum FeedForward {
    Dense(Mlp),
    Experts(Experts),
    SideBySide(SideBySide),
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
    pub router: Router,
    pub experts: Vec<Mlp>,
    /// One that every token goes to, and the `[1, hidden]` gate that weighs it.
    pub shared: Option<(Mlp, Linear)>,
}

pub(crate) struct Router {
    pub config: ExpertsConfig,
    /// `[experts, hidden]`
    pub logits: Linear,
    /// `[experts]`: added to the scores for choosing, but not for weighing.
    pub preferences: Option<Vec<f32>>,
    /// `[experts]`: multiply the weights.
    pub scales: Option<Vec<f32>>,
}

/// Gemma 4's MLP and experts, each of which has norms of its own. The experts and their router read the
/// residual stream, not the block's input.
pub(crate) struct SideBySide {
    pub mlp: Mlp,
    pub mlp_output_norm: Norm,
    pub router_norm: Norm,
    pub experts_input_norm: Norm,
    pub experts: Experts,
    pub experts_output_norm: Norm,
}

/// Buffers that outlast a pass.
#[derive(Default)]
pub(crate) struct Scratch {
    experts: ExpertsScratch,
    /// The input of the router, and the input and the output of the experts, where they are beside an MLP.
    beside: [Rows; 3],
}

#[derive(Default)]
struct ExpertsScratch {
    inner: [Rows; 2],
    logits: Rows,
    input: Rows,
    output: Rows,
}

impl FeedForward {
    /// `input` is the normalized `residual`.
    pub fn apply(
        &self,
        cpu: &mut Cpu,
        edits: &EditedRows<'_>,
        residual: &Rows,
        input: &Rows,
        scratch: &mut Scratch,
        output: &mut Rows,
    ) {
        match self {
            Self::Dense(mlp) => mlp.apply(cpu, edits, input, &mut scratch.experts.inner, output),
            Self::Experts(experts) => experts.apply(cpu, edits, input, input, &mut scratch.experts, output),
            Self::SideBySide(both) => {
                both.mlp.apply(cpu, edits, input, &mut scratch.experts.inner, output);
                cpu.normalize_in_place(&both.mlp_output_norm, output);

                let [router_input, experts_input, experts_output] = &mut scratch.beside;
                cpu.normalize(&both.router_norm, residual, router_input);
                cpu.normalize(&both.experts_input_norm, residual, experts_input);
                both.experts.apply(
                    cpu,
                    edits,
                    router_input,
                    experts_input,
                    &mut scratch.experts,
                    experts_output,
                );
                cpu.normalize_in_place(&both.experts_output_norm, experts_output);
                cpu.add(output, experts_output);
            }
        }
    }
}

impl Mlp {
    fn apply(
        &self,
        cpu: &mut Cpu,
        edits: &EditedRows<'_>,
        input: &Rows,
        inner: &mut [Rows; 2],
        output: &mut Rows,
    ) {
        let [activated, up] = inner;
        if let Some(gate) = &self.gate {
            edits.project(cpu, input, [(gate, activated), (&self.up, up)]);
            cpu.activate(self.activation, activated, Some(up));
        } else {
            edits.project(cpu, input, [(&self.up, activated)]);
            cpu.activate(self.activation, activated, None);
        }
        edits.project(cpu, activated, [(&self.down, output)]);
    }
}

impl Experts {
    /// Each expert runs once, on the tokens that chose it. A token's results are summed in ascending id, and
    /// the shared expert's comes last.
    fn apply(
        &self,
        cpu: &mut Cpu,
        edits: &EditedRows<'_>,
        router_input: &Rows,
        input: &Rows,
        scratch: &mut ExpertsScratch,
        output: &mut Rows,
    ) {
        edits.project(cpu, router_input, [(&self.router.logits, &mut scratch.logits)]);
        output.reshape(input.count(), input.width());
        let mut tokens_of = vec![Vec::new(); self.experts.len()];
        for token in 0..input.count() {
            output.row_mut(token).fill(0.0);
            for (expert, weight) in self.router.choose(scratch.logits.row(token)) {
                tokens_of[expert].push((token, weight));
            }
        }

        for (expert, tokens) in self.experts.iter().zip(&tokens_of).filter(|(_, tokens)| !tokens.is_empty()) {
            scratch.input.reshape(tokens.len(), input.width());
            for (row, &(token, _)) in tokens.iter().enumerate() {
                scratch.input.row_mut(row).copy_from_slice(input.row(token));
            }
            // These rows are not the batch's, and no adapter reaches a routed expert.
            expert.apply(
                cpu,
                &EditedRows::default(),
                &scratch.input,
                &mut scratch.inner,
                &mut scratch.output,
            );
            for (row, &(token, weight)) in tokens.iter().enumerate() {
                add_weighted(output.row_mut(token), weight, scratch.output.row(row));
            }
        }
        if let Some((expert, gate)) = &self.shared {
            expert.apply(cpu, edits, input, &mut scratch.inner, &mut scratch.output);
            edits.project(cpu, input, [(gate, &mut scratch.logits)]);
            for token in 0..input.count() {
                add_weighted(
                    output.row_mut(token),
                    sigmoid(scratch.logits.row(token)[0]),
                    scratch.output.row(token),
                );
            }
        }
    }
}

impl Router {
    /// A token's experts with their weights.
    fn choose(&self, logits: &[f32]) -> Vec<(usize, f32)> {
        let ExpertsConfig { active, renormalize, scoring, .. } = self.config;
        let mut scores = vec![0.0; logits.len()];
        let (total, epsilon, scale) = match scoring {
            Scoring::Softmax => (exp_shifted(logits, max(logits), &mut scores).total, 0.0, 1.0),
            Scoring::Sigmoid { scale } => {
                scores.iter_mut().zip(logits).for_each(|(score, &logit)| *score = sigmoid(logit));
                (1.0, 1e-6, scale)
            }
        };
        let chosen = best(&scores, self.preferences.as_deref(), active);
        let sum: f64 = chosen.iter().map(|&expert| f64::from(scores[expert])).sum();
        let total = if renormalize { sum + epsilon } else { total };
        let weight = |expert: usize| {
            (f64::from(scores[expert]) / total) as f32
                * self.scales.as_ref().map_or(scale, |scales| scales[expert])
        };
        chosen.into_iter().map(|expert| (expert, weight(expert))).collect()
    }
}

/// The `count` experts with the best scores, best first. A tie goes to the lowest id.
fn best(scores: &[f32], preferences: Option<&[f32]>, count: usize) -> Vec<usize> {
    let merit = |expert: usize| scores[expert] + preferences.map_or(0.0, |preferences| preferences[expert]);
    let order = |&a: &usize, &b: &usize| merit(b).total_cmp(&merit(a)).then(a.cmp(&b));
    let mut experts: Vec<_> = (0..scores.len()).collect();
    experts.select_nth_unstable_by(count - 1, order);
    experts.truncate(count);
    experts.sort_by(order);
    experts
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + libm::expf(-x))
}

fn add_weighted(sum: &mut [f32], weight: f32, values: &[f32]) {
    sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_router_tie_goes_to_the_lowest_id() {
        assert_eq!(super::best(&[0.0, 1.0, 1.0, 1.0, 1.0], None, 2), [1, 2]);
        assert_eq!(super::best(&[0.0, 1.0, 1.0, 1.0], Some(&[1.0, 0.0, 0.0, 0.5]), 2), [3, 0]);
    }
}
