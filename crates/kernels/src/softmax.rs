//! The two passes of a softmax over a row of logits.

use crate::exp::{self, exp};
use crate::isa::{Backend, dispatch};
use crate::simd::{LANES, Lanes, Simd};

/// The sums over a row of `w = exp(x - shift)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExpSums {
    /// `Σ w`, the softmax's denominator.
    pub total: f64,
    /// `Σ w · (x - shift)`. The entropy in nats is `ln(total) - weighted / total`.
    pub weighted: f64,
}

/// The largest value: minus infinity if there is none, NaN if any is NaN.
pub fn max(values: &[f32]) -> f32 {
    // Integers in the order of the floats, with every NaN on top: their maximum vectorises by itself.
    let flip_negative = |bits: i32| bits ^ ((bits >> 31) & i32::MAX);
    let rank = |x: f32| if x.is_nan() { i32::MAX } else { flip_negative(x.to_bits().cast_signed()) };
    let top = dispatch!(Backend::best(), |_simd| {
        let mut top = rank(f32::NEG_INFINITY);
        for &x in values {
            top = top.max(rank(x));
        }
        top
    });
    f32::from_bits(flip_negative(top).cast_unsigned())
}

/// Writes `exp(x - shift)` for each `x`, where no `x` exceeds `shift`. A difference below -87 gives zero.
///
/// # Panics
/// If the slices differ in length.
pub fn exp_shifted(values: &[f32], shift: f32, weights: &mut [f32]) -> ExpSums {
    exp_shifted_on(Backend::best(), values, shift, weights)
}

fn exp_shifted_on(backend: Backend, values: &[f32], shift: f32, weights: &mut [f32]) -> ExpSums {
    /// Vectors summed in `f32` before they join the `f64` sums: few enough to lose nothing that shows.
    const RUN: usize = 4;

    assert_eq!(values.len(), weights.len());
    let (values, last_values) = values.as_chunks();
    let (weights, last_weights) = weights.as_chunks_mut();
    let (mut padded, mut padded_weights) = ([[f32::NEG_INFINITY; LANES]], [[0.0; LANES]]);
    padded[0][..last_values.len()].copy_from_slice(last_values);

    let sums = dispatch!(backend, |s| {
        let mut sums = [[0.0; LANES]; 2];
        for (values, weights) in values.chunks(RUN).zip(weights.chunks_mut(RUN)) {
            add_run(s, values, shift, weights, &mut sums);
        }
        add_run(s, &padded, shift, &mut padded_weights, &mut sums);
        sums
    });
    last_weights.copy_from_slice(&padded_weights[0][..last_values.len()]);
    ExpSums { total: sums[0].iter().sum(), weighted: sums[1].iter().sum() }
}

#[inline(always)]
fn add_run<S: Simd>(s: S, values: &[Lanes], shift: f32, weights: &mut [Lanes], sums: &mut [[f64; LANES]; 2]) {
    let (mut total, mut weighted) = (s.splat(0.0), s.splat(0.0));
    for (x, weight) in values.iter().zip(weights) {
        let x = s.sub(s.load(x), s.splat(shift));
        let w = exp(s, x);
        *weight = s.lanes(w);
        total = s.add(total, w);
        // Minus infinity times its weight of zero would be NaN.
        weighted = s.mul_add(w, s.max(x, s.splat(exp::LOWEST)), weighted);
    }
    let (total, weighted) = (s.lanes(total), s.lanes(weighted));
    for lane in 0..LANES {
        sums[0][lane] += f64::from(total[lane]);
        sums[1][lane] += f64::from(weighted[lane]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Isa;

    #[test]
    fn max_finds_the_largest_and_reports_nan_of_either_sign() {
        assert_eq!(max(&[]), f32::NEG_INFINITY);
        assert_eq!(max(&[-3.0, -1.5, f32::NEG_INFINITY]), -1.5);
        assert_eq!(max(&[-3.0, 2.0, 7.0, 0.0]), 7.0);
        assert!(max(&[1.0, f32::NAN, f32::INFINITY]).is_nan());
        assert!(max(&[1.0, -f32::NAN]).is_nan());
    }

    #[test]
    fn exponentials_are_accurate_and_equal_on_every_instruction_set() {
        let mut values: Vec<f32> = (0..20_003).map(|i| i as f32 * -0.004_3).collect();
        values.extend([-90.0, -1e30, f32::NEG_INFINITY]);
        let run = |isa| {
            let mut weights = vec![0.0; values.len()];
            (exp_shifted_on(Backend::new(isa).unwrap(), &values, 0.0, &mut weights), weights)
        };
        let (sums, weights) = run(Isa::Scalar);
        let (mut total, mut weighted) = (0.0, 0.0);
        for (&x, &weight) in values.iter().zip(&weights).take(20_003) {
            let exact = f64::from(x).exp();
            assert!((f64::from(weight) / exact - 1.0).abs() < 3.0 * f64::from(f32::EPSILON), "exp({x})");
            total += exact;
            weighted += exact * f64::from(x);
        }
        assert_eq!((weights[0], &weights[20_003..]), (1.0, &[0.0; 3][..]));
        assert!((sums.total / total - 1.0).abs() < 1e-7 && (sums.weighted / weighted - 1.0).abs() < 1e-7);
        assert!(Isa::available().all(|isa| run(isa) == (sums, weights.clone())));
    }
}
