//! Kernels in which each output depends on one or two inputs: sums, activations and rotations.

use crate::cpu::Cpu;
use crate::exp::{self, exp};
use crate::isa::dispatch;
use crate::rows::Rows;
use crate::simd::Simd;

/// A non-linearity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    /// `x · sigmoid(x)`.
    Silu,
    /// GELU, in its approximation by `tanh`.
    GeluTanh,
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// gpt-oss's: `x · sigmoid(slope · x)` with `x` at most `limit`. A factor is held within `±limit`, and gains one.
    Clamped {
        /// 1.702 makes it close to GELU.
        slope: f32,
        /// Positive.
        limit: f32,
    },
    /// `cap · tanh(x / cap)`, which bounds logits.
    SoftCap(f32),
    /// `x · Φ(x)`, with the normal distribution's own `Φ`, to within 2e-7.
    Gelu,
}

impl Cpu {
    /// Adds `addend` to `sum`, row by row.
    pub fn add(&self, sum: &mut Rows, addend: &Rows) {
        assert_eq!((sum.count(), sum.width()), (addend.count(), addend.width()));
        let backend = self.backend;
        self.update_rows(sum, |index, row| dispatch!(backend, |_simd| add_row(row, addend.row(index))));
    }

    /// Adds `bias` to every row.
    pub fn add_bias(&self, rows: &mut Rows, bias: &[f32]) {
        assert_eq!(rows.width(), bias.len());
        let backend = self.backend;
        self.update_rows(rows, |_, row| dispatch!(backend, |_simd| add_row(row, bias)));
    }

    /// Multiplies `rows` by the columns of `factors` from `first_column` on, value by value.
    pub fn multiply(&self, rows: &mut Rows, factors: &Rows, first_column: usize) {
        self.update_rows(rows, |index, row| {
            let factors = &factors.row(index)[first_column..][..row.len()];
            row.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
        });
    }

    /// Multiplies every value by `factor`.
    pub fn scale(&self, rows: &mut Rows, factor: f32) {
        if factor != 1.0 {
            self.update_rows(rows, |_, row| row.iter_mut().for_each(|value| *value *= factor));
        }
    }

    /// Applies `activation` to `rows`, and multiplies the result by `factors` if there are any.
    pub fn activate(&self, activation: Activation, rows: &mut Rows, factors: Option<&Rows>) {
        assert!(factors.is_none_or(|factors| factors.width() == rows.width()));
        let backend = self.backend;
        self.update_vectors(rows, |index, row| {
            let factors = factors.map(|factors| factors.vectors(index));
            dispatch!(backend, |s| {
                for (column, x) in row.iter_mut().enumerate() {
                    let mut y = activate(s, activation, s.load(x));
                    if let Some(factors) = factors {
                        y = s.mul(y, factor(s, activation, s.load(&factors[column])));
                    }
                    *x = s.lanes(y);
                }
            });
        });
    }

    /// Applies rotary position embeddings to each head of each row.
    ///
    /// A row of `angles` holds `n` cosines and then `n` sines, and turns values `i` and `i + n` of a head.
    pub fn rotate(&self, rows: &mut Rows, head_dim: usize, angles: &Rows) {
        let (backend, pairs) = (self.backend, angles.width() / 2);
        self.update_rows(rows, |index, row| {
            let (cos, sin) = angles.row(index).split_at(pairs);
            dispatch!(backend, |_simd| {
                for head in row.chunks_exact_mut(head_dim) {
                    let (first, second) = head.split_at_mut(pairs);
                    let (second, sin) = (&mut second[..pairs], &sin[..pairs]);
                    for i in 0..pairs {
                        let (a, b) = (first[i], second[i]);
                        (first[i], second[i]) = (a * cos[i] - b * sin[i], b * cos[i] + a * sin[i]);
                    }
                }
            });
        });
    }
}

#[inline(always)]
pub(crate) fn add_row(sum: &mut [f32], addend: &[f32]) {
    for (sum, addend) in sum.iter_mut().zip(addend) {
        *sum += addend;
    }
}

/// All but one are a sigmoid at heart, since `(1 + tanh(v)) / 2 = sigmoid(2v)`.
#[inline(always)]
fn activate<S: Simd>(s: S, activation: Activation, x: S::Floats) -> S::Floats {
    const TWICE_ROOT_OF_2_OVER_PI: f32 = std::f32::consts::FRAC_2_SQRT_PI * std::f32::consts::SQRT_2;
    match activation {
        Activation::Silu => times_sigmoid(s, x, x),
        Activation::GeluTanh => {
            let cubic = s.mul_add(s.mul(x, x), s.splat(0.044_715), s.splat(1.0));
            times_sigmoid(s, x, s.mul(s.mul(x, s.splat(TWICE_ROOT_OF_2_OVER_PI)), cubic))
        }
        Activation::Sigmoid => times_sigmoid(s, s.splat(1.0), x),
        Activation::Clamped { slope, limit } => {
            let x = at_most(s, x, limit);
            times_sigmoid(s, x, s.mul(x, s.splat(slope)))
        }
        Activation::SoftCap(cap) => {
            s.sub(times_sigmoid(s, s.splat(2.0 * cap), s.mul(x, s.splat(2.0 / cap))), s.splat(cap))
        }
        Activation::Gelu => gelu(s, x),
    }
}

/// `max(x, 0) - |x| · Φ(-|x|)`, with the tail by formula 26.2.17 of Abramowitz and Stegun.
#[inline(always)]
fn gelu<S: Simd>(s: S, x: S::Floats) -> S::Floats {
    const DENSITY_AT_0: f32 = 0.398_942_3;
    let size = s.as_floats(s.and(s.as_bits(x), s.splat_int(i32::MAX)));
    let t = s.div(s.splat(1.0), s.mul_add(size, s.splat(0.231_641_9), s.splat(1.0)));
    let mut series = s.splat(1.330_274_5 * DENSITY_AT_0);
    for coefficient in [-1.821_256, 1.781_477_9, -0.356_563_78, 0.319_381_53] {
        series = s.mul_add(series, t, s.splat(coefficient * DENSITY_AT_0));
    }
    let tail = s.mul(s.mul(series, t), exp(s, s.mul(s.mul(x, x), s.splat(-0.5))));
    s.sub(s.max(s.splat(0.0), x), s.mul(size, tail))
}

#[inline(always)]
fn factor<S: Simd>(s: S, activation: Activation, x: S::Floats) -> S::Floats {
    let Activation::Clamped { limit, .. } = activation else { return x };
    s.add(s.max(s.splat(-limit), at_most(s, x, limit)), s.splat(1.0))
}

/// `x · sigmoid(u)`. Here and below, the order of `max`'s operands lets a NaN through.
#[inline(always)]
fn times_sigmoid<S: Simd>(s: S, x: S::Floats, u: S::Floats) -> S::Floats {
    let negated = s.sub(s.splat(0.0), s.max(s.splat(-exp::HIGHEST), u));
    s.div(x, s.add(s.splat(1.0), exp(s, negated)))
}

#[inline(always)]
fn at_most<S: Simd>(s: S, x: S::Floats, limit: f32) -> S::Floats {
    s.sub(s.splat(0.0), s.max(s.splat(-limit), s.sub(s.splat(0.0), x)))
}
