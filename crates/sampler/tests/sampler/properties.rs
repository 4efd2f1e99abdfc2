//! Random logits and settings.

use std::cell::RefCell;

use pellucid_sampler::{MaskRule, Order, Purpose, Scratch, Settings, Wanted};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use crate::naive;
use crate::support::{Case, assert_near, seeded};

/// A stage is off half of the time.
fn or_off(off: f64, on: std::ops::Range<f64>) -> impl Strategy<Value = f64> {
    prop_oneof![Just(off), on]
}

prop_compose! {
    fn settings()(
        temperature in prop_oneof![1 => Just(0.0), 6 => or_off(1.0, 0.2..3.0)],
        (top_k, top_p, min_p) in (prop_oneof![Just(0i64), 1..200i64], or_off(1.0, 0.0..1.0), or_off(0.0, 0.0..0.2)),
        (typical_p, top_n_sigma) in (or_off(1.0, 0.0..1.0), or_off(0.0, 0.5..4.0)),
        (xtc_probability, xtc_threshold) in (or_off(0.0, 0.5..1.0), 0.0..0.3),
        (dry_multiplier, dry_allowed_length) in (or_off(0.0, 0.1..2.0), 0..4i64),
        (repetition_penalty, presence_penalty, frequency_penalty) in (or_off(1.0, 0.5..2.0), or_off(0.0, -2.0..2.0), or_off(0.0, -0.5..0.5)),
        logit_bias in btree_map(0..3u32, -5.0..5.0, 0..3),
        sampler_order in select(vec![Order::Default, Order::Transformers, Order::LlamaCpp]),
    ) -> Settings {
        crate::json::settings_of(&json!({
            "temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p,
            "typical_p": typical_p, "top_n_sigma": top_n_sigma, "xtc_probability": xtc_probability,
            "xtc_threshold": xtc_threshold, "dry_multiplier": dry_multiplier,
            "dry_allowed_length": dry_allowed_length, "repetition_penalty": repetition_penalty,
            "presence_penalty": presence_penalty, "frequency_penalty": frequency_penalty,
            "logit_bias": logit_bias, "sampler_order": sampler_order,
        }))
    }
}

prop_compose! {
    /// Logits on a grid, so that there are ties, from flat to steep.
    fn case()(
        steps in vec(-60..60i16, 3..700),
        scale in select(vec![0.0, 0.01, 0.1, 0.4]),
        settings in settings(),
        (prompt, output) in (vec(0..3u32, 0..12), vec(0..3u32, 0..12)),
        seed: u64,
    ) -> Case<'static> {
        let logits: Vec<_> = steps.iter().map(|&step| f32::from(step) * scale).collect();
        let mut case = Case::new(&logits, json!({})).after(&prompt, &output);
        (case.settings, case.key.seed) = (settings, seed);
        case
    }
}

/// A bitset that allows token 0, and may be shorter or longer than the vocabulary.
fn words() -> impl Strategy<Value = Vec<u32>> {
    vec(prop_oneof![Just(0), Just(u32::MAX), any::<u32>()], 1..30).prop_map(|mut words| {
        words[0] |= 1;
        words
    })
}

thread_local! {
    static USED: RefCell<Scratch> = RefCell::default();
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn selection_agrees_with_sorting_everything(case in case(), words in words(), masked: bool) {
        let allowed = |id: u32| !masked || words.get(id as usize / 32).is_some_and(|word| word >> (id % 32) & 1 == 1);
        let case = if masked { case.mask("constraint", MaskRule::Allowed, &words) } else { case };
        let expected = naive::distribution(&case, allowed).ok_or(TestCaseError::reject("too close to call"))?;
        let (ids, probabilities): (Vec<_>, Vec<_>) = expected.iter().copied().unzip();
        prop_assert_eq!(&case.kept(), &ids);
        let actual = case.probabilities();
        assert_near(&ids.iter().map(|&id| actual[id as usize]).collect::<Vec<_>>(), &probabilities, 1e-6);
        if let Some(token) = naive::draw(&expected, case.key.uniform(Purpose::Token)) {
            prop_assert_eq!(case.step().token, token);
        }
    }

    #[test]
    fn watching_and_used_buffers_change_nothing(case in case(), words in words()) {
        let case = case.mask("constraint", MaskRule::Allowed, &words);
        let all = case.sample().unwrap().unwrap();
        let under = |wanted| USED.with_borrow_mut(|scratch| case.sample_in(wanted, scratch).unwrap().unwrap());
        let nothing = Wanted::default();
        let bare = under(nothing);
        prop_assert_eq!((bare.token, bare.lead), (all.token, all.lead));
        prop_assert_eq!(under(Wanted { logprobs: Some(2), ..nothing }).logprobs, all.logprobs);
        prop_assert_eq!(under(Wanted { confidence: Some(1), ..nothing }).confidence, all.confidence);
        prop_assert_eq!(under(Wanted { trace: Some(usize::MAX), ..nothing }).step, all.step);
    }

    #[test]
    fn a_mask_that_removes_nothing_changes_nothing(case in case()) {
        let masked = case.clone().mask("bans", MaskRule::Allowed, &[u32::MAX; 30]);
        prop_assert_eq!(masked.step().candidates, case.step().candidates);
        prop_assert_eq!(masked.step().token, case.step().token);
    }
}

#[test]
fn long_tails_are_cut_where_sorting_cuts_them() {
    for exponent in [0.9, 1.2, 1.5] {
        // 7919 is prime, so this scatters the ranks over the ids.
        let weights: Vec<_> =
            (0..20_000).map(|id| libm::pow(f64::from(id * 7919 % 20_000 + 1), -exponent)).collect();
        for settings in
            [json!({"top_p": 0.7}), json!({"top_p": 0.9}), json!({"typical_p": 0.6}), json!({"top_k": 3000})]
        {
            let case = Case::weighted(&weights, settings);
            let expected = naive::distribution(&case, |_| true).unwrap();
            assert_eq!(case.kept(), expected.iter().map(|&(id, _)| id).collect::<Vec<_>>());
        }
    }
}
