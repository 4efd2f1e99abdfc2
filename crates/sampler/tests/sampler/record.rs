//! What is reported beside the token.

use pellucid_sampler::{Lead, MaskRule, SampleError, Scratch, Wanted, score};
use serde_json::json;

use crate::support::{Case, assert_near};

const WEIGHTS: [f64; 5] = [0.4, 0.3, 0.15, 0.1, 0.05];

#[test]
fn the_step_shows_what_each_mask_and_stage_removed() {
    let step = Case::weighted(&WEIGHTS, json!({"top_k": 2, "top_p": 0.4}))
        .mask("constraint", MaskRule::Allowed, &[0b11110])
        .mask("bans", MaskRule::Forbidden, &[3])
        .step();
    let stages: Vec<_> = step.stages.iter().map(|stage| (&*stage.name, stage.kept)).collect();
    assert_eq!(stages, [("constraint", 4), ("bans", 3), ("top_k", 2), ("top_p", 1)]);
    // The masks are weighed under the model, and the filters under the softmax of the 0.5 that they leave.
    let masses: Vec<_> = step.stages.iter().map(|stage| stage.removed_mass).collect();
    assert_near(&masses, &[0.4, 0.1, 0.1, 0.3], 1e-6);
    assert_near(&[step.stages[2].entropy_bits], &[0.918296], 1e-6);
    let removers: Vec<_> = step.candidates.iter().map(|c| c.removed_by.as_deref()).collect();
    assert_eq!(removers, [Some("constraint"), None, Some("top_p"), Some("bans"), Some("top_k")]);
    assert_near(&step.candidates.iter().map(|c| c.model_probability).collect::<Vec<_>>(), &WEIGHTS, 1e-6);
    assert_near(&[step.logprob, step.margin], &[libm::log(0.3), 0.1], 1e-6);
}

#[test]
fn the_chosen_token_is_always_among_the_candidates() {
    let case = Case::weighted(&WEIGHTS, json!({})).mask("constraint", MaskRule::Only, &[4]);
    for (n, expected) in [(0, &[4][..]), (2, &[0, 1, 4])] {
        let wanted = Wanted { trace: Some(n), ..Wanted::default() };
        let step = case.sample_in(wanted, &mut Scratch::default()).unwrap().unwrap().step.unwrap();
        assert_eq!(step.candidates.iter().map(|c| c.id).collect::<Vec<_>>(), expected);
        assert_eq!(step.candidates.last().unwrap().final_probability, 1.0);
    }
}

#[test]
fn a_greedy_step_has_a_lead_and_no_draw() {
    let sample = Case::new(&[1.0, 3.0, 2.0], json!({"temperature": 0, "logit_bias": {"0": 1.75}}))
        .sample()
        .unwrap()
        .unwrap();
    assert_eq!(sample.lead, Some(Lead { runner_up: 0, gap: 0.25 }));
    assert_eq!(sample.step.unwrap().draw, None);
    let step = Case::weighted(&WEIGHTS, json!({"temperature": 0})).step();
    assert_near(&[step.stages[0].removed_mass], &[0.6], 1e-6);
}

#[test]
fn logprobs_are_the_models_own() {
    let case = Case::weighted(&WEIGHTS, json!({"temperature": 0.2, "logit_bias": {"2": 100}}));
    let logprobs = case.mask("bans", MaskRule::Forbidden, &[0]).sample().unwrap().unwrap().logprobs.unwrap();
    let actual = [logprobs.logprob, logprobs.top[0].logprob, logprobs.top[1].logprob];
    assert_near(&actual, &[0.15, 0.4, 0.3].map(libm::log), 1e-6);
}

#[test]
fn confidence_counts_the_constraint_but_not_bans_or_stages() {
    let case = Case::weighted(&WEIGHTS, json!({"temperature": 0}))
        .mask("constraint", MaskRule::Forbidden, &[0])
        .mask("bans", MaskRule::Forbidden, &[1]);
    let confidence = case.sample().unwrap().unwrap().confidence.unwrap();
    assert_near(&[confidence.probability, confidence.masked_mass], &[0.25, 0.4], 1e-6);
    assert_eq!(confidence.runner_up, Some(1));
}

#[test]
fn masks_that_leave_nothing_give_no_token() {
    for (rule, numbers) in
        [(MaskRule::Allowed, &[][..]), (MaskRule::Allowed, &[1 << 5]), (MaskRule::Only, &[9])]
    {
        let case = Case::weighted(&WEIGHTS, json!({})).mask("constraint", rule, numbers);
        assert_eq!(case.sample().unwrap(), None);
    }
}

#[test]
fn a_given_token_is_scored_as_if_it_had_been_sampled() {
    let case = Case::weighted(&[0.125, 0.5, 0.125, 0.25], json!({})).mask("constraint", MaskRule::Only, &[2]);
    let scored = |token| score(&case.logits, token, 2, &mut Scratch::default());
    assert_eq!([0, 1, 2, 3].map(|token| scored(token).unwrap().rank), [3, 1, 4, 2]);
    let third = scored(2).unwrap();
    assert_near(&[third.logprob, third.entropy_bits], &[libm::log(0.125), 1.75], 1e-6);
    assert_eq!(third.logprob, case.step().logprob);
    assert_eq!(third.top.iter().map(|token| token.id).collect::<Vec<_>>(), [1, 3]);
    assert!(matches!(scored(4), Err(SampleError::UnknownToken { token: 4, size: 4 })));
}
