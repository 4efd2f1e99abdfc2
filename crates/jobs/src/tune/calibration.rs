//! Fits `label_calibration`: one temperature, and a bias for each label.
//!
//! The loss is the right labels' negative log-likelihood. In the biases and the inverse of the temperature it is
//! convex, so Newton's method finds its one minimum.

use std::collections::BTreeSet;

use pellucid_engine::{LabelCalibration, Result};

use super::cases::Case;
use super::labels::Labelled;
use super::{SettingRun, Trial};
use crate::error::refusal;

/// The weight of a Gaussian prior around "no correction". It keeps the bias of a label that is never right finite.
const PRIOR: f64 = 0.01;
const MAX_STEPS: usize = 200;

/// A row's labels as indexes of parameters, with their log-probabilities, and the place of the right one.
struct Row {
    labels: Vec<(usize, f64)>,
    right: usize,
}

/// Fits a setting's correction on the rows that are not held out, and makes its replies what they would be under it.
pub(super) fn calibrate(run: &mut SettingRun, cases: &[Case]) -> Result<()> {
    let fitted_on = run.trials.iter().filter(|trial| !cases[trial.case].is_held_out);
    let calibration = fit(&Vec::from_iter(fitted_on.filter_map(|trial| trial.labelled.as_ref())));
    let calibration = calibration.ok_or_else(|| {
        refusal(
            "no row expects one of its labels, so there is nothing to calibrate on",
            "spell them as the set does",
        )
    })?;
    let has_holdout = cases.iter().any(|case| case.is_held_out);
    run.uncalibrated =
        Trial::label_figures(run.trials.iter().filter(|it| cases[it.case].is_held_out == has_holdout));
    for trial in &mut run.trials {
        let Some(row) = &trial.labelled else { continue };
        let (label, share) = answer(row, &calibration);
        trial.score = row.right.iter().any(|right| right == label).into();
        (trial.output, trial.confidence) = (label.into(), share);
    }
    run.calibration = Some(calibration);
    Ok(())
}

/// The best correction for the rows that have a right label, if any has.
fn fit(rows: &[&Labelled]) -> Option<LabelCalibration> {
    let names = BTreeSet::from_iter(rows.iter().flat_map(|row| &row.logprobs).map(|(name, _)| name));
    let names = Vec::from_iter(names);
    let numbered = |row: &&Labelled| {
        let right = row.logprobs.iter().position(|(name, _)| row.right.contains(name))?;
        let label = |(name, logprob): &(String, f64)| (1 + names.partition_point(|it| *it < name), *logprob);
        Some(Row { labels: row.logprobs.iter().map(label).collect(), right })
    };
    let rows: Vec<_> = rows.iter().filter_map(numbered).collect();
    rows.first()?;

    // Parameter 0 is the inverse of the temperature. If its best value is out of range, the nearest end is the best.
    let mut parameters = vec![0.0; 1 + names.len()];
    minimize(&rows, &mut parameters, 0);
    let [least, most] = LabelCalibration::TEMPERATURES;
    parameters[0] = parameters[0].clamp(1.0 / most, 1.0 / least);
    minimize(&rows, &mut parameters, 1);
    let limit = LabelCalibration::MAX_BIAS;
    let bias = names.into_iter().zip(parameters[1..].iter().map(|bias| bias.clamp(-limit, limit)));
    Some(LabelCalibration::new((1.0 / parameters[0]).clamp(least, most), bias))
}

/// A row's likeliest label under a correction, and its share.
fn answer<'a>(row: &'a Labelled, calibration: &LabelCalibration) -> (&'a str, f64) {
    let (shares, _) = softmax(row.logprobs.iter().map(|(name, logprob)| calibration.apply(name, *logprob)));
    let best = (0..shares.len()).fold(0, |best, at| if shares[at] > shares[best] { at } else { best });
    (&row.logprobs[best].0, shares[best])
}

/// The shares, and the logarithm of what they were divided by.
fn softmax(logits: impl Iterator<Item = f64> + Clone) -> (Vec<f64>, f64) {
    let most = logits.clone().fold(f64::NEG_INFINITY, f64::max);
    let weights: Vec<_> = logits.map(|logit| libm::exp(logit - most)).collect();
    let sum: f64 = weights.iter().sum();
    (weights.iter().map(|weight| weight / sum).collect(), most + libm::log(sum))
}

impl Row {
    fn logits(&self, parameters: &[f64]) -> impl Iterator<Item = f64> + Clone {
        self.labels.iter().map(|&(label, logprob)| parameters[0] * logprob + parameters[label])
    }
}

fn from_prior(parameters: &[f64]) -> impl Iterator<Item = f64> {
    parameters.iter().enumerate().map(|(at, value)| value - f64::from(at == 0))
}

