//! The rows that a setting made worse or better than the baseline did.

use pellucid_problem::excerpt;
use serde::Serialize;
use serde_json::Value;

use super::Trial;
use super::cases::Case;
use super::findings::row_scores;
use crate::job::as_text;

/// How many rows of each direction keep their outputs.
const OUTPUTS_KEPT: usize = 50;

/// How a setting's rows differ from the baseline's.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Changes {
    /// The ids of all the rows that scored lower, in the set's order.
    pub regressed: Vec<Value>,
    /// The ids of all that scored higher.
    pub improved: Vec<Value>,
    /// The rows that lost most, with both outputs.
    pub regressions: Vec<RowChange>,
    /// The rows that gained most.
    pub improvements: Vec<RowChange>,
}

/// One row under the baseline and under another setting.
#[derive(Clone, Debug, Serialize)]
pub struct RowChange {
    /// The row's id.
    pub id: Value,
    /// What was expected.
    pub expected: String,
    /// Its score under the baseline, and under the setting.
    pub scores: [f64; 2],
    /// Its output under each. With repeats, those of the seed whose score changed most.
    pub outputs: [String; 2],
}

impl Changes {
    pub(super) fn new(baseline: &[&Trial], trials: &[&Trial], cases: &[Case]) -> Self {
        let by_row = |a: &&Trial, b: &&Trial| a.case == b.case;
        let (mut worse, mut better) = (Vec::new(), Vec::new());
        for (before, after) in baseline.chunk_by(by_row).zip(trials.chunk_by(by_row)) {
            let scores = [row_scores(before)[0], row_scores(after)[0]];
            // Equal scores in another order can differ in their mean's last bit.
            if (scores[1] - scores[0]).abs() > 1e-12 {
                let side = if scores[1] < scores[0] { &mut worse } else { &mut better };
                side.push(RowChange::new(&cases[before[0].case], scores, before, after));
            }
        }
        let ids = |rows: &[RowChange]| rows.iter().map(|row| row.id.clone()).collect();
        Self {
            regressed: ids(&worse),
            improved: ids(&better),
            regressions: largest(worse),
            improvements: largest(better),
        }
    }
}

fn largest(mut rows: Vec<RowChange>) -> Vec<RowChange> {
    let size = |row: &RowChange| (row.scores[1] - row.scores[0]).abs();
    rows.sort_by(|a, b| size(b).total_cmp(&size(a)));
    rows.truncate(OUTPUTS_KEPT);
    rows
}

impl RowChange {
    fn new(case: &Case, scores: [f64; 2], before: &[&Trial], after: &[&Trial]) -> Self {
        let change = |&repeat: &usize| (after[repeat].score - before[repeat].score) * (scores[1] - scores[0]);
        let repeat = (0..before.len()).max_by(|a, b| change(a).total_cmp(&change(b))).unwrap_or(0);
        let output = |trial: &Trial| match &trial.error {
            Some(error) => excerpt(&error.message, 300),
            None => excerpt(&as_text(&trial.output), 300),
        };
        Self {
            id: case.record.id(),
            expected: excerpt(&as_text(&case.expected), 300),
            scores,
            outputs: [output(before[repeat]), output(after[repeat])],
        }
    }
}
