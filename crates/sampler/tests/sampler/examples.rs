//! Figures that can be worked out on paper.

use serde_json::json;

use crate::support::{Case, assert_near};

const COUNTS: [f64; 11] = [5.0, 4.0, 4.0, 3.0, 3.0, 2.0, 2.0, 1.0, 1.0, 1.0, 1.0];

#[test]
fn temperature_sharpens_and_flattens_the_softmax() {
    let at = |temperature| Case::new(&[8.0, 4.5, -2.0], json!({"temperature": temperature})).probabilities();
    assert_near(&at(1.0), &[0.970645, 0.029311, 0.000044], 1e-6);
    assert_near(&[at(0.5)[0], at(1.5)[0]], &[0.999089, 0.910544], 1e-6);
}

#[test]
fn entropy_rises_with_temperature() {
    for (temperature, bits, choices) in [(0.3, 2.30, 4.9), (1.0, 3.23, 9.4), (2.0, 3.40, 10.5)] {
        let entropy = Case::weighted(&COUNTS, json!({"temperature": temperature})).step().final_entropy_bits;
        assert_near(&[entropy], &[bits], 0.005);
        assert_near(&[entropy.exp2()], &[choices], 0.05);
    }
}

#[test]
fn top_p_keeps_more_as_temperature_rises() {
    let kept =
        |temperature| Case::weighted(&COUNTS, json!({"temperature": temperature, "top_p": 0.9})).step().kept;
    assert_eq!([0.5, 1.0, 2.0].map(kept), [6, 9, 10]);
}

#[test]
fn one_survivor_has_an_entropy_of_exactly_zero() {
    let entropy = Case::weighted(&COUNTS, json!({"top_k": 1})).step().final_entropy_bits;
    assert_eq!(entropy.to_bits(), 0);
}

#[test]
fn top_p_adapts_to_a_leader_and_top_k_does_not() {
    let mut weights = [0.05 / 49.0; 50];
    weights[0] = 0.95;
    assert_eq!(Case::weighted(&weights, json!({"top_p": 0.9})).kept(), [0]);
    assert_eq!(Case::weighted(&weights, json!({"top_k": 40})).kept(), Vec::from_iter(0..40));
}

#[test]
fn renormalizing_after_top_k_changes_what_top_p_keeps() {
    let kept = |order| {
        Case::weighted(&[0.5, 0.3, 0.2], json!({"top_k": 2, "top_p": 0.6, "sampler_order": order}))
            .step()
            .kept
    };
    assert_eq!([json!("default"), json!(["top_k", "top_p"])].map(kept), [2, 2]);
    assert_eq!(
        [json!("transformers"), json!("llama.cpp"), json!(["top_k", "renormalize", "top_p"])].map(kept),
        [1, 1, 1]
    );
}
