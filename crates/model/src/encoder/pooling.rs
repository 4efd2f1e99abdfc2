//! From a vector for each token to one for the text.

/// How a text's tokens become one vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// The first token's vector.
    First,
    /// The last token's.
    Last,
    /// The mean.
    Mean,
    /// The sum over the root of the count.
    MeanSqrtLength,
    /// The mean, with each token weighted by its position from 1.
    WeightedMean,
    /// The largest value in each dimension.
    Max,
}

impl Pooling {
    /// Pools `rows`, of which there is at least one. The first is at `position` in its text.
    pub(super) fn pool(self, rows: &[&[f32]], position: usize) -> Vec<f32> {
        let weight =
            |index: usize| if self == Self::WeightedMean { (position + index + 1) as f64 } else { 1.0 };
        match self {
            Self::First => rows[0].to_vec(),
            Self::Last => rows[rows.len() - 1].to_vec(),
            Self::Max => {
                let largest = |column| rows.iter().map(|row| row[column]).fold(f32::NEG_INFINITY, f32::max);
                (0..rows[0].len()).map(largest).collect()
            }
            Self::Mean | Self::MeanSqrtLength | Self::WeightedMean => {
                let (mut sums, mut total) = (vec![0.0; rows[0].len()], 0.0);
                for (index, row) in rows.iter().enumerate() {
                    let weight = weight(index);
                    sums.iter_mut().zip(*row).for_each(|(sum, &value)| *sum += weight * f64::from(value));
                    total += weight;
                }
                let divisor = if self == Self::MeanSqrtLength { f64::sqrt(total) } else { total };
                sums.iter().map(|sum| (sum / divisor) as f32).collect()
            }
        }
    }
}
