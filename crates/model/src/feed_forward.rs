//! The feed-forward half of a layer: one MLP for every token, or a few experts chosen for each.

use std::ops::Range;

use pellucid_kernels::{Activation, Cpu, Norm, Rows, exp_shifted, max};

use crate::config::{ExpertsConfig, Scoring};
use crate::intervention::EditedRows;
use crate::weights::{Linear, project_routed};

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
    /// The routed experts' input, and then their output.
    routed: Rows,
    shared: Rows,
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

    /// Replaces each range of `rows` by what its expert makes of it. All the experts share each parallel step. No
    /// adapter reaches them.
    fn apply_routed(
        cpu: &mut Cpu,
        routes: &[(Range<usize>, &Self)],
        rows: &mut Rows,
        [activated, up]: &mut [Rows; 2],
    ) {
        let Some((_, first)) = routes.first() else { return };
        let each = routes.iter().cloned();
        if first.gate.is_some() {
            let gated =
                each.clone().filter_map(|(rows, expert)| Some((rows, [expert.gate.as_ref()?, &expert.up])));
            project_routed(cpu, rows, gated, [activated, up]);
        } else {
            project_routed(cpu, rows, each.clone().map(|(rows, expert)| (rows, [&expert.up])), [activated]);
        }
        cpu.activate(first.activation, activated, first.gate.is_some().then_some(up));
        project_routed(cpu, activated, each.map(|(rows, expert)| (rows, [&expert.down])), [rows]);
    }
}

impl Experts {
    /// A token's results are summed in ascending id, and the shared expert's comes last.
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
        // A row for each choice: its expert, its token and its weight, with each expert's rows together.
        let mut choices = Vec::new();
        for token in 0..input.count() {
            let chosen = self.router.choose(scratch.logits.row(token));
            choices.extend(chosen.into_iter().map(|(expert, weight)| (expert, token, weight)));
        }
        choices.sort_unstable_by_key(|&(expert, token, _)| (expert, token));
        let (mut routes, mut rows_of) = (Vec::new(), vec![Vec::new(); input.count()]);
        for own in choices.chunk_by(|a, b| a.0 == b.0) {
            let first = routes.last().map_or(0, |(rows, _): &(Range<usize>, _)| rows.end);
            own.iter().zip(first..).for_each(|(&(_, token, weight), row)| rows_of[token].push((row, weight)));
            routes.push((first..first + own.len(), &self.experts[own[0].0]));
        }

        scratch.routed.reshape(choices.len(), input.width());
        cpu.update_rows(&mut scratch.routed, |index, row| row.copy_from_slice(input.row(choices[index].1)));
        Mlp::apply_routed(cpu, &routes, &mut scratch.routed, &mut scratch.inner);
        output.reshape(input.count(), input.width());
        cpu.update_rows(output, |token, sum| {
            sum.fill(0.0);
            rows_of[token]
                .iter()
                .for_each(|&(row, weight)| add_weighted(sum, weight, scratch.routed.row(row)));
        });
        if let Some((expert, gate)) = &self.shared {
            expert.apply(cpu, edits, input, &mut scratch.inner, &mut scratch.shared);
            edits.project(cpu, input, [(gate, &mut scratch.logits)]);
            cpu.update_rows(output, |token, sum| {
                add_weighted(sum, sigmoid(scratch.logits.row(token)[0]), scratch.shared.row(token))
            });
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
