//! Stages that users write.

use pellucid_sampler::{Candidates, History, MaskRule, Scratch, StageError, Wanted};
use serde_json::json;

use crate::support::{Case, assert_near};

const WEIGHTS: [f64; 4] = [0.4, 0.3, 0.2, 0.1];

fn no_echo(candidates: &mut Candidates, history: &History) -> Result<(), StageError> {
    candidates.retain(|id, _| history.tokens().last() != Some(&id));
    Ok(())
}

#[test]
fn a_custom_stage_runs_after_the_penalties_and_before_temperature() {
    let settings = json!({"temperature": 0, "presence_penalty": 0.01});
    let case = Case::weighted(&WEIGHTS, settings).after(&[0], &[]).stage("no_echo", no_echo);
    assert_eq!(case.stage_names(), ["penalties", "no_echo", "temperature"]);
    let step = case.step();
    assert_eq!((step.token, step.candidates[0].removed_by.as_deref()), (1, Some("no_echo")));
    assert_near(&[step.stages[1].removed_mass], &[0.4], 1e-6);
}

#[test]
fn a_list_places_a_custom_stage_by_name() {
    let case = |order| {
        let settings = json!({"top_k": 2, "sampler_order": order});
        Case::weighted(&WEIGHTS, settings).after(&[], &[0]).stage("no_echo", no_echo)
    };
    assert_eq!(case(json!(["no_echo", "top_k"])).kept(), [1, 2]);
    assert_eq!(case(json!(["top_k", "no_echo"])).kept(), [1]);
    assert!(case(json!(["top_k"])).sampler().unwrap_err().message.contains("leaves out \"no_echo\""));
}

#[test]
fn a_stage_cannot_bring_back_a_removed_token() {
    for order in [json!(["revive", "top_k"]), json!(["top_k", "revive"])] {
        let case = Case::weighted(&WEIGHTS, json!({"top_k": 3, "sampler_order": order}));
        let case = case.mask("bans", MaskRule::Forbidden, &[1]).stage("revive", |candidates, _| {
            assert_eq!(candidates.to_dense()[1], f32::NEG_INFINITY);
            candidates.update(1, |_| 50.0);
            candidates.set_dense(&[0.0, 50.0, 0.0, f32::NEG_INFINITY])?;
            candidates.update_all(|_, _| 1.0);
            Ok(())
        });
        assert_eq!(case.probabilities(), [0.5, 0.0, 0.5, 0.0]);
    }
}

#[test]
fn a_stage_that_removes_everything_gives_no_token() {
    let case = Case::weighted(&WEIGHTS, json!({"temperature": 0})).stage("none", |candidates, _| {
        candidates.keep_likeliest(0);
        assert!(candidates.is_empty() && candidates.probabilities().next().is_none());
        Ok(())
    });
    assert_eq!(case.sample().unwrap(), None);
}

#[test]
fn a_failing_stage_is_named_and_spoils_nothing() {
    let plain = Case::weighted(&WEIGHTS, json!({})).stage("harmless", no_echo);
    let failures = [
        (plain.clone().stage("mine", |_, _| Err("out of tea".into())), "out of tea"),
        (plain.clone().stage("mine", |_, _| panic!("oh no")), "it panicked: oh no"),
        (
            plain.clone().stage("mine", |c, _| c.set_dense(&[0.0])),
            "it gave 1 logits, but the vocabulary has 4",
        ),
        (plain.clone().stage("mine", |c, _| c.set_dense(&[f32::NAN; 4])), "it gave token 0 the logit NaN"),
    ];
    let mut scratch = Scratch::default();
    let expected = plain.sample_in(Wanted::default(), &mut scratch).unwrap();
    for (case, cause) in failures {
        let message = case.sample_in(Wanted::default(), &mut scratch).unwrap_err().to_string();
        assert!(message.starts_with(&format!("the stage `mine` failed: {cause}")), "{message}");
        assert_eq!(plain.sample_in(Wanted::default(), &mut scratch).unwrap(), expected);
    }
}

#[test]
fn a_name_must_be_the_stages_own() {
    for name in ["", "top_p", "taken"] {
        let case = Case::weighted(&WEIGHTS, json!({})).stage("taken", no_echo).stage(name, no_echo);
        assert_eq!(case.sampler().unwrap_err().field, "stages");
    }
}
