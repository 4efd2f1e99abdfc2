//! Assembles a layer's feed-forward.

use super::assemble::Assembler;
use super::slice::Slice;
use crate::config::{ExpertsConfig, FeedForwardConfig, MlpNames, SideBySideNames};
use crate::error::Result;
use crate::feed_forward::{Experts, FeedForward, Mlp, Router, SideBySide};

impl Assembler<'_> {
    pub fn feed_forward(&mut self, layer: usize) -> Result<FeedForward> {
        Ok(match self.config.layers[layer].feed_forward {
            FeedForwardConfig::Dense(width) => FeedForward::Dense(self.mlp(self.layout.mlp, width, None)?),
            FeedForwardConfig::Experts(config) => FeedForward::Experts(self.experts(config)?),
            FeedForwardConfig::SideBySide(width, config, names) => {
                FeedForward::SideBySide(self.side_by_side(width, config, self.pick(names))?)
            }
        })
    }

    fn experts(&mut self, config: ExpertsConfig) -> Result<Experts> {
        let (layout, hidden) = (self.layout, self.config.hidden);
        let router = Router {
            config,
            // A near tie between experts is too easily tipped for the router to be quantized.
            logits: self.unquantized(&Slice::whole(
                self.prefix.clone() + layout.router,
                config.count,
                hidden,
            ))?,
            preferences: config
                .preferences
                .map(|name| self.vector(self.pick::<&str>(name), &[config.count]))
                .transpose()?,
            scales: None,
        };
        let names = layout.stacked_experts.filter(|names| self.has(names.down)).unwrap_or(layout.experts);
        let (mut experts, mut active) = (Vec::new(), self.active);
        for expert in 0..config.count {
            experts.push(self.mlp(names, config.intermediate, Some((expert, config.count)))?);
            if expert < config.active {
                active = self.active;
            }
        }
        self.active = active;

        let shared = config.shared.map(|(width, names)| -> Result<_> {
            let names = self.pick(names);
            Ok((self.mlp(names.mlp, width, None)?, self.unquantized(&self.slice(names.gate, 1, hidden))?))
        });
        Ok(Experts { router, experts, shared: shared.transpose()? })
    }

    fn side_by_side(
        &mut self,
        width: usize,
        config: ExpertsConfig,
        names: &SideBySideNames,
    ) -> Result<SideBySide> {
        let hidden = self.config.hidden;
        let mlp = self.mlp(self.layout.mlp, width, None)?;
        let mut experts = self.experts(config)?;
        experts.router.scales = Some(self.vector(names.expert_scales, &[config.count])?);
        let mut router_norm = self.norm(names.router_norm, hidden)?;
        router_norm.weight.iter_mut().for_each(|weight| *weight /= (hidden as f32).sqrt());
        Ok(SideBySide {
            mlp,
            mlp_output_norm: self.norm(names.mlp_output_norm, hidden)?,
            router_norm,
            experts_input_norm: self.norm(names.experts_input_norm, hidden)?,
            experts,
            experts_output_norm: self.norm(names.experts_output_norm, hidden)?,
        })
    }

    /// `expert` gives its index and the number of experts, if it is one.
    fn mlp(&mut self, names: MlpNames, width: usize, expert: Option<(usize, usize)>) -> Result<Mlp> {
        let parts = self.config.parts;
        let gate_rows = if parts.ungated { 0 } else { width };
        let [gate, up] = self.projections(names.gate_up, [gate_rows, width]);
        let down = self.slice(names.down, self.config.hidden, width);
        let mut linear = |mut slice: Slice| {
            slice.transposed |= names.transposed;
            if let Some((index, count)) = expert {
                slice = slice.of_expert(index, count);
            }
            self.linear(&slice, parts.mlp_bias)
        };
        let gate = (!parts.ungated).then(|| linear(gate)).transpose()?;
        Ok(Mlp { gate, up: linear(up)?, down: linear(down)?, activation: self.config.activation })
    }
}
