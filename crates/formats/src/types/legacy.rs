//! ggml's first formats, in which each block of 32 has its own scale and perhaps a min.

use crate::group::{bytes_at, split_nibbles};
use crate::{Scheme, Spec};

pub(super) const Q8_0: Spec = Spec::quantized(8, 34, Scheme::centred(8), |stored, group| {
    group.scale = bytes_at(stored, 0);
    group.codes[0] = bytes_at(stored, 2).map(|byte| byte ^ 0x80);
});

pub(super) const Q4_0: Spec = Spec::quantized(2, 18, Scheme::centred(4), |stored, group| {
    group.scale = bytes_at(stored, 0);
    group.codes[0] = split_nibbles(bytes_at(stored, 2), [0; 4]);
});

pub(super) const Q5_0: Spec = Spec::quantized(6, 22, Scheme::centred(5), |stored, group| {
    group.scale = bytes_at(stored, 0);
    group.codes[0] = split_nibbles(bytes_at(stored, 6), bytes_at(stored, 2));
});

pub(super) const Q4_1: Spec = Spec::quantized(3, 20, Scheme::with_min(4), |stored, group| {
    (group.scale, group.min) = (bytes_at(stored, 0), bytes_at(stored, 2));
    group.codes[0] = split_nibbles(bytes_at(stored, 4), [0; 4]);
});

pub(super) const Q5_1: Spec = Spec::quantized(7, 24, Scheme::with_min(5), |stored, group| {
    (group.scale, group.min) = (bytes_at(stored, 0), bytes_at(stored, 2));
    group.codes[0] = split_nibbles(bytes_at(stored, 8), bytes_at(stored, 4));
});
