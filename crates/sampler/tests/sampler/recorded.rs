//! Against distributions that `scripts/reference/stages.py` recorded from transformers and llama.cpp.

use serde::Deserialize;
use serde_json::Value;

use crate::support::{Case, assert_near};

#[derive(Deserialize)]
pub struct Recording {
    cases: Vec<Value>,
    pub rows: Vec<Row>,
}

#[derive(Deserialize)]
pub struct Row {
    pub logits: Vec<f32>,
    prompt: Vec<u32>,
    distributions: Vec<Distribution>,
}

#[derive(Deserialize)]
struct Distribution {
    /// `None` when every token is kept.
    ids: Option<Vec<u32>>,
    billionths: Vec<f64>,
}

pub fn recording() -> Recording {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/expected/stages.json");
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn stages_match_other_engines_alone_and_in_their_orders() {
    let Recording { cases, rows } = recording();
    let mut worst = 0.0f64;
    for row in rows {
        assert_eq!(row.distributions.len(), cases.len());
        for (settings, expected) in cases.iter().zip(row.distributions) {
            let case = Case::new(&row.logits, settings.clone()).after(&row.prompt, &[]);
            let ids = expected.ids.unwrap_or_else(|| (0..row.logits.len() as u32).collect());
            assert_eq!(case.kept(), ids, "{settings}");
            let probabilities = case.probabilities();
            let actual: Vec<_> = ids.iter().map(|&id| probabilities[id as usize]).collect();
            let expected: Vec<_> = expected.billionths.iter().map(|parts| parts / 1e9).collect();
            assert_near(&actual, &expected, 1e-6);
            worst = actual.iter().zip(expected).fold(worst, |worst, (a, b)| worst.max((a - b).abs()));
        }
    }
    println!("largest difference: {worst:.1e}");
}
