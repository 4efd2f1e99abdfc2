//! Floating-point weights.

use half::{bf16, f16};

use crate::{Decoding, Spec};

pub(super) const F32: Spec = float(0, 4, |stored, values| each(stored, values, f32::from_le_bytes));
pub(super) const F16: Spec = float(1, 2, |stored, values| each(stored, values, f16::from_le_bytes));
pub(super) const BF16: Spec = float(30, 2, |stored, values| each(stored, values, bf16::from_le_bytes));

const fn float(ggml_id: u32, bytes: usize, widen: fn(&[u8], &mut [f32])) -> Spec {
    Spec { ggml_id, unit: (1, bytes), decoding: Decoding::Float(widen) }
}

fn each<const N: usize, T: Into<f32>>(stored: &[u8], values: &mut [f32], read: impl Fn([u8; N]) -> T) {
    values.iter_mut().zip(stored.as_chunks().0).for_each(|(value, &bytes)| *value = read(bytes).into());
}
