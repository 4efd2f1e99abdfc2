//! How a setting with `labels` did: which labels it confuses, and whether its confidence means what it says.

use std::collections::BTreeMap;

use pellucid_engine::Reply;
use serde::Serialize;
use serde_json::Value;

use super::Scorer;

const BINS: usize = 10;

/// One row's labels.
#[derive(Clone, Debug)]
pub(super) struct Labelled {
    /// Each label's log-probability with no correction, up to a constant.
    pub logprobs: Vec<(String, f64)>,
    /// The labels that the scorer takes as right.
    pub right: Vec<String>,
}

impl Labelled {
    /// None for a reply without labels, and under a scorer that cannot mark one alone.
    pub fn new(reply: &Reply, scorer: &Scorer, accepted: &[Value]) -> Option<Self> {
        let shares = reply.choices.first()?.labels.as_ref().filter(|_| !accepted.is_empty())?;
        let given = reply.settings.get("label_calibration").unwrap_or(&Value::Null);
        let temperature = given["temperature"].as_f64().unwrap_or(1.0);
        let uncorrected = |(label, share): (&String, &f64)| {
            let logprob = libm::log(share.max(f64::MIN_POSITIVE));
            (label.clone(), (logprob - given["bias"][label].as_f64().unwrap_or(0.0)) * temperature)
        };
        let is_right = |label: &&String| scorer.score(&label.as_str().into(), accepted).value >= 1.0;
        Some(Self {
            logprobs: shares.iter().map(uncorrected).collect(),
            right: shares.keys().filter(is_right).cloned().collect(),
        })
    }
}

/// The figures of a setting with `labels`.
#[derive(Clone, Debug, Serialize)]
pub struct LabelFigures {
    /// The share of replies that are a right label.
    pub accuracy: f64,
    /// The mean gap between confidence and accuracy in the bins, each weighted by its replies.
    pub calibration_error: f64,
    /// Every label that was offered.
    pub labels: Vec<String>,
    /// Counts by the expected label, and then by the one that was answered. Counts of 0 are left out.
    pub confusion: BTreeMap<String, BTreeMap<String, usize>>,
    /// The tenths of confidence that have replies.
    pub reliability: Vec<Bin>,
}

/// The replies whose confidence is in one tenth of the range.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Bin {
    /// How many there are.
    pub replies: usize,
    /// Their mean confidence.
    pub confidence: f64,
    /// The share of them that are right.
    pub accuracy: f64,
}

impl LabelFigures {
    /// From each reply's labels, its answer and its confidence. None if there are no replies.
    pub(super) fn new<'a>(replies: impl Iterator<Item = (&'a Labelled, &'a str, f64)>) -> Option<Self> {
        let (mut bins, mut labels) = ([Bin::default(); BINS], std::collections::BTreeSet::new());
        let mut confusion = BTreeMap::<String, BTreeMap<_, _>>::new();
        for (row, answer, confidence) in replies {
            labels.extend(row.logprobs.iter().map(|(label, _)| label));
            let hit = row.right.iter().find(|label| *label == answer);
            if let Some(expected) = hit.or(row.right.first()) {
                *confusion.entry(expected.clone()).or_default().entry(answer.to_owned()).or_default() += 1;
            }
            let bin = &mut bins[((confidence * BINS as f64) as usize).min(BINS - 1)];
            bin.replies += 1;
            bin.confidence += confidence;
            bin.accuracy += f64::from(hit.is_some());
        }
        let replies = bins.iter().map(|bin| bin.replies).sum::<usize>() as f64;
        let means = |&Bin { replies, confidence, accuracy }: &Bin| Bin {
            replies,
            confidence: confidence / replies as f64,
            accuracy: accuracy / replies as f64,
        };
        (replies > 0.0).then(|| Self {
            accuracy: bins.iter().map(|sums| sums.accuracy).sum::<f64>() / replies,
            calibration_error: bins.iter().map(|sums| (sums.confidence - sums.accuracy).abs()).sum::<f64>()
                / replies,
            labels: labels.into_iter().cloned().collect(),
            confusion,
            reliability: bins.iter().filter(|bin| bin.replies > 0).map(means).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_figures_are_those_worked_out_by_hand() {
        let row = |right: &str| Labelled {
            logprobs: vec![("a".to_owned(), 0.0), ("b".to_owned(), 0.0)],
            right: vec![right.to_owned()],
        };
        let (a, b) = (row("a"), row("b"));
        let replies = [(&a, "a", 1.0), (&b, "a", 0.9), (&b, "a", 0.95), (&b, "b", 0.55)];
        let figures = LabelFigures::new(replies.into_iter()).unwrap();
        assert_eq!(json!(figures.confusion), json!({"a": {"a": 1}, "b": {"a": 2, "b": 1}}));
        assert_eq!((figures.accuracy, figures.reliability.len()), (0.5, 2));
        assert!((figures.calibration_error - (1.85 + 0.45) / 4.0).abs() < 1e-12);
    }
}
