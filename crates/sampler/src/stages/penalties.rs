use super::{Builtin, Context, Role, rule_if};
use crate::{Candidates, Parameter};

pub(super) const STAGE: Builtin = Builtin {
    name: "penalties",
    role: Role::Adjusts,
    parameters: &[
        Parameter::number("repetition_penalty", 1.0, 0.01..=100.0)
            .help("Scales down the logits of tokens in the prompt or the output; 1 is off.")
            .slider(1.0, 2.0, 0.01),
        Parameter::number("presence_penalty", 0.0, -2.0..=2.0)
            .help("Subtracted from the logit of each token that the output has used."),
        Parameter::number("frequency_penalty", 0.0, -2.0..=2.0)
            .help("Subtracted from a token's logit for each time that the output has used it."),
    ],
    build: |settings, _| {
        let strengths = ["repetition_penalty", "presence_penalty", "frequency_penalty"]
            .map(|name| *settings.number(name) as f32);
        rule_if(strengths != [1.0, 0.0, 0.0], move |candidates, context| {
            penalties(candidates, context, strengths)
        })
    },
};

/// Lowers the logits of tokens that have been used: by transformers' repetition penalty, and then by OpenAI's
/// frequency and presence penalties.
///
/// The first counts the prompt too; the other two count only the output.
fn penalties(
    candidates: &mut Candidates,
    context: &mut Context,
    [repetition, presence, frequency]: [f32; 3],
) {
    let Context { history, tally, .. } = context;
    tally.cover(candidates.vocabulary_size());
    if repetition != 1.0 {
        history.tokens().iter().for_each(|&id| tally.update(id, |_| 1));
        tally.drain(|id, _| candidates.nudge(id, |x| if x < 0.0 { x * repetition } else { x / repetition }));
    }
    if presence != 0.0 || frequency != 0.0 {
        history.output().iter().for_each(|&id| tally.update(id, |count| count + 1));
        tally.drain(|id, count| candidates.nudge(id, |x| x - count as f32 * frequency - presence));
    }
}