fn loss(rows: &[Row], parameters: &[f64]) -> f64 {
    let of_row = |row: &Row| {
        let (label, logprob) = row.labels[row.right];
        softmax(row.logits(parameters)).1 - parameters[0] * logprob - parameters[label]
    };
    rows.iter().map(of_row).sum::<f64>()
        + from_prior(parameters).map(|gap| PRIOR / 2.0 * gap * gap).sum::<f64>()
}

/// The loss's gradient and Hessian.
fn derivatives(rows: &[Row], parameters: &[f64]) -> (Vec<f64>, Vec<Vec<f64>>) {
    let mut gradient: Vec<_> = from_prior(parameters).map(|gap| PRIOR * gap).collect();
    let mut hessian = vec![vec![0.0; parameters.len()]; parameters.len()];
    hessian.iter_mut().enumerate().for_each(|(at, line)| line[at] = PRIOR);
    for row in rows {
        let (shares, _) = softmax(row.logits(parameters));
        let labels = || row.labels.iter().zip(&shares);
        let mean: f64 = labels().map(|((_, logprob), share)| share * logprob).sum();
        gradient[0] += mean - row.labels[row.right].1;
        gradient[row.labels[row.right].0] -= 1.0;
        for (&(label, logprob), share) in labels() {
            gradient[label] += share;
            hessian[0][0] += share * (logprob - mean) * (logprob - mean);
            hessian[0][label] += share * (logprob - mean);
            hessian[label][0] += share * (logprob - mean);
            hessian[label][label] += share;
            labels().for_each(|(&(other, _), its_share)| hessian[label][other] -= share * its_share);
        }
    }
    (gradient, hessian)
}

/// Newton's method on the parameters from `first` on. A step is halved until it lowers the loss.
fn minimize(rows: &[Row], parameters: &mut Vec<f64>, first: usize) {
    for _ in 0..MAX_STEPS {
        let (gradient, hessian) = derivatives(rows, parameters);
        let (step, before) = (solve(hessian, gradient, first), loss(rows, parameters));
        let moved = |halvings| {
            let size = 0.5_f64.powi(halvings);
            Vec::from_iter(parameters.iter().zip(&step).map(|(value, step)| value - size * step))
        };
        match (0..40).map(moved).find(|moved| loss(rows, moved) < before - 1e-12) {
            Some(better) => *parameters = better,
            None => return,
        }
    }
}

/// Gaussian elimination, which needs no pivoting as the matrix is positive definite. Unknowns before `first` are 0.
fn solve(mut matrix: Vec<Vec<f64>>, mut vector: Vec<f64>, first: usize) -> Vec<f64> {
    vector[..first].fill(0.0);
    for pivot in first..vector.len() {
        let pivot_line = matrix[pivot].clone();
        for line in (first..vector.len()).filter(|&line| line != pivot) {
            let factor = matrix[line][pivot] / pivot_line[pivot];
            matrix[line].iter_mut().zip(&pivot_line).for_each(|(value, above)| *value -= factor * above);
            vector[line] -= factor * vector[pivot];
        }
    }
    vector.iter().enumerate().map(|(at, value)| value / matrix[at][at]).collect()
}

#[cfg(test)]
mod tests {
    //! Expected values are from `scripts/reference/calibration.py`, which fits with SciPy.

    use super::*;

    /// Three labels, of which the model always prefers `a`. With a positive `signal` the right one is a little higher.
    fn rows(signal: f64) -> Vec<Labelled> {
        let row = |index: usize| {
            let logprob = |(at, name): (usize, &str)| {
                let noise = ((index * 7 + at * 13) * (at + 2) % 11) as f64 / 5.0;
                (name.to_owned(), noise - 4.0 * at as f64 + signal * f64::from(at == index % 3))
            };
            let names = ["a", "b", "c"];
            Labelled {
                logprobs: names.into_iter().enumerate().map(logprob).collect(),
                right: vec![names[index % 3].to_owned()],
            }
        };
        (0..60).map(row).collect()
    }

    #[test]
    fn the_fit_is_scipys_inside_the_range_of_temperatures_and_at_its_end() {
        for (signal, expected) in
            [(1.0, [0.34998, -11.45379, 0.04595, 11.40785]), (-1.0, [100.0, -0.03997, -0.00002, 0.03999])]
        {
            let fitted = fit(&Vec::from_iter(&rows(signal))).unwrap();
            let found = [fitted.temperature, fitted.bias["a"], fitted.bias["b"], fitted.bias["c"]];
            assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{found:?}");
        }
    }

    #[test]
    fn a_label_that_is_never_right_gets_a_finite_bias() {
        let rows = rows(1.0);
        let rows = Vec::from_iter(rows.iter().filter(|row| row.right != ["a"]));
        let fitted = fit(&rows).unwrap();
        assert!(rows.iter().all(|row| answer(row, &fitted).0 != "a"));
        assert!(fitted.bias["a"] > -LabelCalibration::MAX_BIAS);
    }
}
