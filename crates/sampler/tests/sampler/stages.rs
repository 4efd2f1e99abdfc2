//! Each stage's rule, and its edges.

use pellucid_sampler::{MaskRule, SampleError, Vocabulary};
use serde_json::json;

use crate::naive::softmax;
use crate::support::{Case, assert_near};

#[test]
fn the_strictest_settings_are_greedy() {
    let strict =
        [("top_p", 0.0), ("min_p", 1.0), ("temperature", 0.0), ("temperature", 1e-4), ("temperature", 1e-40)];
    for (field, value) in strict {
        for offset in [0.0, -100.0, 1000.0] {
            let case = Case::new(&[1.0, 3.0, 2.9, -5.0].map(|x| x + offset), json!({field: value}));
            assert_eq!(case.probabilities(), [0.0, 1.0, 0.0, 0.0], "{field} {value}");
            assert_eq!(case.step().token, 1);
        }
    }
}

#[test]
fn ties_go_to_the_lowest_id() {
    let logits = [-1.0, -0.0, 0.0, 0.0];
    assert_eq!(Case::new(&logits, json!({"temperature": 0})).kept(), [1]);
    assert_eq!(Case::new(&logits, json!({"top_k": 2})).kept(), [1, 2]);
    assert_eq!(Case::new(&[0.0; 1000], json!({"top_p": 0.25})).kept(), Vec::from_iter(0..250));
}

#[test]
fn a_threshold_that_is_met_on_paper_is_met() {
    assert_eq!(Case::weighted(&[0.5, 0.3, 0.2], json!({"top_p": 0.8})).kept(), [0, 1]);
    assert_eq!(Case::weighted(&[0.4, 0.3, 0.2, 0.1], json!({"top_p": 0.9})).kept(), [0, 1, 2]);
    assert_eq!(Case::weighted(&[10.0, 5.0, 4.0], json!({"min_p": 0.5})).kept(), [0, 1]);
}

#[test]
fn top_p_keeps_all_when_less_than_p_is_left() {
    assert_eq!(Case::weighted(&[0.5, 0.3, 0.2], json!({"top_k": 2, "top_p": 0.9})).kept(), [0, 1]);
}

#[test]
fn top_p_measures_the_tokens_that_masks_allow() {
    let case = Case::weighted(&[0.9, 0.07, 0.03], json!({"top_p": 0.6}));
    assert_eq!(case.mask("ban", MaskRule::Forbidden, &[0]).kept(), [1]);
}

#[test]
fn llama_cpps_order_filters_before_temperature() {
    let case = |order| {
        Case::weighted(&[0.5, 0.3, 0.2], json!({"temperature": 0.1, "top_p": 0.7, "sampler_order": order}))
    };
    assert_eq!((case("default").kept(), case("llama.cpp").kept()), (vec![0], vec![0, 1]));
    assert_eq!(case("llama.cpp").stage_names(), ["top_p", "temperature"]);
}

#[test]
fn typical_p_can_remove_the_leader() {
    // The entropy is 1.75 nats; the surprises are 0.92 and 2.30.
    let weights = [0.4, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1];
    assert_eq!(Case::weighted(&weights, json!({"typical_p": 0.25})).kept(), [1, 2, 3]);
}

#[test]
fn top_n_sigma_ignores_temperature_and_removed_tokens() {
    // The mean of the first eight is 5 and their deviation 2.
    for temperature in [0.5, 1.0, 5.0] {
        let logits = [2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0, -90.0];
        let case = Case::new(&logits, json!({"top_n_sigma": 2.1, "temperature": temperature}));
        assert_eq!(case.mask("ban", MaskRule::Forbidden, &[8]).kept(), [4, 5, 6, 7]);
    }
}

#[test]
fn xtc_spares_the_least_likely_top_choice() {
    let kept = |threshold| {
        Case::weighted(&[0.4, 0.3, 0.2, 0.1], json!({"xtc_probability": 1, "xtc_threshold": threshold}))
            .kept()
    };
    assert_eq!(kept(0.2), [2, 3]);
    assert_eq!(kept(0.35), [0, 1, 2, 3]);
    assert_eq!(kept(0.0), [3]);
}

#[test]
fn presence_and_frequency_count_only_the_output() {
    let case = Case::new(&[0.0; 3], json!({"presence_penalty": 2, "frequency_penalty": 0.5}));
    assert_near(&case.clone().after(&[0; 4], &[]).probabilities(), &softmax(&[0.0; 3]), 1e-6);
    assert_near(&case.after(&[0; 4], &[1, 2, 1]).probabilities(), &softmax(&[0.0, -3.0, -2.5]), 1e-6);
}

