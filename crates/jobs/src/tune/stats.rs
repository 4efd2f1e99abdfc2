//! Intervals and ranks. A row is the unit: its repeats are averaged first, since they are not independent.

use std::f64::consts::PI;

use serde::Serialize;

const Z_975: f64 = 1.959_963_984_540_054;

/// A mean, and its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// The mean over rows.
    pub mean: f64,
    /// The lower and the upper end.
    pub interval: [f64; 2],
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Wilson's interval for scores that are all 0 or 1, and Student's for others. It needs two scores.
pub(super) fn of_scores(scores: &[f64]) -> Estimate {
    if scores.iter().all(|&score| score == 0.0 || score == 1.0) {
        return wilson(mean(scores), scores.len() as f64);
    }
    student(scores).within(scores, 0.0)
}

/// Student's interval for the differences of two settings on the same rows.
pub(super) fn of_differences(ours: &[f64], theirs: &[f64]) -> Estimate {
    let differences: Vec<_> = ours.iter().zip(theirs).map(|(ours, theirs)| ours - theirs).collect();
    student(&differences).within(&differences, -1.0)
}

/// Whether `ours` is clearly better. Fewer than six rows that differ can all fall one way by chance more than
/// 5% of the time, however narrow their interval.
pub(super) fn beats(ours: &[f64], theirs: &[f64]) -> bool {
    let differing = ours.iter().zip(theirs).filter(|(ours, theirs)| ours != theirs).count();
    differing >= 6 && of_differences(ours, theirs).interval[0] > 0.0
}

impl Estimate {
    /// Keeps the interval between `least` and 1, if all the values are.
    fn within(self, values: &[f64], least: f64) -> Self {
        let bounded = values.iter().all(|value| (least..=1.0).contains(value));
        Self { interval: self.interval.map(|end| if bounded { end.clamp(least, 1.0) } else { end }), ..self }
    }
}

fn wilson(share: f64, count: f64) -> Estimate {
    let pull = Z_975 * Z_975 / count;
    let centre = (share + pull / 2.0) / (1.0 + pull);
    let reach = Z_975 * ((share * (1.0 - share) + pull / 4.0) / count).sqrt() / (1.0 + pull);
    Estimate {
        mean: share,
        interval: [(centre - reach).clamp(0.0, share), (centre + reach).clamp(share, 1.0)],
    }
}

fn student(values: &[f64]) -> Estimate {
    let (mean, count) = (mean(values), values.len() as f64);
    let variance = values.iter().map(|value| (value - mean) * (value - mean)).sum::<f64>() / (count - 1.0);
    let reach = t_975(values.len() - 1) * (variance / count).sqrt();
    Estimate { mean, interval: [mean - reach, mean + reach] }
}

/// The t within which 95% of Student's distribution lies, by bisection on the angle `atan(t / √freedom)`.
fn t_975(freedom: usize) -> f64 {
    let (mut low, mut high) = (0.0, PI / 2.0);
    for _ in 0..64 {
        let middle = (low + high) / 2.0;
        *(if mass_within(middle, freedom) < 0.95 { &mut low } else { &mut high }) = middle;
    }
    libm::tan(low) * (freedom as f64).sqrt()
}

/// For whole degrees of freedom, Student's distribution is a finite series in the angle's cosine.
fn mass_within(angle: f64, freedom: usize) -> f64 {
    let ((sin, cos), is_odd) = (libm::sincos(angle), freedom % 2 == 1);
    let (mut term, mut sum) = (if is_odd { cos } else { 1.0 }, 0.0);
    for power in (usize::from(is_odd)..freedom.saturating_sub(1)).step_by(2) {
        sum += term;
        term *= cos * cos * (power + 1) as f64 / (power + 2) as f64;
    }
    if is_odd { (angle + sin * sum) * 2.0 / PI } else { sin * sum }
}

/// The chance that a right answer has a higher signal than a wrong one, with a tie as a half.
/// None unless there are some of each.
pub(super) fn auc(answers: impl Iterator<Item = (f64, bool)>) -> Option<f64> {
    let mut answers: Vec<_> = answers.collect();
    answers.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut right, mut wrong, mut wins) = (0.0, 0.0, 0.0);
    for tie in answers.chunk_by(|a, b| a.0 == b.0) {
        let right_here = tie.iter().filter(|(_, is_right)| *is_right).count() as f64;
        let wrong_here = tie.len() as f64 - right_here;
        wins += right_here * (wrong + wrong_here / 2.0);
        (right, wrong) = (right + right_here, wrong + wrong_here);
    }
    (right * wrong > 0.0).then(|| wins / (right * wrong))
}

#[cfg(test)]
mod tests {
    //! Expected values are SciPy's: `t.ppf`, `binomtest(..).proportion_ci(method="wilson")`,
    //! `ttest_1samp` and `ttest_rel` with `confidence_interval()`, and `mannwhitneyu`.

    use super::*;

    fn assert_close(found: [f64; 2], expected: [f64; 2]) {
        assert!(
            found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-9),
            "{found:?}"
        );
    }

    fn hits(right: usize, count: usize) -> Vec<f64> {
        (0..count).map(|index| f64::from(index < right)).collect()
    }

    const A: [f64; 8] = [0.5, 0.75, 1.0, 0.25, 0.5, 1.0, 0.75, 0.0];
    const B: [f64; 8] = [0.25, 0.75, 0.5, 0.25, 0.75, 0.5, 0.25, 0.0];

    #[test]
    fn quantiles_match_scipy() {
        for (freedom, expected) in [
            (1, 12.706204736175),
            (2, 4.302652729749),
            (7, 2.364624251593),
            (30, 2.042272456301),
            (399, 1.965927295921),
        ] {
            assert_close([t_975(freedom); 2], [expected; 2]);
        }
    }

    #[test]
    fn intervals_match_scipy() {
        assert_close(of_scores(&hits(81, 263)).interval, [0.255288519878, 0.366209576983]);
        assert_close(of_scores(&hits(0, 20)).interval, [0.0, 0.161125158053]);
        assert_close(of_scores(&hits(5, 5)).interval, [0.565517535217, 1.0]);
        assert_close(of_scores(&A).interval, [0.29949447197, 0.88800552803]);
        assert_close(of_differences(&A, &B).interval, [-0.05598372495, 0.43098372495]);
    }

    #[test]
    fn auc_matches_scipy_with_ties() {
        let answers = A.map(|signal| (signal, true)).into_iter().chain(B.map(|signal| (signal, false)));
        assert_eq!(auc(answers), Some(43.0 / 64.0));
        assert_eq!(auc(A.map(|signal| (signal, true)).into_iter()), None);
    }

    #[test]
    fn a_handful_of_rows_or_equal_scores_make_no_winner() {
        assert!(!beats(&hits(5, 5), &hits(0, 5)));
        assert!(beats(&hits(6, 6), &hits(0, 6)));
        assert!(!beats(&A, &A));
    }
}
