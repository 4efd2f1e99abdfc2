//! Principal components, by power iteration: only the first few are ever wanted.

use serde::Serialize;

use super::{add_scaled, dot, mean, within};
use crate::{Error, Result};

const MAX_DIMENSIONS: usize = 3;
/// Enough unless two variances are within 1% of each other, when either direction is as good.
const MAX_ROUNDS: usize = 1000;
/// The squared distance between two rounds' directions at which they count as equal.
const SETTLED: f64 = 1e-16;
/// A share of the total variance that is only rounding.
const NOTHING: f64 = 1e-12;

/// Vectors on the few axes along which they differ most.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Projection {
    /// Each vector's coordinates. An axis points so that its largest coordinate is positive.
    pub vectors: Vec<Vec<f32>>,
    /// The share of the vectors' variance along each axis.
    pub explained_variance: Vec<f64>,
}

impl Projection {
    /// Projects `vectors` onto their first principal components.
    ///
    /// # Errors
    /// If there are no vectors, their lengths differ, or `dimensions` is not from 1 to 3.
    pub fn new(vectors: &[Vec<f32>], dimensions: usize) -> Result<Self> {
        within("project", dimensions, 1, MAX_DIMENSIONS)?;
        if vectors.is_empty() || vectors.iter().any(|vector| vector.len() != vectors[0].len()) {
            return Err(Error::invalid(
                "project",
                "a projection needs at least one vector, all of one length",
            ));
        }
        let centre = mean(vectors);
        let centred =
            |vector: &Vec<f32>| vector.iter().zip(&centre).map(|(&x, c)| f64::from(x) - c).collect();
        let mut rows: Vec<Vec<f64>> = vectors.iter().map(centred).collect();
        let total = spread(&rows);

        let mut projection = Self { vectors: vec![Vec::new(); rows.len()], ..Self::default() };
        for _ in 0..dimensions {
            let axis =
                if spread(&rows) > total * NOTHING { widest_axis(&rows) } else { vec![0.0; centre.len()] };
            let along: Vec<f64> = rows.iter().map(|row| dot(row, &axis)).collect();
            let sign =
                along.iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs())).map_or(1.0, f64::signum);
            for ((row, point), &along) in rows.iter_mut().zip(&mut projection.vectors).zip(&along) {
                point.push((along * sign) as f32);
                add_scaled(row, -along, &axis);
            }
            projection.explained_variance.push(if total > 0.0 { dot(&along, &along) / total } else { 0.0 });
        }
        Ok(projection)
    }
}

fn spread(rows: &[Vec<f64>]) -> f64 {
    rows.iter().map(|row| dot(row, row)).sum()
}

/// The unit vector along which `rows` have the most variance.
fn widest_axis(rows: &[Vec<f64>]) -> Vec<f64> {
    // A start at right angles to the answer would stay so, and one of the rows could well be.
    let mut axis: Vec<f64> =
        (1..=rows[0].len()).map(|index| libm::sin((index as f64).sqrt() * 1e3)).collect();
    for _ in 0..MAX_ROUNDS {
        let mut next = vec![0.0; axis.len()];
        rows.iter().for_each(|row| add_scaled(&mut next, dot(row, &axis), row));
        let length = dot(&next, &next).sqrt();
        next.iter_mut().for_each(|value| *value /= length);
        let moved: f64 = next.iter().zip(&axis).map(|(a, b)| (a - b) * (a - b)).sum();
        axis = next;
        if moved < SETTLED {
            break;
        }
    }
    axis
}