#[test]
fn repetition_counts_prompt_and_output_once() {
    let case = Case::new(&[2.0, -1.0, 1.0], json!({"repetition_penalty": 2})).after(&[0, 0, 99], &[1]);
    assert_near(&case.probabilities(), &softmax(&[1.0, -2.0, 1.0]), 1e-6);
}

#[test]
fn bias_cannot_lift_a_mask_nor_empty_one() {
    let case = Case::new(&[0.0; 3], json!({"logit_bias": {"0": 100, "1": -100}}));
    assert_eq!(case.step().token, 0);
    assert_eq!(case.mask("constraint", MaskRule::Only, &[1]).step().token, 1);
}

/// How far DRY lowers each of the tokens `a`, `b`, `c`, `<`, `>` and `.\n` after a history of them.
fn dry_penalties(history: &[u32], breakers: &[&str], window: i64) -> Vec<f64> {
    let settings = json!({"dry_multiplier": 1, "dry_base": 2, "dry_sequence_breakers": breakers, "dry_penalty_last_n": window});
    let mut case = Case::new(&[0.0; 7], settings).after(history, &[]);
    case.vocabulary = Vocabulary::new(["a", "b", "c", "<", ">", ".\n", "unused"]);
    let probabilities = case.probabilities();
    probabilities[..6].iter().map(|p| libm::log(probabilities[6] / p).round()).collect()
}

#[test]
fn dry_penalises_the_token_that_extends_a_repeat() {
    assert_eq!(dry_penalties(&[0, 1, 2, 0, 1], &[], -1), [0.0, 0.0, 1.0, 0.0, 0.0, 0.0]);
    assert_eq!(dry_penalties(&[0, 1, 2, 3, 4, 0, 1, 2, 3], &[], -1), [0.0, 0.0, 0.0, 0.0, 4.0, 0.0]);
    assert_eq!(dry_penalties(&[0, 1, 2, 0, 1], &[], 4), [0.0; 6]);
}

#[test]
fn dry_stops_at_a_breaker_inside_a_token_or_across_two() {
    assert_eq!(dry_penalties(&[0, 5, 0, 1, 2, 0, 5, 0, 1], &["\n"], -1)[2], 1.0);
    assert_eq!(dry_penalties(&[3, 4, 0, 1, 2, 3, 4, 0, 1], &["<>"], -1)[2], 1.0);
    assert_eq!(dry_penalties(&[4, 3, 0, 1, 2, 4, 3, 0, 1], &["<>"], -1)[2], 4.0);
    assert_eq!(dry_penalties(&[0, 1, 5, 0, 1], &["\n"], -1), [0.0; 6]);
}

#[test]
fn a_very_long_repeat_is_penalised_without_overflow() {
    let settings = json!({"dry_multiplier": 1, "dry_penalty_last_n": -1, "temperature": 0.001});
    let case = Case::new(&[5.0, 0.0], settings).after(&vec![0; 300_000], &[]);
    assert_eq!(case.probabilities(), [0.0, 1.0]);
    assert_eq!(case.mask("constraint", MaskRule::Only, &[0]).step().token, 0);
}

#[test]
fn logits_that_are_not_numbers_are_an_error_even_under_a_mask() {
    for bad in [f32::NAN, f32::INFINITY] {
        let mut case = Case::new(&[0.0; 100], json!({})).mask("ban", MaskRule::Forbidden, &[41]);
        case.logits[41] = bad;
        assert!(matches!(case.sample(), Err(SampleError::InvalidLogit { token: 41, .. })));
    }
    for logits in [&[][..], &[f32::NEG_INFINITY]] {
        assert!(matches!(Case::new(logits, json!({})).sample(), Err(SampleError::NoFiniteLogit)));
    }
    assert!(matches!(
        Case::new(&[3e38, 0.0], json!({"temperature": 0.5})).sample(),
        Err(SampleError::Overflow { .. })
    ));
}

#[test]
fn minus_infinity_is_an_impossible_token() {
    let step = Case::weighted(&[1.0, 0.0, 1.0], json!({})).step();
    assert_eq!((step.kept, step.candidates.len()), (2, 2));
    assert_near(&[step.model_entropy_bits], &[1.0], 1e-9);
}
